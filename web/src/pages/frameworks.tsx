import type { VNode } from "preact";

import type { Framework } from "../api/types";
import { useQuery } from "../api/use_query";
import { number, resources } from "../lib/format";
import { href } from "../lib/location";
import { Card, Empty, Loaded, Page } from "../parts/layout";
import { type Column, PagedTable } from "../parts/table";
import { Badge, Clipped, OutsideLink, QueueLink, When } from "../parts/values";

function badgeOf({ connected, remove_time_us }: Framework): VNode {
  if (remove_time_us) return <Badge tone="plain">Removed</Badge>;
  return connected ? <Badge tone="good">Connected</Badge> : <Badge tone="waiting">Away</Badge>;
}

const COLUMNS: Column<Framework>[] = [
  {
    title: "Framework",
    cell: ({ id, name }) => (
      <a class="clip" href={href("jobs", { set: id })} title={id}>
        {name || id}
      </a>
    ),
  },
  { title: "State", cell: badgeOf },
  { title: "User", cell: ({ owner }) => <Clipped text={owner} /> },
  {
    title: "Queues",
    cell: ({ queues }) => (
      <div class="row">
        {queues.map((name) => (
          <QueueLink name={name} />
        ))}
      </div>
    ),
  },
  { title: "Tasks", cell: ({ tasks }) => number(tasks), kind: "figures" },
  { title: "Open offers", cell: ({ offers }) => number(offers), kind: "figures" },
  {
    title: "Holds",
    cell: (row) => <Clipped text={resources(row.allocated)} muted />,
    kind: "wide",
  },
  { title: "Subscribed", cell: (row) => <When us={row.subscribe_time_us} />, kind: "figures" },
  { title: "Link", cell: ({ url }) => <OutsideLink url={url} /> },
];

export function Frameworks(): VNode {
  const query = useQuery("ListFrameworks", {});
  return (
    <Page
      title="Frameworks"
      about="Mesos schedulers that take offers from berth. Their tasks are jobs."
    >
      <Card>
        <Loaded query={query}>
          {({ served, frameworks }) =>
            frameworks.length > 0 ? (
              <PagedTable
                label="Frameworks"
                columns={COLUMNS}
                rows={frameworks}
                keyOf={(f) => f.id}
              />
            ) : served ? (
              <Empty title="No framework has subscribed">
                Give one the Mesos address that <code>berth serve</code> printed as its master.
              </Empty>
            ) : (
              <Empty title="This server does not stand in for Mesos">
                Start it with <code>berth serve --mesos</code> to let frameworks subscribe.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
