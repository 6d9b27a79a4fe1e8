import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

import { useSession } from "../api/session";
import type { Phase, Report, TrendPoint } from "../api/types";
import { useQuery } from "../api/use_query";
import * as format from "../lib/format";
import { choiceOf, href, useView } from "../lib/location";
import { Chart } from "../parts/chart";
import { Tabs } from "../parts/controls";
import { Card, Empty, Figure, Loaded, Page } from "../parts/layout";
import { ResourceMeters, Share } from "../parts/meters";
import { Badge, QueueLink, type Tone } from "../parts/values";
import { NoNodes } from "./nodes/state";

const { DAY_US, HOUR_US, MINUTE_US, SECOND_US, number } = format;

const SPANS = { "1h": "Hour", "6h": "6 hours", "1d": "Day", "7d": "Week" };
const SPANS_US = { "1h": HOUR_US, "6h": 6 * HOUR_US, "1d": DAY_US, "7d": 7 * DAY_US };
const SHARES_SHOWN = 12;
const COUNT_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((ten) => [ten, 2 * ten, 5 * ten]);
const TIME_STEPS = [
  ...[0.25, 0.5, 1, 2, 5, 10, 30].map((n) => n * SECOND_US),
  ...[1, 2, 5, 10, 30].map((n) => n * MINUTE_US),
  ...[1, 2, 6, 12].map((n) => n * HOUR_US),
  ...[1, 2, 5, 10, 30, 100].map((n) => n * DAY_US),
];
const PHASES: Record<Phase, [Tone, string]> = {
  active: ["good", "Ready"],
  maintenance: ["waiting", "In maintenance"],
  waiting: ["waiting", "Waiting"],
  blocked: ["bad", "Blocked"],
  unspecified: ["plain", "Unknown"],
};

function Conditions(): VNode {
  const { conditions, export_fault } = useSession().status;
  return (
    <>
      {conditions.map(({ part, phase, message, warning }, at) => {
        const prefix = at > 0 ? `${part.toUpperCase()}: ` : "";
        return (
          <>
            {phase !== "active" && (
              <p class={`note ${PHASES[phase][0]}`}>{prefix + format.capital(message)}</p>
            )}
            {warning && <p class="note waiting">{prefix + format.capital(warning)}</p>}
          </>
        );
      })}
      {export_fault && <p class="note waiting">The export waits: {export_fault}</p>}
    </>
  );
}

function Figures({ points }: { points: TrendPoint[] }): VNode {
  const { status } = useSession();
  const started = points.reduce((sum, point) => sum + point.started, 0);
  const waited = points.reduce((sum, point) => sum + point.started * point.mean_wait_us, 0);
  const oldest = status.queued > 0 ? (points.at(-1)?.oldest_queued_us ?? 0) : 0;
  const away = status.known_nodes - status.ready_nodes;
  return (
    <div class="figures">
      <Figure
        name="Running"
        value={number(status.runs)}
        detail={format.resources(status.allocated && { ...status.allocated, named: {} })}
        to={href("jobs", { state: "active" })}
      />
      <Figure
        name="Queued"
        value={number(status.queued)}
        detail={oldest > 0 ? `the oldest for ${format.duration(oldest)}` : ""}
        to={href("jobs", { state: "queued" })}
      />
      <Figure
        name="Mean wait"
        value={started > 0 ? format.duration(waited / started) : "–"}
        detail={`of ${format.plural(started, "job")} that started`}
      />
      <Figure
        name="Nodes ready"
        value={number(status.ready_nodes)}
        detail={away > 0 ? `${number(away)} more away` : "none away"}
        to={href("nodes")}
      />
    </div>
  );
}

function Charts({ points }: { points: TrendPoint[] }): VNode {
  const hasGpus = (useSession().status.capacity?.gpu_millis ?? 0) > 0;
  const timesUs = useMemo(() => points.map((point) => point.point_time_us), [points]);
  if (points.length < 2) {
    return (
      <Card>
        <Empty title="Nothing to chart yet">
          The charts begin when the server starts. Come back in a minute.
        </Empty>
      </Card>
    );
  }
  const line = (name: string, kind: string, field: keyof TrendPoint) =>
    ({ name, kind, values: points.map((point) => point[field]) }) as const;
  const waits = points.map((point) => (point.started > 0 ? point.mean_wait_us : null));
  const held = [line("CPU", "cpu", "cpu"), line("Memory", "memory", "memory")];
  return (
    <div class="columns three">
      <Card title="Jobs">
        <Chart
          timesUs={timesUs}
          series={[line("Running", "busy", "runs"), line("Queued", "waiting", "queued")]}
          format={(count) => (count < 1e5 ? number(count) : `${number(count / 1000)}k`)}
          top={4}
          steps={COUNT_STEPS}
        />
      </Card>
      <Card title="Waits">
        <Chart
          timesUs={timesUs}
          series={[
            { name: "Mean", kind: "busy", values: waits },
            line("Oldest queued", "waiting", "oldest_queued_us"),
          ]}
          format={format.duration}
          top={SECOND_US}
          steps={TIME_STEPS}
        />
      </Card>
      <Card title="Utilisation">
        <Chart
          timesUs={timesUs}
          series={hasGpus ? [...held, line("GPU", "gpu", "gpu")] : held}
          format={format.percent}
          top={1}
          steps={[0.25, 0.5]}
        />
      </Card>
    </div>
  );
}

function Pool({ pool, report }: { pool: Report["pools"][number]; report: Report }): VNode {
  const shares = report.queues
    .flatMap((queue) => queue.shares)
    .filter((one) => one.pool === pool.name && !one.user && one.share + one.fair_share > 0);
  const largest = shares
    .toSorted((a, b) => Math.max(b.share, b.fair_share) - Math.max(a.share, a.fair_share))
    .slice(0, SHARES_SHOWN);
  return (
    <Card title={`Pool ${pool.name}`}>
      <ResourceMeters used={pool.allocated} of={pool.capacity} />
      <ResourceMeters used={pool.floating_allocated} of={pool.floating} />
      <h3>Share against fair share</h3>
      {shares.length === 0 && <p class="muted">No queue has work for this pool.</p>}
      <ul class="shares">
        {shares
          .filter((share) => largest.includes(share))
          .map((share) => (
            <li key={share.queue}>
              <QueueLink name={share.queue} />
              <Share of={share} />
            </li>
          ))}
      </ul>
      {shares.length > SHARES_SHOWN && (
        <a href={href("scheduling")}>All {format.plural(shares.length, "queue")}</a>
      )}
    </Card>
  );
}

export function Overview(): VNode {
  const { status } = useSession();
  const span = choiceOf(useView().params.span, SPANS);
  const trend = useQuery("GetTrend", { span_ms: SPANS_US[span] / 1000 }, { everyMs: 5000 });
  const report = useQuery("GetReport", { without_reasons: true });
  const [tone, word] = PHASES[status.conditions[0]?.phase ?? "unspecified"];
  const uptime = format.duration(format.nowUs() - status.start_time_us);
  const store = status.store === "sqlite" ? "SQLite" : "PostgreSQL";
  return (
    <Page
      title="Overview"
      badge={<Badge tone={tone}>{word}</Badge>}
      about={`berth ${status.version} on ${store}, up for ${uptime}`}
      actions={<Tabs param="span" label="Time span" choices={SPANS} />}
    >
      <Conditions />
      <Figures points={trend.data?.points ?? []} />
      <Loaded query={trend}>{({ points }) => <Charts points={points} />}</Loaded>
      <Loaded query={report}>
        {(data) =>
          status.known_nodes === 0 ? (
            <Card>
              <NoNodes />
            </Card>
          ) : (
            <div class="columns">
              {data.pools.map((pool) => (
                <Pool key={pool.name} pool={pool} report={data} />
              ))}
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
