import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import Plot from "uplot";

import { localTime } from "../lib/format";
import { useStore } from "../lib/store";
import { colour, isDark } from "../lib/theme";
import { useWidth } from "../lib/use_width";

const HEIGHT = 170;
const FONT = "11px Inter, system-ui, sans-serif";

export interface Series {
  name: string;
  /** The name of the CSS variable that has the line's colour, without the "--". */
  kind: string;
  values: (number | null)[];
}

interface ChartProps {
  timesUs: number[];
  series: Series[];
  format: (value: number) => string;
  /** The y axis reaches at least `top`. The distance between its ticks is one of `steps`. */
  top: number;
  steps: number[];
}

function formatTicks(
  _plot: Plot,
  ticks: number[],
  _axis: 0,
  _room: number,
  step: number,
): string[] {
  const [from, to] = step >= 86_400 ? [5, 10] : [11, step >= 60 ? 16 : 19];
  return ticks.map((seconds) => localTime(seconds * 1e6).slice(from, to));
}

function options(props: ChartProps, width: number, onPoint: (at?: number) => void): Plot.Options {
  const axis = { stroke: colour("muted"), font: FONT, ticks: { show: false } };
  return {
    width,
    height: HEIGHT,
    padding: [8, 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? undefined)] },
    scales: {
      y: { range: (_plot, _least, most) => [0, most > props.top ? most * 1.08 : props.top] },
    },
    axes: [
      {
        ...axis,
        size: 24,
        space: 80,
        grid: { show: false },
        values: formatTicks as Plot.Axis.Values,
      },
      {
        ...axis,
        size: 54,
        incrs: props.steps,
        grid: { stroke: colour("line"), width: 1 },
        values: (_plot, ticks) => ticks.map(props.format),
      },
    ],
    series: [
      {},
      ...props.series.map(({ kind }) => ({
        stroke: colour(kind),
        fill: colour(kind).replace(")", ", 0.07)"),
        width: 1.75,
        spanGaps: true,
        points: { show: false },
      })),
    ],
  };
}

/** A time series chart. Its legend shows the values under the pointer, or else the latest ones. */
export function Chart(props: ChartProps): VNode {
  const { timesUs, series, format } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot>();
  const [point, setPoint] = useState<number>();
  const width = useWidth(box);
  const dark = useStore(isDark);
  const data: Plot.AlignedData = [timesUs.map((us) => us / 1e6), ...series.map((s) => s.values)];

  useLayoutEffect(() => {
    if (!box.current || width === 0) return undefined;
    plot.current = new Plot(options(props, width, setPoint), data, box.current);
    return () => plot.current?.destroy();
  }, [width, dark, series.length]);
  useLayoutEffect(() => plot.current?.setData(data), [timesUs]);

  return (
    <>
      <div class="legend">
        {series.map(({ name, kind, values }) => {
          const value = point === undefined ? values.findLast((v) => v !== null) : values[point];
          return (
            <span>
              <i class={`swatch ${kind}`} />
              {name} <strong>{typeof value === "number" ? format(value) : "–"}</strong>
            </span>
          );
        })}
      </div>
      <div ref={box} class="chart" style={{ height: HEIGHT }} aria-hidden="true" />
    </>
  );
}
