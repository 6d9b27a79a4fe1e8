import type { VNode } from "preact";

import type { NodeLoad, NodeState } from "../../api/types";
import { capital } from "../../lib/format";
import { Empty } from "../../parts/layout";
import { Badge } from "../../parts/values";

export const MEASURES = { most: "Fullest", cpu: "CPU", memory: "Memory", gpu: "GPU" };
export type Measure = keyof typeof MEASURES;

/** How full the node is by `measure`, from 0 to 1. */
export function loadOf(node: NodeLoad, measure: Measure): number {
  const gpu = node.gpus.reduce((sum, one) => sum + one, 0) / (node.gpus.length || 1);
  const { cpu, memory } = node;
  return { cpu, memory, gpu, most: Math.max(cpu, memory, gpu) }[measure] / 100;
}

export function NodeBadge({ state, cordoned }: { state: NodeState; cordoned: boolean }): VNode {
  if (state !== "ready") return <Badge tone="bad">{capital(state)}</Badge>;
  return cordoned ? <Badge tone="waiting">Cordoned</Badge> : <Badge tone="good">Ready</Badge>;
}

export function NoNodes(): VNode {
  return (
    <Empty title="No node has joined">
      Run <code>berth token create --agent hosts</code>, and paste the command that it prints on a
      machine.
    </Empty>
  );
}
