import type { VNode } from "preact";
import { useRef } from "preact/hooks";

import { useSession } from "../../api/session";
import type { JobCounts } from "../../api/types";
import { useQuery } from "../../api/use_query";
import { plural, total } from "../../lib/format";
import { choiceOf, useView } from "../../lib/location";
import { Choice } from "../../parts/controls";
import { Card, Empty, Loaded, Page } from "../../parts/layout";
import { PAGE_SIZE, Pager, Table, useOffset, useOrder } from "../../parts/table";
import type { Selected } from "./actions";
import { COLUMNS, rowKey } from "./columns";
import { Filters, isFiltered, NO_FILTERS, selectionOf, StateFilters } from "./filters";
import { GROUPINGS, Groups } from "./groups";
import { LIVE } from "./state";
import { TickBar, tickColumn, useTicks } from "./ticks";

const GROUP_CHOICES = {
  none: "No groups",
  ...Object.fromEntries(Object.entries(GROUPINGS).map(([field, [noun]]) => [field, `By ${noun}`])),
};
const JOB_ORDERS = {
  id: 0,
  state: 0,
  name: 0,
  queue: 0,
  job_set: 0,
  user: 0,
  node: 0,
  end_time: 0,
};
const GROUP_ORDERS = { size: 0, name: 0, latest: 0 };

function NoJobs(): VNode {
  const view = useView();
  return isFiltered(view) ? (
    <Empty title="No job matches">
      <a href={view.linkWith(NO_FILTERS)}>Clear the filters</a> to see every job that you may.
    </Empty>
  ) : (
    <Empty title="No jobs yet">
      Submit one with <code>berth submit -- echo hello</code>, and it will appear here.
    </Empty>
  );
}

function Arrangement({ counts, grouped }: { counts?: JobCounts; grouped: boolean }): VNode {
  const { params, change } = useView();
  return (
    <div class="heading">
      <StateFilters counts={counts} />
      <div class="row">
        {!grouped && (
          <label class="tick">
            <span>Fold arrays and gangs</span>
            <input
              type="checkbox"
              checked={params.fold !== "no"}
              onChange={({ currentTarget: box }) => change({ fold: box.checked ? "" : "no" })}
            />
          </label>
        )}
        <Choice param="group" label="Group" choices={GROUP_CHOICES} resets="sort" />
      </div>
    </div>
  );
}

export function Jobs(): VNode {
  const view = useView();
  const { user } = useSession().identity;
  const { group = "" } = view.params;
  const field = Object.hasOwn(GROUPINGS, group) ? choiceOf(group, GROUPINGS) : undefined;
  const order = useOrder(field ? "-size" : "-id");
  const page = { offset: useOffset(), limit: PAGE_SIZE, ascending: order.ascending };
  const ticks = useTicks(JSON.stringify(view.params));
  // Polling pauses while rows are ticked. If rows moved under the pointer, the user would tick the
  // wrong job.
  const paused = ticks.rows.length > 0;
  const kept = useRef<Selected>({});
  const selection = (kept.current = paused ? kept.current : selectionOf(view));

  const fold = view.params.fold !== "no";
  const jobs = useQuery(
    "FindJobs",
    field ? null : { selection, page, fold, sort_by: choiceOf(order.by, JOB_ORDERS) },
    { paused },
  );
  const groups = useQuery(
    "GroupJobs",
    field ? { selection, page, group_by: field, sort_by: choiceOf(order.by, GROUP_ORDERS) } : null,
  );
  const counts = (jobs.data ?? groups.data)?.counts;
  const { ended, ran, ...usual } = COLUMNS;
  const { states = [] } = selection;
  const onlyEnded = states.length > 0 && !LIVE.some((state) => states.includes(state));

  return (
    <Page
      title="Jobs"
      badge={
        counts && (
          <span class="muted">
            {plural(total(counts), "job")}
            {paused && ", paused while you select"}
          </span>
        )
      }
      actions={
        <nav class="tabs" aria-label="Whose jobs">
          <a href={view.linkWith({ user: "" })} aria-current={!view.params.user}>
            Everyone’s
          </a>
          <a href={view.linkWith({ user })} aria-current={view.params.user === user}>
            Mine
          </a>
        </nav>
      }
    >
      <Filters />
      <Arrangement counts={counts} grouped={field !== undefined} />
      <Card>
        {field ? (
          <Loaded query={groups}>
            {(found) =>
              found.total_groups === 0 ? (
                <NoJobs />
              ) : (
                <Groups field={field} found={found} order={order} stale={groups.stale} />
              )
            }
          </Loaded>
        ) : (
          <Loaded query={jobs}>
            {(found) =>
              found.total_rows === 0 ? (
                <NoJobs />
              ) : (
                <>
                  <Table
                    label="Jobs"
                    columns={[
                      tickColumn(found.rows, ticks),
                      ...Object.values(usual),
                      onlyEnded || order.by === "end_time" ? ended : ran,
                    ]}
                    rows={found.rows}
                    keyOf={rowKey}
                    order={order}
                    stale={jobs.stale}
                  />
                  <Pager total={found.total_rows} />
                </>
              )
            }
          </Loaded>
        )}
      </Card>
      {paused && jobs.data && <TickBar ticks={ticks} filter={selection} found={jobs.data} />}
    </Page>
  );
}
