import { api, path, withQuery } from "../core/api";
import { count, plural, rate } from "../core/format";
import { go, href } from "../core/location";
import { useResource } from "../core/resource";
import type { Vhost } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Check, Choice, Text } from "../parts/fields";
import { BacklogCard, RatesCard, REACH, usePeriod } from "../parts/history";
import { Heading } from "../parts/layout";
import { byName, List } from "../parts/list";
import { Loaded } from "../parts/states";
import { Badges, Link, Name } from "../parts/text";
import { closeAllInVhost } from "./connections";
import { PermissionTabs } from "./permissions";

const edit = (old?: Vhost): Question => ({
  title: old ? "Edit vhost" : "New vhost",
  body: (
    <>
      {old ? <Subject name={old.name} /> : <Text name="name" label="Name" required />}
      <Text name="description" label="Description" initial={old?.description} />
      <div class="side-by-side">
        <Text
          name="tags"
          label="Tags"
          initial={old?.tags?.join(", ")}
          placeholder="With commas between"
        />
        <Choice
          name="type"
          label="Default queue type"
          options={[
            ["", old ? `As now: ${old.default_queue_type}` : "The node's"],
            "classic",
            "quorum",
          ]}
        />
      </div>
      <Check
        name="protected"
        label="Protected from deletion"
        initial={old?.protected_from_deletion}
      />
    </>
  ),
  submit: old ? "Save" : "Create",
  async run({ text, flag }) {
    const name = old?.name ?? text("name");
    const target = path`vhosts/${name}`;
    await (old ? api.patch : api.create)(target, {
      description: text("description"),
      tags: text("tags"),
      default_queue_type: text("type") || undefined,
    });
    if (flag("protected") !== Boolean(old?.protected_from_deletion))
      await (flag("protected") ? api.post : api.delete)(`${target}/deletion/protection`);
    if (!old) go(href(["vhosts", name]));
    return "The vhost is saved.";
  },
});

export const setTracing = ({ name, tracing }: Vhost): Question => ({
  title: `Turn tracing ${tracing ? "off" : "on"}?`,
  body: (
    <Subject name={name}>
      {tracing
        ? "Nobody gets traces of it any more."
        : "Whoever may read amq.rabbitmq.trace can then see every message in this vhost."}
    </Subject>
  ),
  submit: tracing ? "Turn off" : "Turn on",
  async run() {
    await api.patch(path`vhosts/${name}`, { tracing: !tracing });
    return `Tracing is ${tracing ? "off" : "on"}.`;
  },
});

function Features({ tags = [], tracing, protected_from_deletion }: Vhost) {
  return <Badges of={[...tags, tracing && "traced", protected_from_deletion && "protected"]} />;
}

export function Vhosts() {
  return (
    <>
      <Heading title="Vhosts">
        <Ask label="New vhost" look="primary" question={() => edit()} />
      </Heading>
      <List<Vhost>
        noun="vhosts"
        source="vhosts"
        searchIn="name,description"
        identify={byName}
        columns={[
          { title: "Name", sort: "name", cell: ({ name }) => <Link to={["vhosts", name]} /> },
          {
            title: "Description",
            isMinor: true,
            cell: ({ description = "" }) => <Name of={description} />,
          },
          { title: "Features", cell: Features },
          {
            title: "Messages",
            sort: "messages",
            isNumber: true,
            cell: ({ messages }) => count(messages),
          },
          {
            title: "Published",
            sort: "message_stats.publish_details.rate",
            isNumber: true,
            isMinor: true,
            cell: ({ message_stats }) => rate(message_stats?.publish_details?.rate),
          },
        ]}
      />
    </>
  );
}

export function VhostPage({ name }: { name: string }) {
  const period = usePeriod(REACH.node);
  const target = path`vhosts/${name}`;
  return (
    <Loaded from={useResource<Vhost>(withQuery(target, period.query))} noun="vhost">
      {(vhost) => (
        <>
          <Heading
            title={name}
            parent="Vhosts"
            about={
              <>
                {vhost.description && <Name of={vhost.description} />}
                <a href={href(["queues"], { vhost: name })}>Its queues</a> <Features {...vhost} />
              </>
            }
          >
            <Ask label="Edit" question={() => edit(vhost)} />
            <Ask
              label={vhost.tracing ? "Stop tracing" : "Trace"}
              question={() => setTracing(vhost)}
            />
            <Ask label="Close connections" look="risky" question={() => closeAllInVhost(name)} />
            <Delete
              noun="vhost"
              name={name}
              target={target}
              consequence={`All that is in it goes for good, with ${plural(vhost.messages ?? 0, "message")}, and its connections close.`}
              leaveFor={href(["vhosts"], { vhost: "" })}
            />
          </Heading>
          <div class="columns">
            <RatesCard of={vhost.message_stats} period={period} />
            <BacklogCard of={vhost} period={period} />
          </div>
          <PermissionTabs vhost={name} />
        </>
      )}
    </Loaded>
  );
}
