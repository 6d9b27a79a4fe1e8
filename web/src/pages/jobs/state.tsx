import type { VNode } from "preact";

import type { JobCounts, JobState } from "../../api/types";
import { capital, number, total } from "../../lib/format";
import { Badge, type Tone } from "../../parts/values";

export type State = keyof JobCounts;

export const TONES: Record<State, Tone> = {
  queued: "waiting",
  active: "busy",
  succeeded: "good",
  failed: "bad",
  cancelled: "plain",
  preempted: "odd",
  rejected: "bad",
};
export const STATES = Object.keys(TONES) as State[];
export const LIVE: State[] = ["queued", "active"];
export const UNSUCCESSFUL: State[] = ["failed", "cancelled", "preempted", "rejected"];

export function StateBadge({ state }: { state: JobState }): VNode {
  return <Badge tone={state === "unspecified" ? "plain" : TONES[state]}>{capital(state)}</Badge>;
}

/**
 * A bar of job counts by state, with the ended jobs on the left. Its full length stands for `size`
 * jobs, by default the sum of `counts`.
 */
export function Progress({ counts, size }: { counts: JobCounts; size?: number }): VNode {
  const all = size ?? total(counts);
  const states = (["succeeded", ...UNSUCCESSFUL, "active", "queued"] as State[]).filter(
    (state) => counts[state] > 0,
  );
  const text = states.map((state) => `${number(counts[state])} ${state}`).join(", ");
  return (
    <span class="bar stacked" role="img" aria-label={text} title={text}>
      {states.map((state) => (
        <i class={TONES[state]} style={{ width: `${(100 * counts[state]) / all}%` }} />
      ))}
    </span>
  );
}
