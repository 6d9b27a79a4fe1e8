import type { VNode } from "preact";

import { call } from "../api/client";
import type { Application } from "../api/types";
import { useQuery } from "../api/use_query";
import { capital, number, resources } from "../lib/format";
import { href } from "../lib/location";
import { Action, Dialog, Field } from "../parts/dialog";
import { Card, Empty, Loaded, Page } from "../parts/layout";
import { Gauge } from "../parts/meters";
import { type Column, PagedTable } from "../parts/table";
import { Badge, Clipped, OutsideLink, QueueLink, type Tone, When } from "../parts/values";

const TONES: Partial<Record<string, Tone>> = {
  RUNNING: "busy",
  SUCCEEDED: "good",
  FINISHED: "plain",
  FAILED: "bad",
  KILLED: "plain",
};

function badgeOf({ state, final_status }: Application): VNode {
  const word = state === "FINISHED" && final_status !== "UNDEFINED" ? final_status : state;
  return <Badge tone={TONES[word] ?? "waiting"}>{capital(word.toLowerCase())}</Badge>;
}

function KillDialog({ id }: { id: string }): VNode {
  return (
    <Dialog
      title={`Kill ${id}?`}
      confirm="Kill"
      dangerous
      act={async (entries) => {
        await call("KillApplication", { id, reason: entries("reason") });
        return `Killed ${id}.`;
      }}
    >
      <p>Its master and all of its containers are stopped.</p>
      <Field label="Reason (optional)" name="reason" />
    </Dialog>
  );
}

const COLUMNS: Column<Application>[] = [
  {
    title: "Application",
    cell: ({ id, name, type }) => (
      <>
        <a class="clip" href={href("jobs", { set: id })}>
          {name || id}
        </a>
        <div class="muted small">
          {id} · <Clipped text={type} />
        </div>
      </>
    ),
  },
  { title: "State", cell: badgeOf },
  { title: "Progress", cell: ({ progress }) => <Gauge fraction={progress} /> },
  { title: "Queue", cell: ({ queue }) => <QueueLink name={queue} /> },
  { title: "User", cell: ({ user }) => <Clipped text={user} /> },
  { title: "Containers", cell: ({ containers }) => number(containers), kind: "figures" },
  {
    title: "Holds, or why not",
    cell: (row) => <Clipped text={row.reason || resources(row.allocated)} muted />,
    kind: "wide",
  },
  { title: "Submitted", cell: (row) => <When us={row.submit_time_us} />, kind: "figures" },
  {
    title: "Actions",
    cell: ({ id, url, may_kill, end_time_us }) => (
      <div class="row unbroken">
        {url && <OutsideLink url={url} />}
        {may_kill && !end_time_us && (
          <Action label="Kill" subject={id} dialog={() => <KillDialog id={id} />} />
        )}
      </div>
    ),
  },
];

export function Applications(): VNode {
  const query = useQuery("ListApplications", {});
  const { total = 0, applications: rows = [] } = query.data ?? {};
  const rest = total > rows.length ? ` These are ${number(rows.length)} of ${number(total)}.` : "";
  return (
    <Page title="Applications" about={`YARN applications. Their containers are jobs.${rest}`}>
      <Card>
        <Loaded query={query}>
          {({ served }) =>
            rows.length > 0 ? (
              <PagedTable label="Applications" columns={COLUMNS} rows={rows} keyOf={(a) => a.id} />
            ) : served ? (
              <Empty title="No application has been submitted">
                Point Hadoop at the addresses that <code>berth status</code> shows, and submit one
                with <code>yarn jar</code> or <code>spark-submit</code>.
              </Empty>
            ) : (
              <Empty title="This server does not stand in for YARN">
                Start it with <code>berth serve --yarn</code> to run MapReduce and Spark.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
