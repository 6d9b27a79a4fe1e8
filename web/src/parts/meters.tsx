import type { VNode } from "preact";

import type { Resources, ShareStatus } from "../api/types";
import { bytes, devices, DISK, number, percent } from "../lib/format";

function width(fraction: number): string {
  return `${100 * Math.min(fraction || 0, 1)}%`;
}

/**
 * A bar that is filled to `fraction`, with an optional tick at the fraction `mark`. `kind` picks
 * the colour. Screen readers skip the bar, so text beside it must give the same information.
 */
export function Bar(props: { fraction: number; kind?: string; mark?: number }): VNode {
  return (
    <span class={`bar ${props.kind ?? ""}`} aria-hidden="true">
      <i style={{ width: width(props.fraction) }} />
      {props.mark !== undefined && <b style={{ left: width(props.mark) }} />}
    </span>
  );
}

interface MeterProps {
  name: string;
  kind?: string;
  used: number;
  of: number;
  format: (amount: number) => string;
}

export function Meter({ name, kind, used, of, format }: MeterProps): VNode {
  return (
    <div class="meter">
      <span>{name}</span>
      <span class="muted">
        {format(used)}
        {of > 0 && ` of ${format(of)}`}
      </span>
      <strong>{of > 0 && percent(used / of)}</strong>
      <Bar fraction={of && used / of} kind={kind} />
    </div>
  );
}

/** A meter for each resource in `of`. The disk's meter is shown only if jobs hold some disk. */
export function ResourceMeters({ used, of }: { used?: Resources; of?: Resources }): VNode {
  const usual = [
    { name: "CPU", kind: "cpu", field: "cpu_millis", format: devices },
    { name: "Memory", kind: "memory", field: "memory_bytes", format: bytes },
    { name: "GPU", kind: "gpu", field: "gpu_millis", format: devices },
  ] as const;
  const meters: MeterProps[] = [
    ...usual.map((one) => ({ ...one, used: used?.[one.field] ?? 0, of: of?.[one.field] ?? 0 })),
    ...Object.entries(of?.named ?? {}).flatMap(([name, amount]) => {
      const held = used && Object.hasOwn(used.named, name) ? (used.named[name] ?? 0) : 0;
      const meter = { name, used: held, of: amount, format: (count: number) => number(count) };
      if (name !== DISK) return [meter];
      return held > 0 ? [{ ...meter, name: "Disk", format: bytes }] : [];
    }),
  ];
  return <>{meters.map((meter) => meter.of > 0 && <Meter {...meter} />)}</>;
}

export function Gauge({ fraction, kind }: { fraction: number; kind?: string }): VNode {
  return (
    <span class="gauge">
      <Bar fraction={fraction} kind={kind} />
      <span>{percent(fraction)}</span>
    </span>
  );
}

/** A bar that shows the current share, with a mark at the fair share. */
export function Share({ of }: { of: ShareStatus }): VNode {
  return (
    <span class="gauge share">
      <Bar fraction={of.share} mark={of.fair_share} />
      <span>
        {percent(of.share)} <span class="muted">/ {percent(of.fair_share)} fair</span>
      </span>
    </span>
  );
}
