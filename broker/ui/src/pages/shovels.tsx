import { inVhost, path } from "../core/api";
import { count } from "../core/format";
import { readValue, writeValue } from "../core/json";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import type { Parameter, ShovelStatus, Table } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Choice, Pairs, Text, useValues, type Values, VhostChoice } from "../parts/fields";
import { Heading } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Badge, Name } from "../parts/text";
import {
  hidePasswords,
  LinkState,
  parameterPath,
  Restart,
  saveParameter,
  without,
} from "./link-settings";

type Side = "src" | "dest";
/** A parameter for those who may read them, and otherwise a status. */
type Shovel = Partial<Parameter<Table> & ShovelStatus> & Pick<Parameter, "vhost" | "name">;

const OWN_FIELDS = ["src", "dest"].flatMap((side) =>
  ["uri", "queue", "exchange", "exchange-key"].map((key) => `${side}-${key}`),
);
const OTHER_KEYS = [
  "ack-mode",
  "src-prefetch-count",
  "src-delete-after",
  "reconnect-delay",
  "dest-add-forward-headers",
  "dest-publish-properties",
];

/** A blank field leaves its setting out, so an empty name or key is written in quotes. */
function readName(text: string) {
  const value = readValue(text);
  return typeof value === "string" && text ? value : text || undefined;
}

const writeName = (name?: string) =>
  name === undefined || readName(name) === name ? name : JSON.stringify(name);

function EndFields({ side, title, old }: { side: Side; title: string; old: Table }) {
  const initial = (key: string) => old[`${side}-${key}`] as string | undefined;
  const isExchange = useValues().text(`${side}-kind`) === "exchange";
  const wasQueue = !initial("uri") || initial("queue") !== undefined;
  return (
    <fieldset class="group">
      <legend>{title}</legend>
      <div class="side-by-side">
        <Choice
          name={`${side}-kind`}
          label="Kind"
          options={["queue", "exchange"]}
          initial={wasQueue ? "queue" : "exchange"}
        />
        <Text
          name={`${side}-name`}
          label="Named"
          initial={writeName(initial("queue") ?? initial("exchange"))}
          required={!isExchange}
        />
        {isExchange && (
          <Text
            name={`${side}-key`}
            label="Routing key"
            initial={writeName(initial("exchange-key"))}
          />
        )}
      </div>
      {isExchange && side === "dest" && (
        <small>{`Blank keeps each message's own. "" is the default exchange, or the empty key.`}</small>
      )}
      <Text
        name={`${side}-uri`}
        label="URI"
        initial={initial("uri") && writeValue(initial("uri"))}
        placeholder="This vhost, or amqps://user:password@host/vhost"
      />
    </fieldset>
  );
}

function readEnd(side: Side, { text }: Values): Table {
  return {
    [`${side}-uri`]:
      readValue(text(`${side}-uri`)) || `amqp:///${encodeURIComponent(text("vhost"))}`,
    [`${side}-${text(`${side}-kind`)}`]: readName(text(`${side}-name`)),
    [`${side}-exchange-key`]: readName(text(`${side}-key`)),
  };
}

const edit = (old?: Shovel): Question => ({
  title: old ? "Edit shovel" : "New shovel",
  body: (
    <>
      {old ? <Subject name={old.name} /> : <Text name="name" label="Name" required />}
      <VhostChoice fixed={old?.vhost} />
      <EndFields side="src" title="Source" old={old?.value ?? {}} />
      <EndFields side="dest" title="Destination" old={old?.value ?? {}} />
      <Pairs
        name="others"
        label="Other settings"
        initial={without(old?.value ?? {}, OWN_FIELDS)}
        suggestions={OTHER_KEYS}
      />
    </>
  ),
  submit: "Save",
  async run(values) {
    const value = {
      ...readEnd("src", values),
      ...readEnd("dest", values),
      ...values.pairs("others"),
    };
    await saveParameter(
      "shovel",
      old ?? { vhost: values.text("vhost"), name: values.text("name") },
      value,
      !old,
    );
    return "The shovel is saved.";
  },
});

function End({ of, side }: { of: Shovel; side: Side }) {
  const setting = (key: string) => of.value?.[`${side}-${key}`] ?? (of as Table)[`${side}_${key}`];
  const queue = setting("queue");
  return (
    <>
      <Name of={String(queue ?? setting("exchange") ?? "(each message's own)")} />{" "}
      {queue === undefined && <Badge>exchange</Badge>}
      <div class="muted">
        <Name of={hidePasswords(String(setting("uri") ?? ""))} />
      </div>
    </>
  );
}

export function Shovels({ vhost }: { vhost?: string }) {
  const [mayChange, monitors] = [useRole("policymaker"), useRole("monitoring")];
  const { data: statuses } = useResource<ShovelStatus[]>(
    monitors ? inVhost("shovels", vhost) : null,
  );
  const statusOf = (shovel: Shovel) =>
    statuses?.find(({ vhost, name }) => vhost === shovel.vhost && name === shovel.name);
  return (
    <>
      <Heading title="Shovels">
        {mayChange && <Ask label="New shovel" look="primary" question={() => edit()} />}
      </Heading>
      <List<Shovel>
        noun="shovels"
        source={inVhost(mayChange ? "parameters/shovel" : "shovels", vhost)}
        identify={byName}
        hint="A shovel moves everything from a queue or exchange to another, here or on another broker."
        columns={[
          { title: "Name", sort: "name", cell: ({ name }) => <Name of={name} /> },
          useVhostColumn(),
          { title: "From", isMinor: true, cell: (shovel) => <End of={shovel} side="src" /> },
          { title: "To", isMinor: true, cell: (shovel) => <End of={shovel} side="dest" /> },
          monitors && {
            title: "State",
            cell: (shovel) => <LinkState state="starting" {...statusOf(shovel)} />,
          },
          monitors && {
            title: "Moved",
            isNumber: true,
            isMinor: true,
            cell: (shovel) => count(statusOf(shovel)?.forwarded),
          },
          mayChange && {
            title: "",
            cell: (shovel) => (
              <>
                <Ask label="Edit" look="quiet" question={() => edit(shovel)} />
                <Restart
                  name={shovel.name}
                  target={path`shovels/vhost/${shovel.vhost}/${shovel.name}`}
                />
                <Delete
                  noun="shovel"
                  name={shovel.name}
                  target={parameterPath("shovel", shovel)}
                  consequence="Messages that are under way may be left at both ends."
                />
              </>
            ),
          },
        ]}
      />
    </>
  );
}
