import type { VNode } from "preact";

import { call } from "../../api/client";
import type { JobSizeChange, Queue } from "../../api/types";
import { go, href } from "../../lib/location";
import { Dialog, type Entries, Field } from "../../parts/dialog";

/** Each entry has the API's field, the form's unit, and how many API units make one form unit. */
const SIZES = [
  ["cpu_millis", "CPUs", 1000],
  ["memory_bytes", "GiB", 2 ** 30],
  ["time_limit_ms", "minutes", 60_000],
] as const;
const PARTS = { defaults: "Default", maxima: "Most" };

function Amount({ label, name, value }: { label: string; name: string; value?: number }): VNode {
  const text = value ? String(value) : "";
  return <Field label={label} name={name} type="number" min={0} step="any" defaultValue={text} />;
}

export function CreateQueueDialog(): VNode {
  return (
    <Dialog
      title="New queue"
      confirm="Create"
      act={async (entries) => {
        const weight = entries("weight") ? Number(entries("weight")) : undefined;
        const { name } = await call("CreateQueue", { name: entries("name"), weight });
        go(href(`queues/${name}`));
        return `Created queue ${name}.`;
      }}
    >
      <p>A name such as ml/vision makes a subqueue, which divides its parent’s share.</p>
      <Field label="Name" name="name" required />
      <Amount label="Weight" name="weight" value={1} />
    </Dialog>
  );
}

export function EditQueueDialog({ queue }: { queue: Queue }): VNode {
  // Only the edited fields are sent, so that another user's change to the rest is not undone.
  const act = async (entries: Entries): Promise<string> => {
    const changed = <T,>(now: T, before: T): T | undefined => (now === before ? undefined : now);
    const sizes = (part: keyof typeof PARTS): JobSizeChange =>
      Object.fromEntries(
        SIZES.map(([field, , unit]) => {
          const amount = Math.round(Number(entries(`${part}.${field}`)) * unit);
          return [field, changed(amount, queue[part]?.[field] ?? 0)];
        }),
      );
    const per_second = changed(Number(entries("rate")), queue.rate_limit?.per_second ?? 0);
    await call("UpdateQueue", {
      name: queue.name,
      weight: changed(Number(entries("weight") || 1), queue.weight ?? 1),
      fair_users: changed(entries("fair_users") !== "", queue.fair_users),
      rate_limit: per_second === undefined ? undefined : { ...queue.rate_limit, per_second },
      defaults: sizes("defaults"),
      maxima: sizes("maxima"),
    });
    return `Changed queue ${queue.name}.`;
  };
  return (
    <Dialog title={`Settings of queue ${queue.name}`} confirm="Save" act={act}>
      <p>
        An empty box means no setting. For limits and permissions, use{" "}
        <code>berth queue update</code>.
      </p>
      <div class="fields">
        <Amount label="Weight" name="weight" value={queue.weight ?? 1} />
        <Amount label="Most starts a second" name="rate" value={queue.rate_limit?.per_second} />
      </div>
      {(["defaults", "maxima"] as const).map((part) => (
        <div class="fields">
          {SIZES.map(([field, noun, unit]) => (
            <Amount
              label={`${PARTS[part]} ${noun}`}
              name={`${part}.${field}`}
              value={(queue[part]?.[field] ?? 0) / unit}
            />
          ))}
        </div>
      ))}
      <Field
        label="Its users share equally"
        name="fair_users"
        type="checkbox"
        defaultChecked={queue.fair_users}
      />
    </Dialog>
  );
}

export function DeleteQueueDialog({ name }: { name: string }): VNode {
  return (
    <Dialog
      title={`Delete queue ${name}?`}
      confirm="Delete"
      dangerous
      act={async () => {
        await call("DeleteQueue", { name });
        go(href("queues"));
        return `Deleted queue ${name}.`;
      }}
    >
      <p>It must have no subqueues, and no jobs that wait or run. Its history stays.</p>
    </Dialog>
  );
}
