import type { VNode } from "preact";

import { fromBase64 } from "../../api/client";
import type { Job, JobSpec, Process } from "../../api/types";
import { duration, plural, resources } from "../../lib/format";
import { href } from "../../lib/location";
import { Card, Facts } from "../../parts/layout";
import { JobLink, tags } from "../../parts/values";

/** Quotes `word` if necessary, so that it can be pasted into a shell. */
function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function Command({ process }: { process: Process }): VNode {
  const script = new TextDecoder().decode(fromBase64(process.script));
  return (
    <div>
      {[process.name, process.image].filter(Boolean).join(" in ")}
      <code class="block">{process.command.map(shellWord).join(" ")}</code>
      {script && (
        <details>
          <summary>Script</summary>
          <code class="block">{script}</code>
        </details>
      )}
    </div>
  );
}

/** A replacer for JSON.stringify that leaves out fields that are not set. */
function unlessEmpty(this: unknown, _key: string, value: unknown): unknown {
  if (Array.isArray(this)) return value;
  const isEmpty = typeof value === "object" ? Object.keys(value ?? {}).length === 0 : !value;
  return isEmpty || value === "unspecified" ? undefined : value;
}

export function Spec({ job, spec }: { job: Job; spec: JobSpec }): VNode {
  const { gang, constraints, table } = spec;
  const commands = (list: Process[]): VNode[] => list.map((one) => <Command process={one} />);
  const ranges = spec.array.map(({ first, last, step }) =>
    first === last ? `${first}` : `${first}-${last}${step > 1 ? `:${step}` : ""}`,
  );
  const members = gang?.id
    ? href("jobs", { gang: gang.id, queue: job.queue, fold: "no" })
    : href(`jobs/${job.short_id.replace(/_.*/, "")}`);
  const row = table?.values.map((value, at) => `${table.columns[at] ?? ""}=${value}`) ?? [];
  return (
    <Card title="Spec">
      <Facts
        of={[
          ["Init", commands(spec.init)],
          ["Command", commands(spec.main)],
          ["Directory", spec.directory],
          ["Asks for", resources(spec.resources)],
          ["Time limit", spec.time_limit_ms ? duration(spec.time_limit_ms * 1000) : "None"],
          ["Priority", String(spec.priority)],
          ["Class", spec.priority_class + (spec.preemptible ? ", preemptible" : "")],
          ["Array", ranges.join(",")],
          ["At once", spec.at_once],
          ["Gang", gang && <a href={members}>{plural(gang.size, "member")}</a>],
          ["Row", tags(row)],
          ["Pool", constraints?.pool],
          ["Selects", tags(constraints?.node_selector ?? {})],
          ["Retries", spec.retries?.toString()],
          ["Notify", spec.notify?.events.join(", ").replace("_", "-")],
          ["Exclusive", spec.exclusive && "Yes"],
          ["May overlap", spec.may_overlap && "Yes"],
          ["Schedule", spec.schedule],
          ["Retry of", spec.retry_of > 0 && <JobLink name={String(spec.retry_of)} />],
          ["Labels", tags(spec.labels)],
          ["Variables", tags(spec.main.flatMap((process) => process.env))],
          ["Full id", <code>{job.id}</code>],
        ]}
      />
      <details>
        <summary>All of it, as JSON</summary>
        <code class="block">{JSON.stringify(spec, unlessEmpty, 2)}</code>
      </details>
    </Card>
  );
}
