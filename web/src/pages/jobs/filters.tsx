// The filters of the jobs page, and how the URL's parameters become a selection of jobs.
import type { VNode } from "preact";

import type { JobCounts } from "../../api/types";
import { useQuery } from "../../api/use_query";
import { capital, DAY_US, HOUR_US, MINUTE_US, nowUs, number } from "../../lib/format";
import { choiceOf, go, href, useView, type View } from "../../lib/location";
import { Choice, Filter } from "../../parts/controls";
import { Icon } from "../../parts/icon";
import type { Selected } from "./actions";
import { type State, STATES, TONES } from "./state";

const AGES = { any: "Any time", "1h": "Last hour", "1d": "Last day", "7d": "Last week" };
const AGES_US = { any: 0, "1h": HOUR_US, "1d": DAY_US, "7d": 7 * DAY_US };
/** Filters that have no input box. Only links set them. */
const PINNED = { id: "Job", gang: "Gang", name: "Name" };
const FILTERS = ["q", "state", "queue", "set", "user", "node", "since", ...Object.keys(PINNED)];
const JOB_ID = /^(\d+(_\d+)?|[0-7][0-9a-hjkmnp-tv-z]{25})$/i;

export const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));

export function isFiltered({ params }: View): boolean {
  return FILTERS.some((name) => params[name]);
}

function statesOf({ params }: View): State[] {
  return STATES.filter((state) => params.state?.split(",").includes(state));
}

export function selectionOf(view: View): Selected {
  const { params } = view;
  const age = AGES_US[choiceOf(params.since, AGES)];
  return {
    all_users: true,
    ids: params.id ? [params.id] : [],
    search: params.q?.trim(),
    states: statesOf(view),
    queue: params.queue,
    job_set: params.set,
    user: params.user,
    node: params.node,
    name: params.name,
    gang: params.gang,
    // The time is rounded down to the minute, so that the request does not change with each render.
    since_time_us: age && Math.floor((nowUs() - age) / MINUTE_US) * MINUTE_US,
  };
}

/** `counts` cover only the selected jobs, so a state that is filtered out shows no count. */
export function StateFilters({ counts }: { counts?: JobCounts }): VNode {
  const view = useView();
  const chosen = statesOf(view);
  return (
    <div class="row" role="group" aria-label="States">
      {STATES.map((state) => {
        const isOn = chosen.includes(state);
        const next = isOn ? chosen.filter((other) => other !== state) : [...chosen, state];
        return (
          <button
            class="chip"
            aria-pressed={isOn}
            onClick={() => view.change({ state: next.join() })}
          >
            <i class={`swatch ${TONES[state]}`} />
            {capital(state)}
            {counts && (isOn || chosen.length === 0) && <strong>{number(counts[state])}</strong>}
          </button>
        );
      })}
    </div>
  );
}

export function Filters(): VNode {
  const view = useView();
  const queues = useQuery("ListQueues", {}, { paused: true }).data?.queues;
  const search = view.params.q?.trim() ?? "";
  return (
    <div class="row" role="search">
      <Filter
        param="q"
        label="Name, job set or id"
        main
        onEnter={(text) => {
          if (JOB_ID.test(text)) go(href(`jobs/${text}`));
        }}
      />
      {JOB_ID.test(search) && <a href={href(`jobs/${search}`)}>Open job {search}</a>}
      <Filter param="queue" label="Queue" suggestions={queues?.map((q) => q.queue?.name ?? "")} />
      <Filter param="set" label="Job set" />
      <Filter param="user" label="User" />
      <Filter param="node" label="Node" />
      <Choice param="since" label="Submitted" choices={AGES} />
      {Object.entries(PINNED).map(
        ([param, label]) =>
          view.params[param] && (
            <button class="chip" aria-pressed onClick={() => view.change({ [param]: "" })}>
              <span class="clip">
                {label} {view.params[param]}
              </span>
              <Icon name="close" />
            </button>
          ),
      )}
      {isFiltered(view) && <a href={view.linkWith(NO_FILTERS)}>Clear</a>}
    </div>
  );
}
