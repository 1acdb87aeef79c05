import { api, inVhost, path } from "../core/api";
import { bytes, count, rate } from "../core/format";
import { go, href } from "../core/location";
import type { Queue, TroubledQueue } from "../core/types";
import { Ask, type Question } from "../parts/dialog";
import { Check, Choice, Pairs, Text, VhostChoice } from "../parts/fields";
import { Heading, Tabs } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Badge, Badges, NodeLink, QueueLink, queuePlace } from "../parts/text";
import { TROUBLES } from "./problems";

const FIELDS =
  "vhost,name,type,durable,auto_delete,exclusive,policy,state,consumers,messages_ready," +
  "messages_unacknowledged,message_bytes,message_stats.publish_details,message_stats.deliver_get_details";

const ARGUMENTS = [
  "x-message-ttl",
  "x-expires",
  "x-max-length",
  "x-max-length-bytes",
  "x-overflow",
  "x-dead-letter-exchange",
  "x-dead-letter-routing-key",
  "x-max-priority",
  "x-delivery-limit",
  "x-single-active-consumer",
  "x-consumer-timeout",
  "x-queue-mode",
  "x-deduplication-window",
  "x-quorum-initial-group-size",
];

const declare = (): Question => ({
  title: "New queue",
  body: (
    <>
      <Text name="name" label="Name" required />
      <div class="side-by-side">
        <VhostChoice />
        <Choice
          name="type"
          label="Type"
          options={[["", "The vhost's default"], "classic", "quorum"]}
        />
      </div>
      <Check name="durable" label="Durable" hint="Survives a restart." initial />
      <Check name="auto_delete" label="Auto-delete" hint="Goes with its last consumer." />
      <Pairs name="arguments" label="Arguments" suggestions={ARGUMENTS} />
    </>
  ),
  submit: "Declare",
  async run(values) {
    const [vhost, name] = [values.text("vhost"), values.text("name")];
    await api.put(path`queues/${vhost}/${name}`, {
      durable: values.flag("durable"),
      auto_delete: values.flag("auto_delete"),
      arguments: { "x-queue-type": values.text("type") || undefined, ...values.pairs("arguments") },
    });
    go(href(queuePlace({ vhost, name })));
    return "The queue is declared.";
  },
});

export function QueueFeatures({ of: queue }: { of: Queue }) {
  const { type, durable, exclusive, auto_delete } = queue;
  return (
    <Badges
      of={[type, !durable && "transient", exclusive && "exclusive", auto_delete && "auto-delete"]}
    />
  );
}

function AllQueues({ vhost }: { vhost?: string }) {
  const figure = (
    title: string,
    sort: keyof Queue & `${"message" | "consumers"}${string}`,
    format = count,
    isMinor = false,
  ) => ({
    title,
    sort,
    isMinor,
    isNumber: true,
    cell: (queue: Queue) => format(queue[sort] as number | undefined),
  });
  const flow = (title: string, field: "publish_details" | "deliver_get_details") => ({
    title,
    sort: `message_stats.${field}.rate`,
    isNumber: true,
    isMinor: true,
    cell: ({ message_stats }: Queue) => rate(message_stats?.[field]?.rate),
  });
  return (
    <List<Queue>
      noun="queues"
      source={`${inVhost("queues", vhost)}?columns=${FIELDS}`}
      identify={byName}
      hint="Clients usually declare their own. You can also make one here."
      columns={[
        {
          title: "Name",
          sort: "name",
          cell: (queue) => (
            <>
              <QueueLink {...queue} />{" "}
              {queue.state !== "running" && <Badge tone="bad">{queue.state}</Badge>}
            </>
          ),
        },
        useVhostColumn(),
        {
          title: "Type",
          sort: "type",
          isMinor: true,
          cell: (queue) => <QueueFeatures of={queue} />,
        },
        figure("Ready", "messages_ready"),
        figure("Unacked", "messages_unacknowledged"),
        figure("Size", "message_bytes", bytes, true),
        figure("Consumers", "consumers"),
        flow("In", "publish_details"),
        flow("Out", "deliver_get_details"),
      ]}
    />
  );
}

function TroubledQueues({ vhost }: { vhost?: string }) {
  return (
    <List<TroubledQueue>
      noun="troubled queues"
      source={`${inVhost("troubled-queues", vhost)}?columns=vhost,name,node,trouble`}
      identify={byName}
      hint="None is down, short of replicas, or growing without a consumer."
      columns={[
        { title: "Name", sort: "name", cell: QueueLink },
        useVhostColumn(),
        {
          title: "Trouble",
          sort: "trouble",
          cell: ({ trouble }) => (
            <span class={`state ${TROUBLES[trouble].tone}`}>It {TROUBLES[trouble].what}</span>
          ),
        },
        {
          title: "Leader",
          sort: "node",
          isMinor: true,
          cell: ({ node }) => <NodeLink name={node} />,
        },
      ]}
    />
  );
}

export function Queues({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Queues">
        <Ask label="New queue" look="primary" question={declare} />
      </Heading>
      <Tabs
        of={{
          All: <AllQueues vhost={vhost} />,
          "Needing attention": <TroubledQueues vhost={vhost} />,
        }}
      />
    </>
  );
}
