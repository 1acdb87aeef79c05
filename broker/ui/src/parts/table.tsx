// A table of rows, described by its columns.
import type { ComponentChildren } from "preact";

export interface Column<Row> {
  /** Empty for the row's buttons. */
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** The API's field, if the column can be sorted by. */
  sort?: string;
  isNumber?: boolean;
  /** Left out on a narrow screen. */
  isMinor?: boolean;
}

/** Those that are false are left out. */
export type Columns<Row> = (Column<Row> | false)[];

export interface Order {
  field?: string;
  isReversed: boolean;
  change: (field: string, isReversed: boolean) => void;
}

function classOf<Row>({ title, isNumber, isMinor }: Column<Row>): string {
  return [isNumber && "number", isMinor && "minor", !title && "buttons"].filter(Boolean).join(" ");
}

function Head<Row>({ column, order }: { column: Column<Row>; order?: Order }) {
  const { title, sort, isNumber = false } = column;
  if (!order || !sort)
    return <th class={classOf(column)}>{title || <span class="unseen">Actions</span>}</th>;
  const isCurrent = order.field === sort;
  const direction = order.isReversed ? "descending" : "ascending";
  return (
    <th class={classOf(column)} aria-sort={isCurrent ? direction : undefined}>
      <button
        type="button"
        onClick={() => order.change(sort, isCurrent ? !order.isReversed : isNumber)}
      >
        {title}
      </button>
    </th>
  );
}

interface TableProps<Row> {
  columns: Columns<Row>;
  rows: Row[];
  /** What tells rows apart, so that focus and clicks stay with a row when the order changes. */
  identify: (row: Row) => unknown;
  order?: Order;
}

export function DataTable<Row>({ columns, rows, identify, order }: TableProps<Row>) {
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="scroller">
      <table>
        <thead>
          <tr>
            {shown.map((column) => (
              <Head key={column.title} column={column} order={order} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={JSON.stringify(identify(row))}>
              {shown.map((column) => (
                <td key={column.title} class={classOf(column)} data-title={column.title}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
