import type { VNode } from "preact";

import type { GroupJobsResponse, JobGroup } from "../../api/types";
import { capital, number, total } from "../../lib/format";
import { useView } from "../../lib/location";
import { type Column, type Order, Pager, Table } from "../../parts/table";
import { When } from "../../parts/values";
import { Progress, STATES } from "./state";

/** For each field that jobs can be grouped by: its label, and the URL parameter that filters it. */
export const GROUPINGS = {
  queue: ["queue", "queue"],
  job_set: ["job set", "set"],
  state: ["state", "state"],
  user: ["user", "user"],
  node: ["node", "node"],
  name: ["name", "name"],
} as const;

interface Props {
  field: keyof typeof GROUPINGS;
  found: GroupJobsResponse;
  order: Order;
  stale: boolean;
}

export function Groups({ field, found, order, stale }: Props): VNode {
  const { linkWith } = useView();
  const [noun, param] = GROUPINGS[field];
  const link = ({ name }: JobGroup, text: string, state?: string): VNode =>
    name ? (
      <a
        class="clip"
        href={linkWith({ group: "", sort: "", ...(state && { state }), [param]: name })}
      >
        {text}
      </a>
    ) : (
      <span class="muted">{text}</span>
    );
  const columns: Column<JobGroup>[] = [
    {
      title: capital(noun),
      cell: (group) => link(group, group.name || `No ${noun}`),
      sort: "name",
      ascends: true,
    },
    { title: "Jobs", cell: ({ counts }) => number(total(counts)), sort: "size", kind: "figures" },
    { title: "States", cell: ({ counts }) => counts && <Progress counts={counts} />, kind: "wide" },
    ...STATES.filter((state) => found.counts?.[state]).map((state) => ({
      title: capital(state),
      cell: (group: JobGroup) =>
        group.counts?.[state] ? link(group, number(group.counts[state]), state) : "",
      kind: "figures",
    })),
    {
      title: "Last submitted",
      cell: (group) => <When us={group.latest_submit_time_us} />,
      sort: "latest",
      kind: "figures",
    },
  ];
  return (
    <>
      <Table
        label="Groups"
        columns={columns}
        rows={found.groups}
        keyOf={(group) => group.name}
        order={order}
        stale={stale}
      />
      <Pager total={found.total_groups} />
    </>
  );
}
