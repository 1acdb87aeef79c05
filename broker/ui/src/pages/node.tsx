import { path, withQuery } from "../core/api";
import { bytes, count, duration } from "../core/format";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import type { Cluster, Node, Table } from "../core/types";
import { Chart } from "../parts/chart";
import { Ask } from "../parts/dialog";
import { type Period, PeriodChoice, REACH, usePeriod } from "../parts/history";
import { Card, Heading, Tabs } from "../parts/layout";
import { Empty, Loaded } from "../parts/states";
import { Badges, Code, Entries, Facts } from "../parts/text";
import { closeAllOnNode } from "./connections";
import { HostCommands } from "./host-commands";
import { Checks } from "./node-checks";
import { Log } from "./node-log";
import { forget, Order, setLimits } from "./node-orders";
import { NodeState } from "./nodes";

type Listeners = Cluster["listeners"][string];

function Orders({ node, listeners }: { node: Node; listeners?: Listeners }) {
  const { name, being_drained } = node;
  if (!node.running) return <Ask label="Forget" look="risky" question={() => forget(name)} />;
  const isListening = listeners?.some(({ protocol }) => protocol.startsWith("amqp"));
  return (
    <>
      <Ask label="Alarm limits" question={() => setLimits(node)} />
      <Ask label="Close connections" question={() => closeAllOnNode(name)} />
      {listeners && !being_drained && (
        <Order node={name} order={isListening ? "suspend-listeners" : "resume-listeners"} />
      )}
      <Order node={name} order={being_drained ? "revive" : "drain"} />
    </>
  );
}

function Resources({ node, period }: { node: Node; period: Period }) {
  const sizes = { periodS: period.ageS, format: bytes, isInBytes: true };
  const descriptors = [
    {
      label: `Used, of ${count(node.fd_total)}`,
      details: node.fd_used_details,
      present: node.fd_used,
    },
    { label: "Connections", details: node.sockets_used_details, present: node.sockets_used },
  ];
  return (
    <>
      <Card title="Memory" actions={<PeriodChoice period={period} />}>
        <Chart
          {...sizes}
          lines={[
            {
              label: `Used, of ${bytes(node.mem_limit)}`,
              details: node.mem_used_details,
              present: node.mem_used,
            },
          ]}
        />
      </Card>
      <Card title="Disk">
        <Chart
          {...sizes}
          lines={[
            {
              label: `Free, with the alarm at ${bytes(node.disk_free_limit)}`,
              details: node.disk_free_details,
              present: node.disk_free,
            },
          ]}
        />
      </Card>
      <Card title="File descriptors">
        <Chart periodS={period.ageS} format={count} lines={descriptors} />
      </Card>
    </>
  );
}

function Setup({ node, listeners }: { node: Node; listeners?: Listeners }) {
  const files = (paths: string[] = []) => paths.length > 0 && <Code of={paths.join("\n")} />;
  const { memory } = node;
  return (
    <Card title="Details">
      <Facts
        of={{
          "Up for": duration(node.uptime),
          Memory:
            memory &&
            `${bytes(memory.binary)} of messages, ${bytes(memory.mgmt_db)} of statistics, ${bytes(memory.other_system)} else`,
          Ports: listeners && (
            <Badges
              of={listeners.map((each) => `${each.protocol} ${each.interface}:${each.port}`)}
            />
          ),
          Type: node.type,
          Processors: node.processors,
          "Process id": node.os_pid,
          Data: files([node.db_dir ?? ""]),
          Settings: files(node.config_files),
          Log: files(node.log_files),
          Plugins: node.enabled_plugins?.join(", ").replaceAll("rabbitmq_", ""),
        }}
      />
    </Card>
  );
}

function Environment({ node }: { node: string }) {
  const settings = useResource<Table>(withQuery("node/environment", { node }), { everyMs: 60_000 });
  return (
    <Card title="Settings that it was given">
      <Loaded from={settings}>
        {(all) => <Entries of={all} none="None: all have their defaults." />}
      </Loaded>
    </Card>
  );
}

export function NodePage({ name }: { name: string }) {
  const administers = useRole("administrator");
  const period = usePeriod(REACH.node);
  const resource = useResource<Node>(
    withQuery(path`nodes/${name}`, { memory: true, ...period.query }),
  );
  const listeners = useResource<Cluster>("cluster").data?.listeners[name];
  return (
    <Loaded from={resource} noun="node">
      {(node) => (
        <>
          <Heading title={name} parent="Nodes" about={<NodeState of={node} />}>
            {administers && <Orders node={node} listeners={listeners} />}
          </Heading>
          <Tabs
            of={{
              Summary:
                node.uptime === undefined ? (
                  <Empty title="The node does not answer">
                    Start it on its host, or repair the network, and it rejoins by itself.
                  </Empty>
                ) : (
                  <>
                    <div class="columns">
                      <Resources node={node} period={period} />
                      <Setup node={node} listeners={listeners} />
                    </div>
                    {administers && <Environment node={name} />}
                  </>
                ),
              Checks: node.running && <Checks node={name} />,
              Log: administers && node.running && <Log of={node} />,
              "On its host": administers && <HostCommands node={name} type={node.type} />,
            }}
          />
        </>
      )}
    </Loaded>
  );
}
