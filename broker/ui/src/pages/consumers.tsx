import { inVhost, path, withQuery } from "../core/api";
import { count, duration } from "../core/format";
import { useResource } from "../core/resource";
import type { Channel, Consumer } from "../core/types";
import { RatesCard, REACH, usePeriod } from "../parts/history";
import { Card, Heading } from "../parts/layout";
import { List } from "../parts/list";
import { Empty, Loaded } from "../parts/states";
import { type Columns, DataTable } from "../parts/table";
import { Badges, Entries, Facts, Link, Name, NodeLink, QueueLink, State } from "../parts/text";

const identify = ({ channel_details, consumer_tag }: Consumer) => [
  channel_details.name,
  consumer_tag,
];

function Mode({ ack_required, exclusive }: Consumer) {
  return <Badges of={[ack_required ? "acknowledges" : "no-ack", exclusive && "exclusive"]} />;
}

const prefetchOf = ({ prefetch_count }: Consumer) =>
  prefetch_count ? count(prefetch_count) : "No limit";

const COLUMNS: Columns<Consumer> = [
  {
    title: "Tag",
    sort: "consumer_tag",
    cell: (consumer) => <Link to={["consumers", ...identify(consumer)]} />,
  },
  { title: "Queue", sort: "queue.name", cell: ({ queue }) => <QueueLink {...queue} /> },
  {
    title: "Channel",
    sort: "channel_details.name",
    cell: ({ channel_details: { name } }) => (
      <Link to={["channels", name]} text={name.replace(/ -> \S+/, "")} />
    ),
  },
  {
    title: "State",
    sort: "active",
    cell: ({ active }) => <State of={active ? "up" : "waiting"} />,
  },
  {
    title: "Mode",
    isMinor: true,
    cell: Mode,
  },
  { title: "Arguments", isMinor: true, cell: (consumer) => <Entries of={consumer.arguments} /> },
  {
    title: "Prefetch",
    sort: "prefetch_count",
    isNumber: true,
    cell: prefetchOf,
  },
];

/** Those of one queue or channel. */
export function ConsumerCard({ consumers = [] }: { consumers?: Consumer[] }) {
  return (
    <Card title="Consumers">
      {consumers.length ? (
        <DataTable columns={COLUMNS} rows={consumers} identify={identify} />
      ) : (
        <Empty title="No consumers" />
      )}
    </Card>
  );
}

export function Consumers({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Consumers" />
      <List
        noun="consumers"
        source={inVhost("consumers", vhost)}
        searchIn="consumer_tag,queue.name,channel_details.name"
        identify={identify}
        columns={COLUMNS}
      />
    </>
  );
}

const ACTIVITIES: Record<string, string> = {
  single_active: "It is the queue's single active consumer.",
  waiting: "It gets nothing while another is the active one.",
};

function Details({ of: consumer }: { of: Consumer }) {
  const { queue, channel_details: channel, ack_required, consumer_timeout } = consumer;
  return (
    <Card title="Details">
      <Facts
        of={{
          Queue: <QueueLink {...queue} />,
          Vhost: <Name of={queue.vhost} />,
          Channel: <Link to={["channels", channel.name]} />,
          Connection: <Link to={["connections", channel.connection_name]} />,
          User: <Name of={channel.user} />,
          Node: <NodeLink name={channel.node} />,
          Prefetch: prefetchOf(consumer),
          "Must acknowledge":
            ack_required &&
            (Number.isSafeInteger(consumer_timeout)
              ? `Within ${duration(consumer_timeout)}`
              : "At any time"),
          Arguments: <Entries of={consumer.arguments} none="None" />,
        }}
      />
    </Card>
  );
}

function ChannelRates({ name }: { name: string }) {
  const period = usePeriod(REACH.client);
  const { data } = useResource<Channel>(
    withQuery(path`channels/${name}`, { columns: "message_stats", ...period.query }),
  );
  return (
    <RatesCard title="Message rates of its channel" of={data?.message_stats} period={period} />
  );
}

export function ConsumerPage({ channel, tag }: { channel: string; tag: string }) {
  return (
    <Loaded
      from={useResource<Consumer>(path`channels/${channel}/consumers/${tag}`)}
      noun="consumer"
    >
      {(consumer) => (
        <>
          <Heading
            title={tag}
            parent="Consumers"
            about={
              <>
                <State of={consumer.active ? "up" : "waiting"} /> <Mode {...consumer} />
                {ACTIVITIES[consumer.activity_status]}
              </>
            }
          />
          <div class="columns">
            <Details of={consumer} />
            <ChannelRates name={channel} />
          </div>
        </>
      )}
    </Loaded>
  );
}
