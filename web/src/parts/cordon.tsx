import type { VNode } from "preact";

import { call } from "../api/client";
import { useRights } from "../api/session";
import type { Cordon } from "../api/types";
import { capital, localTime, nowUs, relative } from "../lib/format";
import { Action, Dialog, Field } from "./dialog";
import { When } from "./values";

const KINDS = {
  executor: { right: "update_executor_settings", effect: "No job will start on its nodes." },
  node: { right: "cordon_nodes", effect: "No job will start on it." },
  queue: { right: "cordon_queue", effect: "No job of it, or of its subqueues, will start." },
};

interface Target {
  kind: keyof typeof KINDS;
  name: string;
}

function CordonDialog({ kind, name }: Target): VNode {
  return (
    <Dialog
      title={`Cordon ${kind} ${name}?`}
      confirm="Cordon"
      act={async (entries) => {
        await call("SetCordon", { kind, name, reason: entries("reason") });
        return `Cordoned ${kind} ${name}.`;
      }}
    >
      <p>{KINDS[kind].effect} Jobs that run go on.</p>
      <Field label="Reason" name="reason" required />
    </Dialog>
  );
}

function DrainDialog({ name }: { name: string }): VNode {
  return (
    <Dialog
      title={`Drain node ${name}?`}
      confirm="Drain"
      dangerous
      act={async (entries) => {
        const drain_after_ms = Math.round(Number(entries("minutes")) * 60_000);
        await call("SetCordon", { kind: "node", name, reason: entries("reason"), drain_after_ms });
        return `Draining node ${name}.`;
      }}
    >
      <p>No job will start on it, and those that still run at the deadline are preempted.</p>
      <Field label="Reason" name="reason" required />
      <Field
        label="Minutes until the deadline"
        name="minutes"
        type="number"
        min={0}
        step="any"
        defaultValue="60"
        required
      />
    </Dialog>
  );
}

function UncordonDialog({ kind, name }: Target): VNode {
  return (
    <Dialog
      title={`Uncordon ${kind} ${name}?`}
      confirm="Uncordon"
      act={async () => {
        const { remaining } = await call("LiftCordon", { kind, name });
        const rest = remaining ? `, but ${remaining.kind} ${remaining.name} is still cordoned` : "";
        return `Uncordoned ${kind} ${name}${rest}.`;
      }}
    >
      <p>Jobs can start again at once.</p>
    </Dialog>
  );
}

/** `cordon` may be inherited rather than the target's own, as from a node's executor. */
export function CordonActions({ cordon, ...target }: Target & { cordon?: Cordon }): VNode | null {
  const { kind, name } = target;
  const mayPreempt = useRights("preempt_any_jobs");
  if (!useRights(KINDS[kind].right)) return null;
  return (
    <>
      {cordon?.kind === kind && cordon.name === name ? (
        <Action label="Uncordon" subject={name} dialog={() => <UncordonDialog {...target} />} />
      ) : (
        <Action label="Cordon" subject={name} dialog={() => <CordonDialog {...target} />} />
      )}
      {kind === "node" && mayPreempt && (
        <Action label="Drain" subject={name} dialog={() => <DrainDialog name={name} />} />
      )}
    </>
  );
}

export function CordonNote({ cordon }: { cordon?: Cordon }): VNode | null {
  if (!cordon) return null;
  const { drain_time_us: drain, lift_time_us: lift } = cordon;
  return (
    <p class="note waiting">
      <strong>
        {capital(cordon.kind)} {cordon.name} was cordoned
      </strong>{" "}
      by {cordon.author} <When us={cordon.cordon_time_us} />
      {drain > nowUs() && `, and is drained ${relative(drain)}`}
      {drain > 0 && drain <= nowUs() && ", and has been drained"}
      {lift > 0 && `, until ${localTime(lift)}`}
      {cordon.reason && `: ${cordon.reason}`}
    </p>
  );
}
