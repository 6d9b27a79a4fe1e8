import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

import type { ExecutorStatus, NodeLoad } from "../../api/types";
import { useQuery } from "../../api/use_query";
import { capital, number, plural } from "../../lib/format";
import { choiceOf, useView } from "../../lib/location";
import { Choice, Filter, Tabs } from "../../parts/controls";
import { CordonActions, CordonNote } from "../../parts/cordon";
import { Card, Empty, Loaded, Page } from "../../parts/layout";
import { Gauge, ResourceMeters } from "../../parts/meters";
import { type Column, PagedTable, useOrder } from "../../parts/table";
import { Clipped, NodeLink } from "../../parts/values";
import { MapLegend, NodeMap, pitchFor } from "./map";
import { loadOf, type Measure, MEASURES, NodeBadge, NoNodes } from "./state";

const SHOWN = { all: "All nodes", idle: "Idle", cordoned: "Cordoned", away: "Away" };
const BY_NAME = new Intl.Collator("en", { numeric: true });

function gauge(measure: Measure): Column<NodeLoad> {
  return {
    title: MEASURES[measure],
    sort: measure,
    cell: (node) =>
      (measure !== "gpu" || node.gpus.length > 0) && (
        <Gauge fraction={loadOf(node, measure)} kind={measure} />
      ),
  };
}

const COLUMNS: Column<NodeLoad>[] = [
  { title: "Node", cell: ({ name }) => <NodeLink name={name} />, sort: "name", ascends: true },
  { title: "State", cell: (node) => <NodeBadge state={node.state} cordoned={node.cordoned} /> },
  { title: "Pool", cell: ({ pool }) => <Clipped text={pool} /> },
  { title: "Runs", cell: ({ runs }) => number(runs), sort: "runs", kind: "figures" },
  gauge("cpu"),
  gauge("memory"),
  gauge("gpu"),
];

/** `nodes` must be sorted by name. */
function NodeTable({ nodes }: { nodes: NodeLoad[] }): VNode {
  const { params } = useView();
  const order = useOrder("name");
  const search = params.q?.trim().toLowerCase() ?? "";
  const shown = choiceOf(params.show, SHOWN);
  const rows = nodes.filter(({ name, pool, state, runs, cordoned }) => {
    const away = state !== "ready";
    const isShown = { all: true, idle: runs === 0 && !away, cordoned, away }[shown];
    return isShown && `${name} ${pool}`.toLowerCase().includes(search);
  });
  const figure = (node: NodeLoad): number =>
    order.by === "runs" ? node.runs : loadOf(node, choiceOf(order.by, MEASURES));
  if (order.by !== "name") rows.sort((a, b) => figure(a) - figure(b));
  if (!order.ascending) rows.reverse();
  return (
    <Card
      title="Every node"
      aside={
        <>
          <Filter param="q" label="Name or pool" main />
          <Choice param="show" label="Show" choices={SHOWN} />
        </>
      }
    >
      {rows.length === 0 ? (
        <Empty title="No node matches">Change the filters above.</Empty>
      ) : (
        <PagedTable
          label="Nodes"
          columns={COLUMNS}
          rows={rows}
          keyOf={(n) => n.name}
          order={order}
        />
      )}
    </Card>
  );
}

function Executor({ of, nodes }: { of: ExecutorStatus; nodes: NodeLoad[] }): VNode {
  const measure = choiceOf(useView().params.colour, MEASURES);
  const own = useMemo(() => nodes.filter(({ name }) => name.startsWith(`${of.name}/`)), [nodes]);
  return (
    <Card
      title={`Executor ${of.name}`}
      aside={
        <>
          <span class="muted">
            {number(of.ready_nodes)} of {plural(of.known_nodes, "node")} ready ·{" "}
            {plural(of.runs, "run")} · pool {of.pools.join(", ")}
          </span>
          <CordonActions kind="executor" name={of.name} cordon={of.cordon} />
        </>
      }
    >
      <CordonNote cordon={of.cordon} />
      {of.unreachable && <p class="note bad">{capital(of.unreachable)}</p>}
      <div class="executor">
        <NodeMap nodes={own} pitch={pitchFor(nodes.length)} measure={measure} />
        <div class="stack">
          <ResourceMeters used={of.allocated} of={of.capacity} />
        </div>
      </div>
    </Card>
  );
}

export function Nodes(): VNode {
  const executors = useQuery("ListExecutors", {});
  const map = useQuery("GetNodeMap", {}, { everyMs: 3000 });
  const nodes = useMemo(
    () => map.data?.nodes.toSorted((a, b) => BY_NAME.compare(a.name, b.name)) ?? [],
    [map.data],
  );
  return (
    <Page
      title="Nodes"
      actions={
        <>
          <MapLegend />
          <Tabs param="colour" label="Colour by" choices={MEASURES} />
        </>
      }
    >
      <Loaded query={executors}>
        {(list) =>
          list.executors.length === 0 ? (
            <Card>
              <NoNodes />
            </Card>
          ) : (
            list.executors.map((one) => <Executor key={one.name} of={one} nodes={nodes} />)
          )
        }
      </Loaded>
      <Loaded query={map}>{() => nodes.length > 0 && <NodeTable nodes={nodes} />}</Loaded>
    </Page>
  );
}
