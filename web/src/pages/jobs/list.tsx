import type { VNode } from "preact";

import { useQuery } from "../../api/use_query";
import { plural, total } from "../../lib/format";
import { Card, Loaded } from "../../parts/layout";
import { Table } from "../../parts/table";
import type { Selected } from "./actions";
import { COLUMNS, rowKey } from "./columns";

const ROWS = 15;

interface Props {
  title: string;
  selection: Selected;
  fold?: boolean;
  columns: (keyof typeof COLUMNS)[];
  /** The URL of the jobs page, filtered to the same jobs. */
  all: string;
  none: string;
}

/** A short table of the first jobs in `selection`, with the running ones at the top. */
export function JobList({ title, selection, fold, columns, all, none }: Props): VNode {
  const jobs = useQuery("FindJobs", {
    selection: { ...selection, all_users: true },
    fold,
    sort_by: "state",
    page: { limit: ROWS, ascending: true },
  });
  const count = total(jobs.data?.counts);
  return (
    <Card title={title} aside={count > 0 && <a href={all}>{plural(count, "job")} in all</a>}>
      <Loaded query={jobs}>
        {({ rows }) =>
          rows.length === 0 ? (
            <p class="muted">{none}</p>
          ) : (
            <Table
              label={title}
              columns={columns.map((c) => COLUMNS[c])}
              rows={rows}
              keyOf={rowKey}
            />
          )
        }
      </Loaded>
    </Card>
  );
}
