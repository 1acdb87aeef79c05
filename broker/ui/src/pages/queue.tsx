import { api, path, withQuery } from "../core/api";
import { bytes, count, plural } from "../core/format";
import { go, href } from "../core/location";
import { useResource } from "../core/resource";
import type { Named, Queue } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Check } from "../parts/fields";
import { BacklogCard, RatesCard, REACH, usePeriod } from "../parts/history";
import { Card, Figure, Heading, Tabs } from "../parts/layout";
import { Loaded } from "../parts/states";
import { Entries, Facts, Link, Name, NodeLink, State } from "../parts/text";
import { BindingList } from "./bindings";
import { ConsumerCard } from "./consumers";
import { Messages } from "./messages";
import { move } from "./moving";
import { PolicyLink } from "./policies";
import { publish } from "./publish";
import { QueueFeatures } from "./queues";
import { Replicas } from "./replicas";

const purge = ({ vhost, name, messages_ready = 0 }: Queue): Question => ({
  title: "Purge this queue?",
  body: (
    <Subject name={name}>
      Its ready messages are dropped for good: {count(messages_ready)} just now.
    </Subject>
  ),
  submit: "Purge",
  isDangerous: true,
  async run() {
    await api.delete(path`queues/${vhost}/${name}/contents`);
    return "The queue is purged.";
  },
});

const remove = ({ vhost, name, messages = 0, consumers = 0 }: Queue): Question => ({
  title: "Delete this queue?",
  body: (
    <>
      <Subject name={name}>
        It has {plural(messages, "message")} and {plural(consumers, "consumer")}. This cannot be
        undone.
      </Subject>
      <Check name="if-empty" label="Only if it is empty" />
      <Check name="if-unused" label="Only if it has no consumers" />
    </>
  ),
  submit: "Delete",
  isDangerous: true,
  async run({ flag }) {
    await api.delete(
      withQuery(path`queues/${vhost}/${name}`, {
        "if-empty": flag("if-empty"),
        "if-unused": flag("if-unused"),
      }),
    );
    go(href(["queues"]));
    return "The queue is deleted.";
  },
});

function Settings({ of: queue }: { of: Queue }) {
  const { vhost, policy, operator_policy, owner_pid_details } = queue;
  const { "x-queue-type": _, ...given } = queue.arguments;
  return (
    <Card title="Settings">
      <Facts
        of={{
          Arguments: <Entries of={given} none="None" />,
          Policy: <PolicyLink vhost={vhost} name={policy} />,
          "Operator policy": operator_policy && (
            <PolicyLink vhost={vhost} name={operator_policy} isOperator />
          ),
          "Effective policy": (policy || operator_policy) && (
            <Entries of={queue.effective_policy_definition} />
          ),
          "Delivery limit": queue.delivery_limit,
          "Exclusive to": owner_pid_details && (
            <Link to={["connections", owner_pid_details.name]} />
          ),
          Node: <NodeLink name={queue.node} />,
          Persistent: plural(queue.messages_persistent ?? 0, "message"),
          "In memory": `${plural(queue.messages_ram ?? 0, "message")}, ${bytes(queue.memory)}`,
        }}
      />
    </Card>
  );
}

export function QueuePage({ vhost, name }: Named) {
  const period = usePeriod(REACH.queue);
  const target = path`queues/${vhost}/${name}`;
  const resource = useResource<Queue>(withQuery(target, period.query));
  return (
    <Loaded from={resource} noun="queue">
      {(queue) => (
        <>
          <Heading
            title={name}
            parent="Queues"
            about={
              <>
                <State of={queue.state} /> <QueueFeatures of={queue} />
                <span>
                  vhost <Name of={vhost} />
                </span>
              </>
            }
          >
            <Ask label="Publish" question={() => publish({ vhost, name: "" }, name)} />
            <Ask label="Move messages" question={() => move(queue)} />
            <Ask label="Purge" look="risky" question={() => purge(queue)} />
            <Ask label="Delete" look="risky" question={() => remove(queue)} />
          </Heading>
          <div class="figures">
            <Figure label="Ready" value={count(queue.messages_ready)} />
            <Figure label="Unacknowledged" value={count(queue.messages_unacknowledged)} />
            <Figure label="Size" value={bytes(queue.message_bytes)} />
            <Figure label="Consumers" value={count(queue.consumers)} />
          </div>
          <Tabs
            of={{
              Summary: (
                <div class="columns">
                  <RatesCard of={queue.message_stats} period={period} />
                  <BacklogCard of={queue} period={period} />
                  <Settings of={queue} />
                  <Replicas of={queue} />
                </div>
              ),
              Messages: <Messages of={queue} />,
              Consumers: <ConsumerCard consumers={queue.consumer_details} />,
              Bindings: (
                <BindingList
                  source={`${target}/bindings`}
                  given={{ vhost, destination: name, destination_type: "queue" }}
                />
              ),
            }}
          />
        </>
      )}
    </Loaded>
  );
}
