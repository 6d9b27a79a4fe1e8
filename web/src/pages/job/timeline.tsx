import type { ComponentChildren, VNode } from "preact";

import type { Job, Run } from "../../api/types";
import { capital, duration, localTime, nowUs } from "../../lib/format";
import { Card } from "../../parts/layout";
import { NodeLink, type Tone } from "../../parts/values";

/** One period in the job's life, such as a wait in the queue or a run. */
interface Step {
  fromUs: number;
  toUs: number;
  tone: Tone;
  title: ComponentChildren;
  outcome?: string;
}

function toneOf({ end }: Run): Tone {
  if (!end) return "busy";
  if (end.cause === "exited" && end.exit_code === 0) return "good";
  return end.cause === "preempted" ? "odd" : end.cause === "stopped" ? "plain" : "bad";
}

function outcomeOf({ end, state, waits_for }: Run): string {
  if (waits_for) return `starting; waiting for ${waits_for}`;
  if (!end) return state === "leased" ? "starting" : "running";
  return (end.message || "succeeded") + (end.retried ? "; retried" : "");
}

function stepsOf(job: Job): Step[] {
  const steps: Step[] = [];
  let at = job.submit_time_us;
  // Nodes have their own clocks, so a step may seem to end before it began. Such a time is clamped.
  const add = (toUs: number, step: Omit<Step, "fromUs" | "toUs">): void => {
    steps.push({ ...step, fromUs: at, toUs: Math.max(at, toUs) });
    at = Math.max(at, toUs);
  };
  const wait = (toUs: number): void =>
    add(toUs, { tone: "waiting", title: steps.length > 0 ? "Queued again" : "Queued" });

  for (const run of job.runs) {
    wait(run.lease_time_us);
    const title = (
      <>
        Run {run.number} on <NodeLink name={run.node} />
        {run.gpus.length > 0 && `, GPU ${run.gpus.join(", ")}`}
      </>
    );
    add(run.end?.end_time_us ?? nowUs(), { tone: toneOf(run), title, outcome: outcomeOf(run) });
  }
  if (job.state === "queued" || job.runs.length === 0) wait(job.end_time_us || nowUs());
  return steps;
}

export function Timeline({ job }: { job: Job }): VNode {
  const steps = stepsOf(job);
  const span = (steps.at(-1)?.toUs ?? 0) - job.submit_time_us || 1;
  return (
    <Card title="Timeline" aside={<span class="muted">{duration(span)}</span>}>
      <span class="bar stacked tall" aria-hidden="true">
        {steps.map(({ fromUs, toUs, tone }) => (
          <i class={tone} style={{ width: `${(100 * (toUs - fromUs)) / span}%` }} />
        ))}
      </span>
      <ol class="timeline">
        {steps.map(({ fromUs, toUs, tone, title, outcome }) => (
          <li>
            <i class={`swatch ${tone}`} />
            <div>
              {title}
              {outcome && <div class="muted">{capital(outcome)}</div>}
            </div>
            <time class="muted">{localTime(fromUs)}</time>
            <span>{duration(toUs - fromUs)}</span>
          </li>
        ))}
      </ol>
    </Card>
  );
}
