import { api, request } from "../core/api";
import { download } from "../core/download";
import { bytes, count, duration } from "../core/format";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import type { Cluster, Node, Overview } from "../core/types";
import { Ask, type Question } from "../parts/dialog";
import { Choice, Text } from "../parts/fields";
import { Card, Heading, Meter } from "../parts/layout";
import { Loaded } from "../parts/states";
import { type Columns, DataTable } from "../parts/table";
import { Badge, Badges, Facts, Name, NodeLink, State } from "../parts/text";
import { Reseeding } from "./host-commands";
import { grow, shrink } from "./resizing";

export function NodeState({ of: node }: { of: Node }) {
  return (
    <span class="badges">
      <State of={!node.running ? "down" : node.being_drained ? "drained" : "running"} />
      {node.store_failed && <Badge tone="bad">store failed</Badge>}
      {node.mem_alarm && <Badge tone="bad">memory alarm</Badge>}
      {node.disk_free_alarm && <Badge tone="bad">disk alarm</Badge>}
      {node.partitions.length > 0 && <Badge tone="bad">partitioned</Badge>}
    </span>
  );
}

function Usage({ used, limit, format }: { used?: number; limit?: number; format: typeof count }) {
  if (used === undefined || limit === undefined) return <>–</>;
  return (
    <Meter share={used / limit}>
      {format(used)} <span class="muted">of {format(limit)}</span>
    </Meter>
  );
}

function Disk({ of: { disk_free, disk_free_limit = 0 } }: { of: Node }) {
  if (disk_free === undefined) return <>–</>;
  return (
    <Meter share={disk_free_limit / disk_free}>
      {bytes(disk_free)} <span class="muted">free, alarm at {bytes(disk_free_limit)}</span>
    </Meter>
  );
}

const COLUMNS: Columns<Node> = [
  { title: "Node", cell: ({ name }) => <NodeLink name={name} /> },
  { title: "State", cell: (node) => <NodeState of={node} /> },
  {
    title: "Memory",
    cell: (node) => <Usage used={node.mem_used} limit={node.mem_limit} format={bytes} />,
  },
  { title: "Disk", cell: (node) => <Disk of={node} /> },
  {
    title: "Descriptors",
    cell: (node) => <Usage used={node.fd_used} limit={node.fd_total} format={count} />,
  },
  { title: "Up for", isNumber: true, isMinor: true, cell: ({ uptime }) => duration(uptime) },
];

export function NodeTable({ nodes }: { nodes: Node[] }) {
  return <DataTable columns={COLUMNS} rows={nodes} identify={({ name }) => name} />;
}

const rename = (current: string): Question => ({
  title: "Rename the cluster",
  body: (
    <Text
      name="name"
      label="Name"
      initial={current}
      required
      hint="Clients, dashboards and federation see it."
    />
  ),
  submit: "Rename",
  async run(values) {
    await api.put("cluster-name", { name: values.text("name") });
    return "The cluster is renamed.";
  },
});

const rebalance = (): Question => ({
  title: "Spread the queues' leaders evenly?",
  body: (
    <>
      <Choice name="type" label="Queues" options={["all", "classic", "quorum"]} />
      <Text name="vhosts" label="Vhost pattern" initial=".*" required />
      <Text name="queues" label="Queue pattern" initial=".*" required />
    </>
  ),
  submit: "Rebalance",
  async run({ text }) {
    await api.post("rebalance/queues", {
      type: text("type"),
      vhost_pattern: text("vhosts"),
      queue_pattern: text("queues"),
    });
    return "The leaders are moving.";
  },
});

const REPORTED =
  "overview cluster nodes node/environment connections channels consumers queues exchanges bindings permissions policies";

const report = (): Question => ({
  title: "Download a report?",
  body: (
    <p>
      It has the status and settings, and lists everything but users and parameters. It holds no
      password.
    </p>
  ),
  submit: "Download",
  async run(_, signal) {
    const parts = [];
    for (const name of REPORTED.split(" "))
      parts.push(`"${name}": ${await request("GET", name, { signal })}`);
    download("report", `{${parts.join(",\n")}}\n`);
    return "The report is downloaded.";
  },
});

function Etcd({ of }: { of: NonNullable<Cluster["etcd"]> }) {
  return (
    <ul>
      {Object.entries(of)
        .sort()
        .map(([node, { state, reason = "" }]) => (
          <li key={node}>
            <State of={state} /> <span class="muted">for {node}</span> <Name of={reason} />
          </li>
        ))}
    </ul>
  );
}

export function Nodes() {
  const administers = useRole("administrator");
  const nodes = useResource<Node[]>("nodes");
  const cluster = useResource<Cluster>("cluster");
  const { data: software } = useResource<Overview>(
    "overview?columns=product_version,rabbitmq_version",
  );
  const { data: flags } = useResource<{ name: string }[]>("feature-flags?columns=name");
  return (
    <>
      <Heading title="Nodes">
        {administers && <Ask label="Report" question={report} />}
        {administers && (
          <Ask label="Rename cluster" question={() => rename(cluster.data?.cluster_name ?? "")} />
        )}
        {administers && cluster.data?.etcd && (
          <>
            <Ask label="Rebalance leaders" question={rebalance} />
            <Ask label="Add replicas" question={grow} />
            <Ask label="Remove replicas" look="risky" question={shrink} />
          </>
        )}
      </Heading>
      {cluster.data && <Reseeding of={cluster.data} />}
      <Card title="Members">
        <Loaded from={nodes}>{(all) => <NodeTable nodes={all} />}</Loaded>
      </Card>
      <Card title="Cluster">
        <Loaded from={cluster}>
          {({ cluster_name, etcd, partition_handling }) => (
            <Facts
              of={{
                Name: <Name of={cluster_name} />,
                Version:
                  software &&
                  `warren ${software.product_version}, which answers as RabbitMQ ${software.rabbitmq_version}`,
                etcd: etcd ? <Etcd of={etcd} /> : "None: this node stands alone",
                "Partition mode": partition_handling,
                "Feature flags": flags && <Badges of={flags.map(({ name }) => name)} />,
              }}
            />
          )}
        </Loaded>
      </Card>
    </>
  );
}
