import type { VNode } from "preact";

const PATHS = {
  pulse: "M1.5 8h3l2-5 3 10 2-5h3",
  list: "M6 4h8M6 8h8M6 12h8M2.5 4h.5M2.5 8h.5M2.5 12h.5",
  layers: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  grid: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
  scales: "M8 2v12M5 14h6M3 4h10M3 4L1 9h4zM13 4l-2 5h4z",
  bars: "M3 14V9M8 14V2M13 14V6",
  branches: "M6 2h4v3H6zM2 11h4v3H2zM10 11h4v3h-4zM8 5v3M4 11V8h8v3",
  window: "M2 3h12v10H2zM2 6h12",
  clock: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 2",
  sun: "M8 5a3 3 0 100 6 3 3 0 000-6zM8 1v1M8 14v1M1 8h1M14 8h1M3 3l.7.7M13 3l-.7.7M3 13l.7-.7M13 13l-.7-.7",
  moon: "M13.5 9.5A6 6 0 116.5 2.5a5 5 0 007 7z",
  leave: "M6 2.5H3v11h3M7 8h7M11 5l3 3-3 3",
  up: "M8 13V3M4.5 6.5L8 3l3.5 3.5",
  down: "M8 3v10M4.5 9.5L8 13l3.5-3.5",
  close: "M4 4l8 8M12 4l-8 8",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
