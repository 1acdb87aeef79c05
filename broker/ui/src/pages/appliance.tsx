// The way from the clients to the nodes, as the nodes and their agents see it.
import { count, duration, plural } from "../core/format";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import { Card, Heading, Meter } from "../parts/layout";
import { Picture, type Wire } from "../parts/picture";
import { Loaded } from "../parts/states";
import { Name, NodeLink, State } from "../parts/text";
import { Order } from "./node-orders";

/** Agents report, and balancers ask, about twice a second. */
const SILENCE_MS = 4000;

interface Path {
  vip: string;
  balancer: string;
}

interface Member {
  name: string;
  running: boolean;
  being_drained?: boolean;
  out_of_service?: string | null;
  connections?: number;
  paths?: (Path & { connections: number })[];
  agent?: {
    state: string;
    reason: string;
    weight: number;
    age_ms: number;
    checkers: { address: string; silent_ms: number }[];
  } | null;
}

interface Site {
  nodes: Member[];
  /** How this very request came. */
  via: Partial<Path> & { node: string };
}

interface Balancer {
  address: string;
  connections: number;
  isActive: boolean;
  /** Since it last asked any agent; absent if none has heard of it. */
  silentMs?: number;
}

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);
const distinct = (texts: (string | undefined)[]) =>
  [...new Set(texts)].filter((text) => text !== undefined).sort();
const freshAgent = ({ agent }: Member) => (agent && agent.age_ms < SILENCE_MS ? agent : undefined);
const isSilent = ({ silentMs = 0 }: Balancer) => silentMs > SILENCE_MS;

function findBalancers({ nodes, via }: Site): Balancer[] {
  const paths = nodes.flatMap((node) => node.paths ?? []);
  const checks = nodes.flatMap((node) => freshAgent(node)?.checkers ?? []);
  const addresses = [
    via.balancer,
    ...paths.map((each) => each.balancer),
    ...checks.map((each) => each.address),
  ];
  return distinct(addresses).map((address) => {
    const connections = sum(
      paths.filter((each) => each.balancer === address).map((each) => each.connections),
    );
    const silences = checks
      .filter((each) => each.address === address)
      .map((each) => each.silent_ms);
    return {
      address,
      connections,
      isActive: connections > 0 || via.balancer === address,
      silentMs: silences.length ? Math.min(...silences) : undefined,
    };
  });
}

function findWires({ nodes }: Site, balancers: Balancer[]): Wire[] {
  if (balancers.length === 0)
    return nodes.map((node) => ({
      from: "entry",
      to: node.name,
      look: node.connections ? "live" : "faint",
    }));
  return balancers.flatMap((balancer): Wire[] => {
    const { address, isActive } = balancer;
    const carries = (node: Member) => node.paths?.some((each) => each.balancer === address);
    const isOffered = (node: Member) => isActive && freshAgent(node)?.state === "up";
    return [
      { from: "entry", to: address, look: isActive && !isSilent(balancer) ? "live" : "faint" },
      ...nodes.map(
        (node): Wire => ({
          from: address,
          to: node.name,
          look: carries(node) ? "live" : isOffered(node) ? undefined : "faint",
        }),
      ),
    ];
  });
}

function BalancerBox({ of: balancer, hasActive }: { of: Balancer; hasActive: boolean }) {
  const { address, connections, isActive, silentMs } = balancer;
  const [look, role] = isSilent(balancer)
    ? ["bad", `Silent for ${duration(silentMs)}`]
    : isActive
      ? ["live", `Carries ${plural(connections, "connection")}`]
      : ["", hasActive ? "Standing by" : "Checks the nodes"];
  return (
    <section class={`box ${look}`} data-box={address} aria-label={`Balancer ${address}`}>
      <small>Balancer</small>
      <strong>{address}</strong>
      <span>{role}</span>
    </section>
  );
}

function MemberBox({ of: node, servesThis }: { of: Member; servesThis: boolean }) {
  const administers = useRole("administrator");
  const agent = freshAgent(node);
  const ownState = node.being_drained ? "drained" : node.out_of_service ? "out of service" : "up";
  const state = !node.running
    ? "unreachable"
    : ownState === "up"
      ? (agent?.state ?? ownState)
      : ownState;
  const absence = node.agent
    ? `Its agent has been silent for ${duration(node.agent.age_ms)}`
    : "No agent reports on it";
  const look =
    state === "up" ? (node.agent && !agent ? "warn" : "") : node.running ? "warn" : "bad";
  return (
    <section class={`box member ${look}`} data-box={node.name} aria-label={node.name}>
      <header>
        <NodeLink name={node.name} />
        <State of={state} />
      </header>
      {node.running ? (
        <>
          <span>
            <strong>{count(node.connections)}</strong>{" "}
            {node.connections === 1 ? "connection" : "connections"}
            {servesThis && <span class="muted">, and this page</span>}
          </span>
          {agent && (
            <Meter share={agent.weight / 100} tone="good">
              Weight <strong>{agent.weight}%</strong>
            </Meter>
          )}
          <small>
            <Name
              of={agent ? `Its agent says: ${agent.reason}` : (node.out_of_service ?? absence)}
            />
          </small>
          {administers && (
            <Order node={node.name} order={node.being_drained ? "revive" : "drain"} />
          )}
        </>
      ) : (
        <small>It is down, or cut off from the node that serves this page.</small>
      )}
    </section>
  );
}

function SitePicture({ site }: { site: Site }) {
  const { nodes, via } = site;
  const balancers = findBalancers(site);
  const paths = nodes.flatMap((node) => node.paths ?? []);
  const vips = distinct([via.vip, ...paths.map(({ vip }) => vip)]);
  const total = sum(nodes.map((node) => node.connections ?? 0));
  const direct = total - sum(paths.map((each) => each.connections));
  return (
    <>
      <Picture kind="appliance" wires={findWires(site, balancers)}>
        <div class="tier">
          <div class="box live" data-box="entry">
            <small>{vips.length ? "Virtual address" : "Clients"}</small>
            <strong>{vips.join(", ") || plural(total, "connection")}</strong>
            {vips.length > 0 && <span>{plural(total - direct, "connection")}</span>}
          </div>
        </div>
        {balancers.length > 0 && (
          <div class="tier">
            {balancers.map((each) => (
              <BalancerBox key={each.address} of={each} hasActive={vips.length > 0} />
            ))}
          </div>
        )}
        <div class="tier">
          {[...nodes]
            .sort((a, b) => a.name.localeCompare(b.name))
            .map((node) => (
              <MemberBox key={node.name} of={node} servesThis={node.name === via.node} />
            ))}
        </div>
      </Picture>
      {balancers.length === 0 && (
        <p class="muted">No balancer has shown itself: clients connect straight to a node.</p>
      )}
      {balancers.length > 0 && direct > 0 && (
        <p class="muted">
          Not drawn: {plural(direct, "connection")} that came straight to a node, or through LVS.
        </p>
      )}
    </>
  );
}

export function Appliance() {
  const site = useResource<Site>("appliance", { everyMs: 1500 });
  return (
    <>
      <Heading title="Appliance" />
      <Card title="The way of the clients">
        <Loaded from={site}>{(data) => <SitePicture site={data} />}</Loaded>
      </Card>
    </>
  );
}
