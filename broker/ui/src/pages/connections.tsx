import { api, path, request, unlessGone, withQuery } from "../core/api";
import { byteRate, bytes, count, duration, moment } from "../core/format";
import { go, href } from "../core/location";
import { useResource } from "../core/resource";
import { useRole, useSession } from "../core/session";
import type { Connection } from "../core/types";
import { Chart } from "../parts/chart";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Text } from "../parts/fields";
import { PeriodChoice, REACH, usePeriod } from "../parts/history";
import { Card, Heading } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Loaded } from "../parts/states";
import { Badges, Entries, Facts, Link, Name, NodeLink, State } from "../parts/text";
import { ChannelList } from "./channels";

type Closer = (target: string) => Promise<unknown>;

/** `work` is given the way to close what a path names, with the reason that was typed. */
const close = (
  title: string,
  name: string,
  work: (closer: Closer) => Promise<unknown>,
): Question => ({
  title,
  body: (
    <>
      <Subject name={name}>
        Unacknowledged messages return to their queues. Most clients connect again.
      </Subject>
      <Text
        name="reason"
        label="Reason"
        hint="The client is told this."
        initial="Closed from the console"
        required
      />
    </>
  ),
  submit: "Close",
  isDangerous: true,
  async run({ text }) {
    // A header is bytes, so its text must be UTF-8 already.
    const reason = String.fromCharCode(...new TextEncoder().encode(text("reason")));
    await work((target) => request("DELETE", target, { headers: { "X-Reason": reason } }));
    return "Closed.";
  },
});

export const closeAllOfUser = (user: string) =>
  close("Close all of this user's connections?", user, (closer) =>
    closer(path`connections/username/${user}`),
  );

async function closeEach(connections: Connection[], closer: Closer) {
  for (const { name } of connections) await closer(path`connections/${name}`).catch(unlessGone);
}

export const closeAllInVhost = (vhost: string) =>
  close("Close all connections to this vhost?", vhost, async (closer) =>
    closeEach(await api.get(path`vhosts/${vhost}/connections?columns=name`), closer),
  );

export const closeAllOnNode = (node: string) =>
  close("Close all connections to this node?", node, async (closer) => {
    const all = await api.get<Connection[]>("connections?columns=name,node");
    await closeEach(
      all.filter((each) => each.node === node),
      closer,
    );
  });

function Close({ of: { name, user }, isOwnPage }: { of: Connection; isOwnPage?: boolean }) {
  const isOwn = useSession().name === user;
  if (!useRole("administrator") && !isOwn) return null;
  const question = () =>
    close("Close this connection?", name, async (closer) => {
      await closer(path`connections/${name}`);
      if (isOwnPage) go(href(["connections"]));
    });
  return <Ask label="Close" look={isOwnPage ? "risky" : "quiet"} question={question} />;
}

export function Connections({ vhost }: { vhost?: string }) {
  const flow = (title: string, field: "recv_oct_details" | "send_oct_details") => ({
    title,
    sort: `${field}.rate`,
    isNumber: true,
    isMinor: true,
    cell: (connection: Connection) => byteRate(connection[field]?.rate),
  });
  return (
    <>
      <Heading title="Connections" />
      <List<Connection>
        noun="connections"
        source={vhost ? path`vhosts/${vhost}/connections` : "connections"}
        searchIn="name,user_provided_name,user,node"
        identify={byName}
        hint="Clients appear here as they connect."
        columns={[
          {
            title: "Client",
            sort: "name",
            cell: ({ name, user_provided_name, ssl }) => (
              <>
                <Link to={["connections", name]} text={user_provided_name ?? name.split(" ")[0]} />{" "}
                <Badges of={[ssl && "TLS"]} />
                {user_provided_name && <div class="muted">{name.split(" ")[0]}</div>}
              </>
            ),
          },
          useVhostColumn(),
          { title: "User", sort: "user", cell: ({ user }) => <Name of={user} /> },
          {
            title: "Node",
            sort: "node",
            isMinor: true,
            cell: ({ node }) => <NodeLink name={node} />,
          },
          { title: "State", sort: "state", cell: ({ state }) => <State of={state} /> },
          {
            title: "Channels",
            sort: "channels",
            isNumber: true,
            isMinor: true,
            cell: ({ channels }) => count(channels),
          },
          flow("From it", "recv_oct_details"),
          flow("To it", "send_oct_details"),
          {
            title: "Age",
            sort: "connected_at",
            isNumber: true,
            isMinor: true,
            cell: ({ connected_at }) => duration(Date.now() - connected_at),
          },
          { title: "", cell: (connection) => <Close of={connection} /> },
        ]}
      />
    </>
  );
}

function Details({ of }: { of: Connection }) {
  const { capabilities: _, ...client } = of.client_properties;
  return (
    <Card title="Details">
      <Facts
        of={{
          Ends: of.name,
          User: <Name of={`${of.user}, by ${of.auth_mechanism}`} />,
          Vhost: <Name of={of.vhost} />,
          Node: <NodeLink name={of.node} />,
          Since: moment(of.connected_at),
          TLS: of.ssl ? `${of.ssl_protocol}, ${of.ssl_cipher}` : "No",
          Certificate: of.peer_cert_subject && <Name of={of.peer_cert_subject} />,
          Heartbeat: of.timeout ? `${of.timeout} s` : "None",
          Limits: `${count(of.channel_max)} channels, frames of ${bytes(of.frame_max)}`,
          Client: <Entries of={client} />,
        }}
      />
    </Card>
  );
}

export function ConnectionPage({ name }: { name: string }) {
  const period = usePeriod(REACH.client);
  const target = path`connections/${name}`;
  const resource = useResource<Connection>(withQuery(target, period.query));
  return (
    <Loaded from={resource} noun="connection">
      {(connection) => (
        <>
          <Heading
            title={connection.user_provided_name ?? name}
            parent="Connections"
            about={<State of={connection.state} />}
          >
            <Close of={connection} isOwnPage />
          </Heading>
          <div class="columns">
            <Card title="Data rates" actions={<PeriodChoice period={period} />}>
              <Chart
                lines={[
                  { label: "From the client", details: connection.recv_oct_details },
                  { label: "To the client", details: connection.send_oct_details },
                ]}
                periodS={period.ageS}
                isRate
                format={byteRate}
                isInBytes
              />
            </Card>
            <Details of={connection} />
          </div>
          <ChannelList source={`${target}/channels`} />
        </>
      )}
    </Loaded>
  );
}
