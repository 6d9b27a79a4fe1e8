import type { VNode } from "preact";

import { useRights } from "../../api/session";
import type { QueueStatus } from "../../api/types";
import { useQuery } from "../../api/use_query";
import { number, resources } from "../../lib/format";
import { href, useView } from "../../lib/location";
import { Filter } from "../../parts/controls";
import { Action } from "../../parts/dialog";
import { Card, Empty, Loaded, Page } from "../../parts/layout";
import { Gauge } from "../../parts/meters";
import { type Column, PagedTable } from "../../parts/table";
import { Clipped, QueueLink } from "../../parts/values";
import { CreateQueueDialog } from "./dialogs";
import { QueueBadge } from "./queue";

function nameOf({ queue }: QueueStatus): string {
  return queue?.name ?? "";
}

function count(title: string, state: string, field: "runs" | "queued"): Column<QueueStatus> {
  return {
    title,
    kind: "figures",
    cell: (row) =>
      row[field] > 0 ? (
        <a href={href("jobs", { queue: nameOf(row), state })}>{number(row[field])}</a>
      ) : (
        <span class="muted">0</span>
      ),
  };
}

const COLUMNS: Column<QueueStatus>[] = [
  {
    title: "Queue",
    cell: (row) => (
      <div style={{ paddingLeft: 16 * (nameOf(row).split("/").length - 1) }}>
        <QueueLink name={nameOf(row)} />
      </div>
    ),
  },
  { title: "State", cell: (row) => <QueueBadge of={row} /> },
  { title: "Weight", cell: ({ queue }) => number(queue?.weight ?? 1, 3), kind: "figures" },
  count("Running", "active", "runs"),
  count("Queued", "queued", "queued"),
  { title: "Dominant share", cell: (row) => <Gauge fraction={row.dominant_share} /> },
  {
    title: "Holds",
    cell: (row) => <Clipped text={resources(row.allocated)} muted />,
    kind: "wide",
  },
];

export function Queues(): VNode {
  const query = useQuery("ListQueues", {});
  const search = useView().params.q?.trim().toLowerCase() ?? "";
  const mayCreate = useRights("create_queue");
  return (
    <Page
      title="Queues"
      about="Queues share the cluster by weight. The figures leave out subqueues."
      actions={
        <>
          <Filter param="q" label="Name" main />
          {mayCreate && <Action label="New queue" dialog={() => <CreateQueueDialog />} />}
        </>
      }
    >
      <Card>
        <Loaded query={query}>
          {({ queues }) => {
            const rows = queues.filter((row) => nameOf(row).toLowerCase().includes(search));
            return rows.length === 0 ? (
              <Empty title="No such queue">
                Make one with <code>berth queue create NAME</code>.
              </Empty>
            ) : (
              <PagedTable label="Queues" columns={COLUMNS} rows={rows} keyOf={nameOf} />
            );
          }}
        </Loaded>
      </Card>
    </Page>
  );
}
