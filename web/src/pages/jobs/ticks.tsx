// The checkboxes of the jobs table, and the bar of actions for the ticked rows.
import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { useSession } from "../../api/session";
import type { FindJobsResponse, JobRow } from "../../api/types";
import { plural, total } from "../../lib/format";
import type { Column } from "../../parts/table";
import { JobActions, type Selected, type Targets } from "./actions";
import { rowKey } from "./columns";
import { type State, STATES } from "./state";

export interface Ticks {
  rows: JobRow[];
  /**
   * Set when the user has selected the matching jobs of all pages, not just `rows`. It is the name
   * of the user whose jobs are meant, or "" for everyone's.
   */
  allOf?: string;
  set: (rows: JobRow[], allOf?: string) => void;
}

/** Keeps track of the ticked rows, and clears them when `scope` changes. */
export function useTicks(scope: string): Ticks {
  const [ticks, setTicks] = useState<Omit<Ticks, "set"> & { scope: string }>({ scope, rows: [] });
  const set: Ticks["set"] = (rows, allOf) => setTicks({ scope, rows, allOf });
  if (ticks.scope === scope) return { ...ticks, set };
  set([]);
  return { rows: [], set };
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

/**
 * The jobs that an action on `rows` applies to. A row that folds an array or a gang into one line
 * stands only for the members that match `filter`.
 */
function targetsOf(rows: JobRow[], filter: Selected): Targets {
  const ids = rows.flatMap(({ job, gang }) => (job && !gang ? [job.short_id] : []));
  const gangs = rows.flatMap(({ job, gang }) =>
    job && gang ? [{ ...filter, gang, queue: job.queue, user: job.owner }] : [],
  );
  // If the filter names one member (4812_17), keep that: the row's id would mean the whole array.
  const named = { ...filter, ids: filter.ids?.some((id) => id.includes("_")) ? filter.ids : ids };
  return {
    selections: ids.length > 0 ? [named, ...gangs] : gangs,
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
  const { user } = useSession().identity;
  const matching = total(found.counts);
  const ticked = ticks.rows.reduce((sum, { job }) => sum + (total(job?.members) || 1), 0);
  // An action must not reach a job that the table does not count: one that the user may not watch,
  // or one that was submitted after the table was loaded.
  const shown = { ...filter, only_watched: true, until_time_us: found.latest_submit_time_us };
  const some = targetsOf(ticks.rows, shown);
  const { allOf } = ticks;
  const all = {
    ...some,
    selections: [allOf ? { ...shown, user: allOf } : shown],
    states: STATES.filter((state) => found.counts?.[state]),
  };
  const own = found.rows.filter((row) => row.job?.owner === user);
  const offer = found.rows.every(canChange)
    ? { rows: found.rows, of: "", text: `Select all ${plural(matching, "job")} that match` }
    : own.length > 0 && { rows: own, of: user, text: "Select all of mine that match" };
  return (
    <div class="tick-bar" role="group" aria-label="Selected jobs">
      <strong>
        {allOf ? "All of yours" : plural(allOf === "" ? matching : ticked, "job")} selected
      </strong>
      {allOf === undefined && matching > ticked && offer && (
        <button class="link" onClick={() => ticks.set(offer.rows, offer.of)}>
          {offer.text}
        </button>
      )}
      <button class="link" onClick={() => ticks.set([])}>
        Select none
      </button>
      <div class="row end">
        <JobActions targets={allOf === undefined ? some : all} onDone={() => ticks.set([])} />
      </div>
    </div>
  );
}
