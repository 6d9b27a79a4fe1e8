// The rows that are ticked, and what can be done with them.
import type { VNode } from "preact";
import { useState } from "preact/hooks";

import type { FindJobsResponse, JobRow } from "../../api/types";
import { plural, total } from "../../lib/format";
import type { Column } from "../../parts/table";
import { JobActions, type Selected, type Targets } from "./actions";
import { rowKey } from "./columns";
import { type State, STATES } from "./state";

export interface Ticks {
  rows: JobRow[];
  /** Whether they stand for every job that matches, on every page. */
  all: boolean;
  set: (rows: JobRow[], all?: boolean) => void;
}

/** They are forgotten when `scope` changes. */
export function useTicks(scope: string): Ticks {
  const [ticks, setTicks] = useState({ scope, rows: [] as JobRow[], all: false });
  const set: Ticks["set"] = (rows, all = false) => setTicks({ scope, rows, all });
  if (ticks.scope === scope) return { ...ticks, set };
  set([]);
  return { rows: [], all: false, set };
}

function canChange(row: JobRow): boolean {
  return (row.job?.allowed.length ?? 0) > 0;
}

export function tickColumn(shown: JobRow[], ticks: Ticks): Column<JobRow> | false {
  const rows = shown.filter(canChange);
  const keys = new Set(ticks.rows.map(rowKey));
  const hasAll = rows.every((row) => keys.has(rowKey(row)));
  if (rows.length === 0) return false;
  return {
    title: "Select",
    kind: "ticks",
    head: (
      <input
        type="checkbox"
        aria-label="Select this page"
        checked={hasAll}
        indeterminate={!hasAll && keys.size > 0}
        onChange={() => ticks.set(hasAll ? [] : rows)}
      />
    ),
    cell: (row) =>
      canChange(row) && (
        <input
          type="checkbox"
          aria-label={`Select job ${row.job?.short_id ?? ""}`}
          checked={keys.has(rowKey(row))}
          onChange={({ currentTarget: box }) => {
            const others = ticks.rows.filter((other) => rowKey(other) !== rowKey(row));
            ticks.set(box.checked ? [...others, row] : others);
          }}
        />
      ),
  };
}

function statesIn({ job }: JobRow): State[] {
  return STATES.filter((state) => (job?.members ? job.members[state] > 0 : job?.state === state));
}

/** A folded row stands only for the members that the filter lets through. */
function targetsOf(rows: JobRow[], filter: Selected): Targets {
  const ids = rows.flatMap(({ job, gang }) => (job && !gang ? [job.short_id] : []));
  const gangs = rows.flatMap(({ job, gang }) =>
    job && gang
      ? [{ ...filter, gang, queue: job.queue, job_set: job.job_set, user: job.owner }]
      : [],
  );
  return {
    selections: ids.length > 0 ? [{ ...filter, ids }, ...gangs] : gangs,
    states: rows.flatMap(statesIn),
    allowed: (verb) => rows.every((row) => row.job?.allowed.includes(verb)),
  };
}

interface Props {
  ticks: Ticks;
  filter: Selected;
  found: FindJobsResponse;
}

export function TickBar({ ticks, filter, found }: Props): VNode {
  const matching = total(found.counts);
  const ticked = ticks.rows.reduce((sum, { job }) => sum + (total(job?.members) || 1), 0);
  const some = targetsOf(ticks.rows, filter);
  const states = STATES.filter((state) => found.counts?.[state]);
  return (
    <div class="tick-bar" role="group" aria-label="Selected jobs">
      <strong>{plural(ticks.all ? matching : ticked, "job")} selected</strong>
      {!ticks.all && matching > ticked && (
        <button class="link" onClick={() => ticks.set(found.rows.filter(canChange), true)}>
          Select all {plural(matching, "job")} that match
        </button>
      )}
      <button class="link" onClick={() => ticks.set([])}>
        Select none
      </button>
      <div class="row end">
        <JobActions
          targets={ticks.all ? { ...some, selections: [filter], states } : some}
          onDone={() => ticks.set([])}
        />
      </div>
    </div>
  );
}
