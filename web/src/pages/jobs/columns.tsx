import type { VNode } from "preact";

import type { Job, JobRow } from "../../api/types";
import { duration, nowUs, number, resources, total } from "../../lib/format";
import { href } from "../../lib/location";
import type { Column } from "../../parts/table";
import { Clipped, NodeLink, QueueLink, When } from "../../parts/values";
import { Progress, StateBadge } from "./state";

/**
 * The filters that identify a gang whose members were submitted one by one. Its name alone is not
 * enough: the queue and the owner are part of its identity.
 */
export function gangOf({ job, gang }: JobRow): Record<string, string | undefined> {
  return { gang, queue: job?.queue, user: job?.owner };
}

export function rowKey(row: JobRow): string {
  return row.gang ? JSON.stringify(gangOf(row)) : (row.job?.short_id ?? "");
}

function Identity({ row, job }: { row: JobRow; job: Job }): VNode {
  const to = row.gang ? href("jobs", { ...gangOf(row), fold: "no" }) : href(`jobs/${job.short_id}`);
  return (
    <a class="job" href={to}>
      <span class="id">{job.short_id}</span> <Clipped text={job.name} />
    </a>
  );
}

function Detail({ row, job }: { row: JobRow; job: Job }): VNode {
  const { members } = job;
  if (!members) {
    const node = job.state === "queued" ? undefined : job.runs.at(-1)?.node;
    return job.reason || !node ? <Clipped text={job.reason} muted /> : <NodeLink name={node} />;
  }
  const ended = total(members) - members.queued - members.active;
  const isWhole = total(members) === row.size;
  const size = number(row.size);
  return (
    <span class="progress">
      <Progress counts={members} size={row.size} />
      <span>
        {isWhole ? `${number(ended)}/${size} done` : `${number(total(members))} of ${size}`}
      </span>
      <Clipped text={job.reason} muted />
    </span>
  );
}

function runTime(job: Job): string {
  const run = job.runs.at(-1);
  if (!run?.start_time_us || job.state === "queued") return "";
  return duration((run.end?.end_time_us ?? nowUs()) - run.start_time_us);
}

function column(
  title: string,
  cell: (job: Job, row: JobRow) => VNode | string,
  more: Partial<Column<JobRow>> = {},
): Column<JobRow> {
  return { title, cell: (row) => row.job && cell(row.job, row), ...more };
}

export const COLUMNS = {
  job: column("Job", (job, row) => <Identity row={row} job={job} />, {
    sort: "name",
    ascends: true,
  }),
  state: column("State", (job) => <StateBadge state={job.state} />, {
    sort: "state",
    ascends: true,
  }),
  detail: column("Where, or why", (job, row) => <Detail row={row} job={job} />, { kind: "wide" }),
  queue: column("Queue", (job) => <QueueLink name={job.queue} />, { sort: "queue", ascends: true }),
  set: column("Job set", (job) => <Clipped text={job.job_set} />, {
    sort: "job_set",
    ascends: true,
    kind: "minor",
  }),
  user: column("User", (job) => <Clipped text={job.owner} />, { sort: "user", ascends: true }),
  asks: column("Asks for", (_job, row) => <Clipped text={resources(row.resources)} muted />, {
    kind: "least",
  }),
  ran: column("Ran", runTime, { kind: "figures" }),
  submitted: column("Submitted", (job) => <When us={job.submit_time_us} />, {
    sort: "id",
    kind: "figures",
  }),
  ended: column("Ended", (job) => <When us={job.end_time_us} />, {
    sort: "end_time",
    kind: "figures",
  }),
};
