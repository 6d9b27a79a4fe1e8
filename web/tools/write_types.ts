// Writes generated/api.ts, so that the type checker checks the UI against the API's schema.
import fs from "node:fs";

import { type Field, readSchema } from "./schema";

const TYPES = {
  string: "string",
  bytes: "string",
  boolean: "boolean",
  number: "number",
  int32: "number",
  int64: "number",
};

function declare({ name, type, shape, optional }: Field): string {
  const one = "named" in type ? type.named : TYPES[type.scalar];
  const whole = { one, list: `${one}[]`, map: `Record<string, ${one}>` }[shape];
  return `  ${name}${optional ? "?" : ""}: ${whole};`;
}

const { messages, enums, methods } = readSchema();

function table(name: string, streams: boolean): string[] {
  const rows = methods
    .filter((method) => method.streams === streams)
    .map((method) => `  ${method.name}: [${method.request}, ${method.response}];`);
  return [`export interface ${name} {`, ...rows, "}"];
}

const lines = [
  ...enums.map(
    ({ name, values }) => `export type ${name} = "${values.map((v) => v.name).join('" | "')}";`,
  ),
  ...messages.flatMap(({ name, fields }) => [
    `export interface ${name} {`,
    ...fields.map(declare),
    "}",
  ]),
  ...table("Calls", false),
  ...table("Streams", true),
];
fs.mkdirSync("generated", { recursive: true });
fs.writeFileSync("generated/api.ts", lines.join("\n") + "\n");
