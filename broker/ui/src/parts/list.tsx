// A list that the server searches, sorts and pages, so that its length does not matter.
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { type Query, withQuery } from "../core/api";
import { count } from "../core/format";
import { setQuery, usePlace } from "../core/location";
import { useResource, useSettled } from "../core/resource";
import { useSession } from "../core/session";
import type { Named, Page } from "../core/types";
import { Empty, Loaded } from "./states";
import { type Column, type Columns, DataTable } from "./table";
import { Name } from "./text";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 80;

export const byName = ({ vhost, name }: Partial<Named>) => [vhost, name];

/** False where every row would say the same. */
export function useVhostColumn<Row extends { vhost: string }>(): Column<Row> | false {
  const { query } = usePlace();
  const { vhosts } = useSession();
  return (
    !query.vhost &&
    vhosts.length > 1 && { title: "Vhost", sort: "vhost", cell: (row) => <Name of={row.vhost} /> }
  );
}

interface ListProps<Row> {
  /** In the plural. */
  noun: string;
  source: string;
  columns: Columns<Row>;
  identify: (row: Row) => unknown;
  /** The fields that a search looks in, if not the name. */
  searchIn?: string;
  /** Where a page has several lists, this keeps their places in the URL apart. */
  id?: string;
  /** What to say when there are none. */
  hint?: string;
  actions?: ComponentChildren;
}

function Pager({
  page,
  of,
  turn,
}: {
  page: number;
  of: Page<unknown>;
  turn: (to: number) => void;
}) {
  const first = (page - 1) * PAGE_SIZE;
  if (of.page_count <= 1) return null;
  return (
    <footer class="pager">
      <span class="muted">
        {count(first + 1)}–{count(first + of.items.length)} of {count(of.filtered_count)}
      </span>
      <button type="button" disabled={page <= 1} onClick={() => turn(page - 1)}>
        Previous
      </button>
      <button type="button" disabled={page >= of.page_count} onClick={() => turn(page + 1)}>
        Next
      </button>
    </footer>
  );
}

export function List<Row>(props: ListProps<Row>) {
  const { noun, source, columns, identify, searchIn, id = "", hint, actions } = props;
  const { query } = usePlace();
  const read = (name: string) => query[id + name];
  const write = (changes: Query) =>
    setQuery(
      Object.fromEntries(
        Object.entries({ page: "", ...changes }).map(([name, value]) => [id + name, value]),
      ),
    );

  const page = Math.max(Math.floor(Number(read("page"))) || 1, 1);
  const search = useSettled(read("search") ?? "", TYPING_PAUSE_MS);
  const resource = useResource<Page<Row>>(
    withQuery(source, {
      page,
      page_size: PAGE_SIZE,
      name: search,
      name_in: search && searchIn,
      use_regex: search && read("regex"),
      sort: read("sort"),
      sort_reverse: read("reverse"),
    }),
  );
  const { data, error, isStale } = resource;

  const isPastTheEnd =
    error?.code === "page_out_of_range" || (!isStale && data?.items.length === 0);
  useEffect(() => {
    if (isPastTheEnd && page > 1) write({});
  }, [isPastTheEnd, page]);

  const order = {
    field: read("sort"),
    isReversed: read("reverse") === "true",
    change: (sort: string, isReversed: boolean) => write({ sort, reverse: isReversed || "" }),
  };
  return (
    <section class="card list" aria-label={noun} aria-busy={isStale}>
      <header>
        <div class="search">
          <input
            type="search"
            aria-label={`Search ${noun}`}
            placeholder={`Search ${noun}`}
            value={read("search") ?? ""}
            onInput={(event) => write({ search: event.currentTarget.value })}
          />
          <button
            type="button"
            aria-label="Regular expression"
            title="Regular expression"
            aria-pressed={Boolean(read("regex"))}
            onClick={() => write({ regex: !read("regex") || "" })}
          >
            .*
          </button>
        </div>
        {data && (
          <span class="muted tally">
            {data.filtered_count < data.total_count && `${count(data.filtered_count)} of `}
            {count(data.total_count)} in all
          </span>
        )}
        <div class="actions">{actions}</div>
      </header>
      <Loaded from={resource}>
        {(found) => {
          if (found.total_count === 0) return <Empty title={`No ${noun}`}>{hint}</Empty>;
          if (found.items.length === 0) return <Empty title={`No ${noun} match the search`} />;
          return (
            <>
              <DataTable columns={columns} rows={found.items} identify={identify} order={order} />
              <Pager page={page} of={found} turn={(to) => write({ page: to })} />
            </>
          );
        }}
      </Loaded>
    </section>
  );
}
