// The scheduling report.
import type { VNode } from "preact";

import type { Report, ReportOfQueue, ReservationStatus, Rounds } from "../api/types";
import { useQuery } from "../api/use_query";
import { capital, duration, number, plural, resources } from "../lib/format";
import { Card, Loaded, Page } from "../parts/layout";
import { Share } from "../parts/meters";
import { type Column, PagedTable, Table } from "../parts/table";
import { Clipped, JobLink, NodeLink, QueueLink, When } from "../parts/values";
import { NoNodes } from "./nodes/state";

interface WithRounds {
  name: string;
  rounds?: Rounds;
}

const LAST_PLACED: Column<WithRounds> = {
  title: "Last placed",
  cell: ({ rounds }) => <When us={rounds?.latest_placing?.round_time_us ?? 0} />,
};

function roundColumns(title: string): Column<WithRounds>[] {
  return [
    { title, cell: ({ name }) => <Clipped text={name} /> },
    { title: "Last round", cell: ({ rounds }) => <When us={rounds?.latest?.round_time_us ?? 0} /> },
    {
      title: "Took",
      kind: "figures",
      cell: ({ rounds }) => {
        const us = rounds?.latest?.duration_us;
        return us !== undefined && (us < 1e5 ? `${number(us / 1000, 2)}ms` : duration(us));
      },
    },
    LAST_PLACED,
    {
      title: "What it placed then",
      kind: "wide",
      cell: ({ rounds }) => {
        const round = rounds?.latest_placing;
        if (!round) return <span class="muted">Nothing since the server started</span>;
        const preempted =
          round.preempted > 0 ? `; preempted ${plural(round.preempted, "job")}` : "";
        const held = resources(round.placed_resources);
        return <Clipped text={`${plural(round.placed, "job")}: ${held}${preempted}`} />;
      },
    },
  ];
}

const QUEUE_COLUMNS: Column<ReportOfQueue>[] = [
  { title: "Queue", cell: ({ name }) => <QueueLink name={name} /> },
  {
    title: "Share of each pool",
    cell: ({ shares }) => (
      <ul class="shares compact">
        {shares
          .filter((share) => !share.user && share.share + share.fair_share > 0)
          .map((share) => (
            <li>
              <Clipped text={share.pool} muted />
              <Share of={share} />
            </li>
          ))}
      </ul>
    ),
  },
  LAST_PLACED,
  { title: "Queued", cell: ({ queued }) => number(queued), kind: "figures" },
  { title: "First", cell: (queue) => <JobLink name={queue.first_short_id} /> },
  {
    title: "Why it waits",
    kind: "wide prose",
    cell: ({ first_reason, queued }) =>
      capital(first_reason) ||
      (queued > 0 && (
        <span class="muted">Held by dependencies, an array’s cap or a retry’s delay</span>
      )),
  },
];

const RESERVATION_COLUMNS: Column<ReservationStatus>[] = [
  { title: "Job", cell: ({ short_id }) => <JobLink name={short_id} /> },
  { title: "Queue", cell: ({ queue }) => <QueueLink name={queue} /> },
  { title: "Starts", cell: ({ start_time_us: us }) => (us ? <When us={us} /> : "When runs end") },
  {
    title: "Nodes kept for it",
    kind: "wide",
    cell: ({ nodes }) => (
      <div class="row">
        {nodes.slice(0, 6).map((name) => (
          <NodeLink name={name} />
        ))}
        {nodes.length > 6 && `and ${number(nodes.length - 6)} more`}
      </div>
    ),
  },
];

function Parts({ report }: { report: Report }): VNode {
  const reservations = report.pools.flatMap((pool) => pool.reservations);
  return (
    <>
      <Card title="Queues">
        <PagedTable
          label="Queues"
          columns={QUEUE_COLUMNS}
          rows={report.queues}
          keyOf={(q) => q.name}
        />
      </Card>
      {reservations.length > 0 && (
        <Card title="Backfill reservations">
          <Table label="Backfill reservations" columns={RESERVATION_COLUMNS} rows={reservations} />
        </Card>
      )}
      <Card title="Pools">
        <Table label="Pools" columns={roundColumns("Pool")} rows={report.pools} />
      </Card>
      <Card title="Executors">
        {report.executors.length === 0 ? (
          <NoNodes />
        ) : (
          <Table label="Executors" columns={roundColumns("Executor")} rows={report.executors} />
        )}
      </Card>
    </>
  );
}

export function Scheduling(): VNode {
  const report = useQuery("GetReport", {}, { everyMs: 3000 });
  return (
    <Page title="Scheduling" about="What the latest rounds did, and what holds back each queue.">
      <Loaded query={report}>{(data) => <Parts report={data} />}</Loaded>
    </Page>
  );
}
