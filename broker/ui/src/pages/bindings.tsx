import { api, inVhost, path } from "../core/api";
import type { Binding } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Choice, Pairs, Text, useValues, VhostChoice } from "../parts/fields";
import { Heading } from "../parts/layout";
import { List, useVhostColumn } from "../parts/list";
import { NameField } from "../parts/name-field";
import { Badge, Code, Entries, ExchangeLink, QueueLink } from "../parts/text";

type Ends = Pick<Binding, "vhost" | "source" | "destination" | "destination_type">;

function between({ vhost, source, destination, destination_type }: Ends): string {
  return path`bindings/${vhost}/e/${source}/${destination_type === "queue" ? "q" : "e"}/${destination}`;
}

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

const unbind = (binding: Binding): Question => ({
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
          cell: (binding) =>
            binding.source && <Ask label="Unbind" look="quiet" question={() => unbind(binding)} />,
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
