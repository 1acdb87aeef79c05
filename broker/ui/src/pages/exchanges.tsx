import { api, exchangePath, inVhost } from "../core/api";
import { rate } from "../core/format";
import { go, href } from "../core/location";
import { useResource } from "../core/resource";
import type { Exchange, Overview } from "../core/types";
import { Ask, type Question } from "../parts/dialog";
import { Check, Choice, Pairs, Text, VhostChoice } from "../parts/fields";
import { Heading } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Badges, ExchangeLink, exchangePlace, Name } from "../parts/text";

const ARGUMENTS = [
  "alternate-exchange",
  "x-delayed-type",
  "x-shards-per-node",
  "hash-header",
  "hash-property",
];

function TypeChoice() {
  const { data } = useResource<Overview>("overview?columns=exchange_types", { everyMs: 60_000 });
  return (
    <Choice
      name="type"
      label="Type"
      options={data?.exchange_types.map(({ name }) => name) ?? ["direct"]}
      initial="direct"
    />
  );
}

const declare = (): Question => ({
  title: "New exchange",
  body: (
    <>
      <Text name="name" label="Name" required />
      <div class="side-by-side">
        <VhostChoice />
        <TypeChoice />
      </div>
      <Check name="durable" label="Durable" hint="Survives a restart." initial />
      <Check name="auto_delete" label="Auto-delete" hint="Goes with its last binding." />
      <Check name="internal" label="Internal" hint="Only other exchanges can send to it." />
      <Pairs name="arguments" label="Arguments" suggestions={ARGUMENTS} />
    </>
  ),
  submit: "Declare",
  async run(values) {
    const { text, flag } = values;
    const [vhost, name] = [text("vhost"), text("name")];
    await api.put(exchangePath(vhost, name), {
      type: text("type"),
      durable: flag("durable"),
      auto_delete: flag("auto_delete"),
      internal: flag("internal"),
      arguments: values.pairs("arguments"),
    });
    go(href(exchangePlace({ vhost, name })));
    return "The exchange is declared.";
  },
});

export function ExchangeFeatures({
  of: { type, durable, internal, auto_delete },
}: {
  of: Exchange;
}) {
  return (
    <Badges
      of={[type, !durable && "transient", internal && "internal", auto_delete && "auto-delete"]}
    />
  );
}

export function Exchanges({ vhost }: { vhost?: string }) {
  const flow = (title: string, field: "publish_in_details" | "publish_out_details") => ({
    title,
    sort: `message_stats.${field}.rate`,
    isNumber: true,
    cell: ({ message_stats }: Exchange) => rate(message_stats?.[field]?.rate),
  });
  return (
    <>
      <Heading title="Exchanges">
        <Ask label="New exchange" look="primary" question={declare} />
      </Heading>
      <List<Exchange>
        noun="exchanges"
        source={inVhost("exchanges", vhost)}
        identify={byName}
        columns={[
          { title: "Name", sort: "name", cell: ExchangeLink },
          useVhostColumn(),
          { title: "Type", sort: "type", cell: (exchange) => <ExchangeFeatures of={exchange} /> },
          {
            title: "Policy",
            sort: "policy",
            isMinor: true,
            cell: ({ policy }) => <Name of={policy ?? ""} />,
          },
          flow("Published", "publish_in_details"),
          { ...flow("Routed", "publish_out_details"), isMinor: true },
        ]}
      />
    </>
  );
}
