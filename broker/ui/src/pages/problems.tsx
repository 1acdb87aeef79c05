// What is wrong now, in plain words, each with the way to its remedy.
import type { ComponentChildren } from "preact";
import { bytes, count } from "../core/format";
import { href } from "../core/location";
import { type Resource, useResource } from "../core/resource";
import { useRole } from "../core/session";
import type {
  Cluster,
  FederationLink,
  Node,
  Page,
  ShovelStatus,
  TroubledQueue,
} from "../core/types";
import { Failure, Loading } from "../parts/states";
import { Name, queuePlace } from "../parts/text";

/** More queues or links than this are summed up. */
const MOST_OF_A_KIND = 3;
const DESCRIPTORS_NEARLY_OUT = 0.9;
/** A node refuses connections once only these are left. */
const RESERVED_DESCRIPTORS = 32;
const CALMLY = { everyMs: 5000 };

interface Problem {
  tone: "bad" | "warn";
  headline: string;
  cause: string;
  remedy: string;
  to: string;
}

function* ofNode(node: Node): Generator<Problem> {
  const { name, partitions } = node;
  const itsPage = href(["nodes", name]);
  const appliance = { remedy: "See the appliance", to: href(["appliance"]) };
  if (!node.running)
    yield {
      tone: "bad",
      headline: `${name} is down or cut off.`,
      cause: "Start it, or forget it if it is gone for good.",
      remedy: "Open the node",
      to: itsPage,
    };
  if (node.store_failed)
    yield {
      tone: "bad",
      headline: `The disk of ${name} has failed a write.`,
      cause: "It refuses persistent messages until it is restarted. Its log has the cause.",
      remedy: "Open the node",
      to: href(["nodes", name], { tab: "log" }),
    };
  if (node.mem_alarm)
    yield {
      tone: "bad",
      headline: `Publishers are blocked: ${name} is short of memory.`,
      cause: `It uses ${bytes(node.mem_used)}, and its limit is ${bytes(node.mem_limit)}.`,
      remedy: "See its memory and limit",
      to: itsPage,
    };
  if (node.disk_free_alarm)
    yield {
      tone: "bad",
      headline: `Publishers are blocked: ${name} is short of disk.`,
      cause: `It has ${bytes(node.disk_free)} free, and wants ${bytes(node.disk_free_limit)}. Consume or purge a backlog, or add disk.`,
      remedy: "Find the largest queues",
      to: href(["queues"], { vhost: "", sort: "message_bytes", reverse: true }),
    };
  if (partitions.length > 0)
    yield {
      tone: "bad",
      headline: `The network is partitioned: ${name} cannot reach ${partitions.join(" or ")}.`,
      cause: "Repair the network, and they rejoin by themselves.",
      ...appliance,
    };
  if (
    (node.fd_used ?? 0) + RESERVED_DESCRIPTORS >
    (node.fd_total ?? Infinity) * DESCRIPTORS_NEARLY_OUT
  )
    yield {
      tone: "warn",
      headline: `${name} is running out of file descriptors.`,
      cause: `It uses ${count(node.fd_used)} of ${count(node.fd_total)}, and will refuse connections.`,
      remedy: "See the connections",
      to: href(["connections"], { vhost: "" }),
    };
  if (node.running && node.being_drained)
    yield {
      tone: "warn",
      headline: `${name} is drained.`,
      cause: "It takes no clients until it is revived.",
      ...appliance,
    };
}

function* ofCluster({ etcd = {} }: Cluster): Generator<Problem> {
  const parted = Object.entries(etcd).filter(([, { state }]) => state !== "up");
  if (parted.some(([, { state }]) => state === "contradicted"))
    yield {
      tone: "bad",
      headline: "etcd has been wiped or restored.",
      cause: "Messages flow, but declarations and failovers wait until it is reseeded.",
      remedy: "Reseed it",
      to: href(["nodes"]),
    };
  else if (parted.length > 0)
    yield {
      tone: "bad",
      headline: `etcd is out of reach of ${parted.map(([name]) => name).join(", ")}.`,
      cause: `Messages flow, but declarations and failovers wait: ${parted[0]?.[1].reason}`,
      remedy: "See the cluster",
      to: href(["nodes"]),
    };
}

export const TROUBLES = {
  down: {
    tone: "bad",
    what: "is down",
    cause: "Its leader is unreachable, and no replica has taken over.",
    remedy: "See its replicas",
  },
  minority: {
    tone: "bad",
    what: "has too few replicas to serve",
    cause: "Publishes to it wait until another is back.",
    remedy: "See its replicas",
  },
  short_of_replicas: {
    tone: "warn",
    what: "is short of replicas",
    cause: "One is down or behind.",
    remedy: "See its replicas",
  },
  growing: {
    tone: "warn",
    what: "is growing and has no consumer",
    cause: "Start a consumer, or move or purge its messages.",
    remedy: "Open the queue",
  },
} as const;

function* ofQueues({ items, total_count }: Page<TroubledQueue>): Generator<Problem> {
  for (const queue of items) {
    const { what, ...rest } = TROUBLES[queue.trouble];
    const where = queue.vhost === "/" ? "" : ` in ${queue.vhost}`;
    yield {
      ...rest,
      headline: `The queue ${queue.name}${where} ${what}.`,
      to: href(queuePlace(queue)),
    };
  }
  if (total_count > items.length)
    yield {
      tone: "warn",
      headline: `${count(total_count)} queues need attention in all.`,
      cause: "",
      remedy: "List them",
      to: href(["queues"], { vhost: "", tab: "needing-attention" }),
    };
}

function* ofLinks(
  page: string,
  failures: { vhost: string; what: string; cause?: string }[],
): Generator<Problem> {
  const remedy = "Check its settings";
  for (const { vhost, what, cause = "" } of failures.slice(0, MOST_OF_A_KIND))
    yield {
      tone: "bad",
      headline: `${what} is failing.`,
      cause,
      remedy,
      to: href([page], { vhost }),
    };
  if (failures.length > MOST_OF_A_KIND)
    yield {
      tone: "bad",
      headline: `${count(failures.length)} such links are failing in all.`,
      cause: "",
      remedy: "List them",
      to: href([page], { vhost: "" }),
    };
}

function Note({ tone, children }: { tone: string; children: ComponentChildren }) {
  return <li class={`note row ${tone}`}>{children}</li>;
}

export function Problems({ nodes }: { nodes: Resource<Node[]> }) {
  const monitors = useRole("monitoring");
  const ifMonitors = (target: string) => (monitors ? target : null);
  const cluster = useResource<Cluster>(ifMonitors("cluster"), CALMLY);
  const shovels = useResource<ShovelStatus[]>(
    ifMonitors("shovels?columns=vhost,name,reason"),
    CALMLY,
  );
  const links = useResource<FederationLink[]>(ifMonitors("federation-links/state/down"), CALMLY);
  // Of the troubles, "down" happens to sort first.
  const queues = useResource<Page<TroubledQueue>>(
    `troubled-queues?page=1&page_size=${MOST_OF_A_KIND}&sort=trouble&columns=vhost,name,trouble`,
    CALMLY,
  );

  const sources = monitors ? [nodes, cluster, shovels, links, queues] : [queues];
  const problems = [
    ...(nodes.data ?? []).flatMap((node) => [...ofNode(node)]),
    ...(cluster.data ? ofCluster(cluster.data) : []),
    ...(queues.data ? ofQueues(queues.data) : []),
    ...ofLinks(
      "shovels",
      (shovels.data ?? [])
        .filter(({ reason }) => reason)
        .map(({ vhost, name, reason }) => ({ vhost, what: `The shovel ${name}`, cause: reason })),
    ),
    ...ofLinks(
      "federation",
      (links.data ?? []).map((link) => ({
        vhost: link.vhost,
        what: `Federation of ${link.queue ?? link.exchange} from ${link.upstream}`,
        cause: link.error,
      })),
    ),
  ].sort((a, b) => a.tone.localeCompare(b.tone));

  const refusal = sources.find(({ error }) => error?.status)?.error;
  if (problems.length === 0 && refusal) return <Failure reason={refusal.message} />;
  if (problems.length === 0 && sources.some(({ data }) => !data)) return <Loading />;
  return (
    <ul class="problems" aria-label="Problems">
      {problems.map(({ tone, headline, cause, remedy, to }) => (
        <Note key={headline + to} tone={tone}>
          <span>
            <strong>
              <Name of={headline} />
            </strong>{" "}
            <Name of={cause} />
          </span>
          <a href={to}>{remedy} ›</a>
        </Note>
      ))}
      {problems.length === 0 && (
        <Note tone="good">
          <span>
            <strong>All is well.</strong>{" "}
            {monitors
              ? "No alarm, and no node, queue or link needs attention."
              : "None of your queues needs attention."}
          </span>
        </Note>
      )}
    </ul>
  );
}
