import { inVhost } from "../core/api";
import { count } from "../core/format";
import type { Consumer } from "../core/types";
import { Card, Heading } from "../parts/layout";
import { List } from "../parts/list";
import { Empty } from "../parts/states";
import { type Columns, DataTable } from "../parts/table";
import { Badges, Entries, Link, Name, QueueLink, State } from "../parts/text";

const identify = ({ channel_details, consumer_tag }: Consumer) => [
  channel_details.name,
  consumer_tag,
];

const COLUMNS: Columns<Consumer> = [
  { title: "Tag", sort: "consumer_tag", cell: ({ consumer_tag }) => <Name of={consumer_tag} /> },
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
    cell: (each) => (
      <Badges of={[each.ack_required ? "acknowledges" : "no-ack", each.exclusive && "exclusive"]} />
    ),
  },
  { title: "Arguments", isMinor: true, cell: (consumer) => <Entries of={consumer.arguments} /> },
  {
    title: "Prefetch",
    sort: "prefetch_count",
    isNumber: true,
    cell: ({ prefetch_count }) => (prefetch_count ? count(prefetch_count) : "No limit"),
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
