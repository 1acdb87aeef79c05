import { path, withQuery } from "../core/api";
import { count, rate } from "../core/format";
import { useResource } from "../core/resource";
import type { Channel } from "../core/types";
import { RatesCard, REACH, usePeriod } from "../parts/history";
import { Card, Heading } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Loaded } from "../parts/states";
import { Badges, Facts, Link, Name, NodeLink, State } from "../parts/text";
import { ConsumerCard } from "./consumers";

function Mode({ confirm, transactional }: Channel) {
  return <Badges of={[confirm && "confirms", transactional && "transactions"]} />;
}

export function ChannelList({ source }: { source: string }) {
  const figure = (
    title: string,
    sort: "prefetch_count" | "messages_unacknowledged" | "messages_unconfirmed",
  ) => ({
    title,
    sort,
    isNumber: true,
    isMinor: sort !== "messages_unacknowledged",
    cell: (channel: Channel) => count(channel[sort]),
  });
  const flow = (title: string, field: "publish_details" | "deliver_get_details") => ({
    title,
    sort: `message_stats.${field}.rate`,
    isNumber: true,
    isMinor: true,
    cell: ({ message_stats }: Channel) => rate(message_stats?.[field]?.rate),
  });
  return (
    <List<Channel>
      noun="channels"
      source={source}
      searchIn="name,user"
      identify={byName}
      columns={[
        {
          title: "Channel",
          sort: "name",
          cell: ({ name }) => <Link to={["channels", name]} text={name.replace(/ -> \S+/, "")} />,
        },
        useVhostColumn(),
        { title: "User", sort: "user", cell: ({ user }) => <Name of={user} /> },
        { title: "State", sort: "state", cell: ({ state }) => <State of={state} /> },
        { title: "Mode", isMinor: true, cell: Mode },
        figure("Prefetch", "prefetch_count"),
        figure("Unacked", "messages_unacknowledged"),
        figure("Unconfirmed", "messages_unconfirmed"),
        flow("Published", "publish_details"),
        flow("Delivered", "deliver_get_details"),
      ]}
    />
  );
}

export function Channels({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Channels" />
      <ChannelList source={vhost ? path`vhosts/${vhost}/channels` : "channels"} />
    </>
  );
}

export function ChannelPage({ name }: { name: string }) {
  const period = usePeriod(REACH.client);
  const resource = useResource<Channel>(withQuery(path`channels/${name}`, period.query));
  return (
    <Loaded from={resource} noun="channel">
      {(channel) => (
        <>
          <Heading
            title={name}
            parent="Channels"
            about={
              <>
                <State of={channel.state} /> <Mode {...channel} />
              </>
            }
          />
          <div class="columns">
            <RatesCard of={channel.message_stats} period={period} />
            <Card title="Details">
              <Facts
                of={{
                  Connection: <Link to={["connections", channel.connection_details.name]} />,
                  User: <Name of={channel.user} />,
                  Vhost: <Name of={channel.vhost} />,
                  Node: <NodeLink name={channel.node} />,
                  Prefetch: channel.prefetch_count || "No limit",
                  Unacknowledged: count(channel.messages_unacknowledged),
                  Unconfirmed: count(channel.messages_unconfirmed),
                }}
              />
            </Card>
          </div>
          <ConsumerCard consumers={channel.consumer_details} />
        </>
      )}
    </Loaded>
  );
}
