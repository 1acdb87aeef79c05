// Looking into a queue.
import { useState } from "preact/hooks";
import { count, moment, plural } from "../core/format";
import type { Message, Queue } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Text } from "../parts/fields";
import { Form } from "../parts/form";
import { Card } from "../parts/layout";
import { Body, getMessages, Properties } from "../parts/message";
import { Empty } from "../parts/states";
import { Badge, Code, ExchangeLink, QueueLink } from "../parts/text";
import { sendBack } from "./moving";

const CAUSES = new Map([
  ["rejected", "A consumer rejected it"],
  ["expired", "It expired"],
  ["maxlen", "It was pushed out by the length limit"],
  ["delivery_limit", "It was requeued too often"],
]);

interface Death {
  queue: string;
  reason: string;
  count?: unknown;
  time?: unknown;
}

/** A publisher can write any headers, so nothing about them is taken for granted. */
function lastDeath({ properties: { headers = {} } }: Message): Death | undefined {
  const {
    "x-last-death-queue": queue,
    "x-last-death-reason": reason,
    "x-death": history,
  } = headers;
  if (typeof queue !== "string" || typeof reason !== "string") return undefined;
  return { ...(Array.isArray(history) ? history[0] : {}), queue, reason };
}

const take = (queue: Queue, show: (messages: Message[]) => void): Question => ({
  title: "Take messages out?",
  body: (
    <>
      <Subject name={queue.name}>
        They are shown here once, and are gone from the queue for good.
      </Subject>
      <Text name="count" label="How many" type="number" min={1} initial={1} required />
    </>
  ),
  submit: "Take",
  isDangerous: true,
  async run(values) {
    const taken = await getMessages(queue, values.number("count") ?? 1, false);
    show(taken);
    return `Took ${plural(taken.length, "message")}.`;
  },
});

function Obituary({
  of: { queue, reason, count: times, time },
  vhost,
}: {
  of: Death;
  vhost: string;
}) {
  return (
    <p class="note warn">
      <strong>Dead letter.</strong> {CAUSES.get(reason) ?? <Code of={reason} />} in{" "}
      <QueueLink vhost={vhost} name={queue} />
      {typeof times === "number" && times > 1 && `, ${count(times)} times, first`}
      {typeof time === "number" && ` at ${moment(time * 1000)}`}.
    </p>
  );
}

function MessageView({
  of: message,
  vhost,
  number,
}: {
  of: Message;
  vhost: string;
  number: number;
}) {
  const death = lastDeath(message);
  const properties = <Properties of={message.properties} />;
  return (
    <article class="message">
      <header>
        <strong>{number}.</strong> <span class="muted">Through</span>{" "}
        <ExchangeLink vhost={vhost} name={message.exchange} />{" "}
        <span class="muted">with the key</span> <Code of={message.routing_key} />{" "}
        {message.redelivered && <Badge>redelivered</Badge>}
      </header>
      {death && <Obituary of={death} vhost={vhost} />}
      {death ? (
        <details>
          <summary>Properties and headers</summary>
          {properties}
        </details>
      ) : (
        properties
      )}
      <Body of={message} />
    </article>
  );
}

export function Messages({ of: queue }: { of: Queue }) {
  const [shown, show] = useState<{ messages: Message[]; areGone?: boolean } | null>(null);
  const hasDeadLetters = shown && !shown.areGone && shown.messages.some(lastDeath);
  const actions = (
    <>
      {hasDeadLetters && (
        <Ask
          label="Send dead letters back"
          look="primary"
          question={() => sendBack(queue, () => show(null))}
        />
      )}
      <Ask
        label="Take out"
        look="risky"
        question={() => take(queue, (messages) => show({ messages, areGone: true }))}
      />
    </>
  );
  return (
    <Card title="Messages" actions={actions}>
      <Form
        isInline
        submit="Peek"
        run={async (values) =>
          show({ messages: await getMessages(queue, values.number("count") ?? 1, true) })
        }
      >
        <Text
          name="count"
          label="How many, from the head"
          type="number"
          min={1}
          initial={10}
          required
        />
      </Form>
      {typeof queue.delivery_limit === "number" ? (
        <p class="note warn">
          A peek counts as a delivery. After {queue.delivery_limit} of those, this queue drops or
          dead-letters a message.
        </p>
      ) : (
        <small>A peek leaves messages in their places, marked as redelivered.</small>
      )}
      {shown?.messages.length === 0 && <Empty title="No message is ready" />}
      {shown?.messages.map((message, at) => (
        <MessageView key={message} of={message} vhost={queue.vhost} number={at + 1} />
      ))}
    </Card>
  );
}
