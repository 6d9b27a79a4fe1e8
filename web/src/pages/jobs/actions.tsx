// The buttons and dialogs that cancel, retry, reprioritize and preempt jobs. Each dialog first
// makes a dry run, to tell how many jobs would be affected.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

import { asApiError, call } from "../../api/client";
import type { Selection, Sparse } from "../../api/types";
import { capital, plural } from "../../lib/format";
import { Action, Dialog, type Entries, Field } from "../../parts/dialog";
import { Fault } from "../../parts/layout";
import { LIVE, type State, UNSUCCESSFUL } from "./state";

export type Selected = Sparse<Selection>;

interface Change {
  done: string;
  effect: string;
  /** The states that the change applies to. Jobs in other states are left alone. */
  states: State[];
  dangerous?: boolean;
  fields?: VNode;
  /** Sends the request, and returns how many jobs it changed, or would change in a dry run. */
  apply: (request: { selection: Selected; dry_run: boolean }, entries: Entries) => Promise<number>;
}

const REASON = <Field label="Reason (optional)" name="reason" />;

const CHANGES = {
  cancel: {
    done: "Cancelled",
    effect: "Jobs that run are stopped, and jobs that wait never start.",
    states: LIVE,
    dangerous: true,
    fields: REASON,
    apply: async (request, entries) =>
      (await call("Cancel", { ...request, reason: entries("reason") })).cancelled,
  },
  retry: {
    done: "Retried",
    effect: "Jobs that ended without success are submitted again, under new ids.",
    states: UNSUCCESSFUL,
    apply: async (request) => (await call("Retry", request)).retried,
  },
  reprioritize: {
    done: "Reprioritized",
    effect: "Within a queue and class, a higher priority starts first.",
    states: LIVE,
    fields: <Field label="Priority" name="priority" type="number" required />,
    apply: async (request, entries) =>
      (await call("Reprioritize", { ...request, priority: Number(entries("priority")) }))
        .reprioritized,
  },
  preempt: {
    done: "Preempted",
    effect: "Jobs that run are stopped with their gangs, and queued again if they allow it.",
    states: ["active"],
    dangerous: true,
    fields: REASON,
    apply: async (request, entries) =>
      (await call("Preempt", { ...request, reason: entries("reason") })).preempted,
  },
} satisfies Record<string, Change>;

type Verb = keyof typeof CHANGES;

export interface Targets {
  selections: Selected[];
  /** Each state that at least one of the selected jobs is in. */
  states: State[];
  allowed: (verb: string) => boolean;
}

async function apply(change: Change, targets: Targets, entries?: Entries): Promise<number> {
  let count = 0;
  for (const selected of targets.selections) {
    const states = change.states.filter(
      (s) => !selected.states?.length || selected.states.includes(s),
    );
    const request = { selection: { ...selected, states }, dry_run: !entries };
    if (states.length > 0) count += await change.apply(request, entries ?? (() => ""));
  }
  return count;
}

interface Props {
  targets: Targets;
  onDone?: () => void;
}

function ChangeDialog({ verb, targets, onDone }: Props & { verb: Verb }): VNode {
  const change: Change = CHANGES[verb];
  const [count, setCount] = useState<number>();
  const [fault, setFault] = useState("");
  useEffect(() => {
    apply(change, targets).then(setCount, (error: unknown) => setFault(asApiError(error).message));
  }, []);
  const words = `${capital(verb)} ${count === undefined ? "jobs" : plural(count, "job")}`;
  return (
    <Dialog
      title={count === 0 ? `There is no job to ${verb}` : `${words}?`}
      confirm={words}
      dangerous={change.dangerous}
      disabled={!count}
      act={async (entries) => {
        const done = await apply(change, targets, entries);
        onDone?.();
        return `${change.done} ${plural(done, "job")}.`;
      }}
    >
      <p>{change.effect}</p>
      {change.fields}
      <Fault message={fault} />
    </Dialog>
  );
}

/** Hides actions that the user may not take, and disables those that would affect no job. */
export function JobActions(props: Props): VNode {
  const { allowed, states } = props.targets;
  return (
    <>
      {(Object.keys(CHANGES) as Verb[]).filter(allowed).map((verb) => (
        <Action
          label={capital(verb)}
          disabled={!(CHANGES[verb] as Change).states.some((state) => states.includes(state))}
          dialog={() => <ChangeDialog verb={verb} {...props} />}
        />
      ))}
    </>
  );
}
