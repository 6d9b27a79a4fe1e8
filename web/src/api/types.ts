export type * from "../../generated/api";

/** The message `T` with every field optional, at any depth. Requests are written this way. */
export type Sparse<T> = T extends (infer Item)[]
  ? Sparse<Item>[]
  : T extends object
    ? { [Key in keyof T]?: Sparse<T[Key]> }
    : T;
