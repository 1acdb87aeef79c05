import { api, exchangePath, inVhost, path } from "../core/api";
import { exchangeTitle } from "../core/format";
import { go, href } from "../core/location";
import { useResource } from "../core/resource";
import type { Binding, Exchange } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Choice, Pairs, Text, useValues, VhostChoice } from "../parts/fields";
import { Card, Heading } from "../parts/layout";
import { List, useVhostColumn } from "../parts/list";
import { NameField } from "../parts/name-field";
import { Loaded } from "../parts/states";
import { Badge, Code, Entries, ExchangeLink, Facts, Name, QueueLink } from "../parts/text";
import { RoutingMap } from "./routing-map";

type Ends = Pick<Binding, "vhost" | "source" | "destination" | "destination_type">;

function between({ vhost, source, destination, destination_type }: Ends): string {
  return path`bindings/${vhost}/e/${source}/${destination_type === "queue" ? "q" : "e"}/${destination}`;
}

/** The same words as in the API's path, but for the first "e". */
const placeOf = (binding: Binding) => [
  "bindings",
  binding.vhost,
  binding.source || "amq.default",
  binding.destination_type === "queue" ? "q" : "e",
  binding.destination,
  binding.properties_key,
];

function EndFields({ given }: { given: Partial<Ends> }) {
  const { text } = useValues();
  const vhost = given.vhost ?? text("vhost");
  const listOf = (kind: string) => (vhost ? inVhost(`${kind || "queue"}s`, vhost) : null);
  return (
    <>
      {!given.vhost && <VhostChoice />}
      {!given.source && (
        <NameField name="source" label="From the exchange" list={listOf("exchange")} />
      )}
      {!given.destination && (
        <div class="side-by-side">
          <Choice
            name="type"
            label="To"
            options={[
              ["queue", "A queue"],
              ["exchange", "An exchange"],
            ]}
          />
          <NameField name="destination" label="Named" list={listOf(text("type"))} />
        </div>
      )}
    </>
  );
}

const bind = (given: Partial<Ends>): Question => ({
  title: "New binding",
  body: (
    <>
      <EndFields given={given} />
      <Text
        name="key"
        label="Routing key"
        hint="On a topic exchange, * stands for one word and # for any number."
      />
      <Pairs name="arguments" label="Arguments" suggestions={["x-match"]} />
    </>
  ),
  submit: "Bind",
  async run(values) {
    const { text } = values;
    const typed = {
      vhost: text("vhost"),
      source: text("source"),
      destination: text("destination"),
      destination_type: text("type"),
    } as Ends;
    await api.post(between({ ...typed, ...given }), {
      routing_key: text("key"),
      arguments: values.pairs("arguments"),
    });
    return "The binding is made.";
  },
});

const unbind = (binding: Binding, leaveFor?: string): Question => ({
  title: "Remove this binding?",
  body: (
    <Subject name={`${binding.source} → ${binding.destination}`}>
      Messages with the key <Code of={binding.routing_key} /> no longer take this way.
    </Subject>
  ),
  submit: "Unbind",
  isDangerous: true,
  async run() {
    await api.delete(between(binding) + path`/${binding.properties_key}`);
    if (leaveFor) go(leaveFor);
    return "The binding is removed.";
  },
});

function Destination({ vhost, destination, destination_type }: Binding) {
  if (destination_type === "queue") return <QueueLink vhost={vhost} name={destination} />;
  return (
    <>
      <ExchangeLink vhost={vhost} name={destination} /> <Badge>exchange</Badge>
    </>
  );
}

/** `given` is what all of its bindings have in common. */
export function BindingList({ source, given = {} }: { source: string; given?: Partial<Ends> }) {
  const vhostColumn = useVhostColumn<Binding>();
  return (
    <List<Binding>
      noun="bindings"
      source={source}
      searchIn="source,destination,routing_key"
      identify={(each) => [between(each), each.properties_key]}
      actions={
        given.vhost && <Ask label="New binding" look="primary" question={() => bind(given)} />
      }
      columns={[
        !given.source && {
          title: "From",
          sort: "source",
          cell: ({ vhost, source }) => <ExchangeLink vhost={vhost} name={source} />,
        },
        !given.destination && { title: "To", sort: "destination", cell: Destination },
        !given.vhost && vhostColumn,
        {
          title: "Routing key",
          sort: "routing_key",
          cell: ({ routing_key }) => <Code of={routing_key} />,
        },
        {
          title: "Arguments",
          isMinor: true,
          cell: (binding) => <Entries of={binding.arguments} />,
        },
        {
          title: "",
          cell: (binding) => (
            <>
              {binding.source && (
                <Ask label="Unbind" look="quiet" question={() => unbind(binding)} />
              )}
              <a href={href(placeOf(binding))}>Details</a>
            </>
          ),
        },
      ]}
    />
  );
}

export function Bindings({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Bindings">
        <Ask label="New binding" look="primary" question={() => bind({})} />
      </Heading>
      <BindingList source={inVhost("bindings", vhost)} />
    </>
  );
}

function Details({ of: binding }: { of: Binding }) {
  const { vhost, source, routing_key } = binding;
  return (
    <Card title="Details">
      <Facts
        of={{
          From: <ExchangeLink vhost={vhost} name={source} />,
          To: <Destination {...binding} />,
          Vhost: <Name of={vhost} />,
          "Routing key": <Code of={routing_key} />,
          Arguments: <Entries of={binding.arguments} none="None" />,
        }}
      />
      {!source && <small>Every queue has this binding, and it cannot be removed.</small>}
    </Card>
  );
}

function SourceMap({ vhost, source }: Binding) {
  const { data } = useResource<Exchange>(exchangePath(vhost, source));
  return data ? <RoutingMap of={data} /> : null;
}

export function BindingPage({ segments }: { segments: string[] }) {
  const [vhost = "", source = "", kind = "", destination = "", key = "~"] = segments;
  const target = path`bindings/${vhost}/e/${source}/${kind}/${destination}/${key}`;
  return (
    <Loaded from={useResource<Binding>(target)} noun="binding">
      {(binding) => (
        <>
          <Heading title={`${exchangeTitle(binding.source)} → ${destination}`} parent="Bindings">
            {binding.source && (
              <Ask
                label="Unbind"
                look="risky"
                question={() => unbind(binding, href(["bindings"]))}
              />
            )}
          </Heading>
          <Details of={binding} />
          <SourceMap {...binding} />
        </>
      )}
    </Loaded>
  );
}
