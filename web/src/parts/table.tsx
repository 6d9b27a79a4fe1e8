import type { ComponentChildren, VNode } from "preact";

import { number } from "../lib/format";
import { useView } from "../lib/location";
import { Icon } from "./icon";

export const PAGE_SIZE = 50;
/** The API does not page beyond this many rows. */
const MOST_ROWS = 10_000;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** Content for the header cell, shown instead of `title`. */
  head?: ComponentChildren;
  /**
   * The column's CSS classes. "figures" aligns it to the right, and "wide" gives it the remaining
   * width. As the window narrows, "least" columns are hidden first, and then "minor" ones.
   */
  kind?: string;
  /**
   * `sort` is the value of the URL parameter "sort" that orders the table by this column. `ascends`
   * says whether the first click on the header sorts in ascending order.
   */
  sort?: string;
  ascends?: boolean;
}

export interface Order {
  by: string;
  ascending: boolean;
}

/** Reads the order from the URL parameter "sort": "name" ascends, and "-name" descends. */
export function useOrder(usual: string): Order {
  const text = useView().params.sort ?? usual;
  return { by: text.replace(/^-/, ""), ascending: !text.startsWith("-") };
}

/** The index of the first row on the page that the URL parameter "page" selects. */
export function useOffset(): number {
  const page = Math.floor(Number(useView().params.page));
  return page > 1 ? Math.min((page - 1) * PAGE_SIZE, MOST_ROWS - PAGE_SIZE) : 0;
}

function Head<Row>({ column, order }: { column: Column<Row>; order?: Order }): VNode {
  const { linkWith } = useView();
  const sorted = order && order.by === column.sort ? order : undefined;
  const ascends = sorted ? !sorted.ascending : column.ascends;
  return (
    <th
      scope="col"
      class={column.kind}
      aria-sort={sorted && (sorted.ascending ? "ascending" : "descending")}
    >
      {order && column.sort ? (
        <a href={linkWith({ sort: (ascends ? "" : "-") + column.sort })}>
          {column.title}
          {sorted && <Icon name={sorted.ascending ? "up" : "down"} />}
        </a>
      ) : (
        (column.head ?? column.title)
      )}
    </th>
  );
}

interface TableProps<Row> {
  label: string;
  columns: (Column<Row> | false)[];
  rows: Row[];
  /** Gives each row a stable key, so that the focus stays with its row when rows move. */
  keyOf?: (row: Row) => string;
  order?: Order;
  stale?: boolean;
}

export function Table<Row>({ label, rows, keyOf, order, ...props }: TableProps<Row>): VNode {
  const columns = props.columns.filter((column) => column !== false);
  return (
    <div class="scroll" tabIndex={0} role="group" aria-label={`${label}, which scrolls`}>
      <table aria-label={label} aria-busy={props.stale}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Head column={column} order={order} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf?.(row)}>
              {columns.map((column) => (
                <td class={column.kind}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Pager({ total }: { total: number }): VNode | null {
  const { linkWith } = useView();
  const offset = useOffset();
  if (offset === 0 && total <= PAGE_SIZE) return null;
  const page = offset / PAGE_SIZE + 1;
  const end = Math.min(offset + PAGE_SIZE, total);
  const step = (label: string, to: number, can: boolean): VNode =>
    can ? (
      <a class="button" href={linkWith({ page: to > 1 ? to : "" })}>
        {label}
      </a>
    ) : (
      <button disabled>{label}</button>
    );
  return (
    <nav class="pager" aria-label="Rows">
      <span class="muted">
        {offset < total ? `${number(offset + 1)}–${number(end)}` : "Past the last"} of{" "}
        {number(total)}
        {end === MOST_ROWS && total > end && ". Filter or sort to see the rest."}
      </span>
      {step("Previous", Math.min(page - 1, Math.ceil(total / PAGE_SIZE)), page > 1)}
      {step("Next", page + 1, end < Math.min(total, MOST_ROWS))}
    </nav>
  );
}

/**
 * A table that pages through rows that are all loaded already. A view can have only one, because
 * the page number is kept in the URL.
 */
export function PagedTable<Row>(props: TableProps<Row>): VNode {
  const offset = useOffset();
  return (
    <>
      <Table {...props} rows={props.rows.slice(offset, offset + PAGE_SIZE)} />
      <Pager total={props.rows.length} />
    </>
  );
}
