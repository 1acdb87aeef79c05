// A live tail of what is published and delivered in a vhost.
import { useEffect, useState } from "preact/hooks";
import { clock, exchangeTitle } from "../core/format";
import { useResource } from "../core/resource";
import { useRole, useSession } from "../core/session";
import type { Message, Table, Vhost } from "../core/types";
import { Ask } from "../parts/dialog";
import { Text } from "../parts/fields";
import { Form } from "../parts/form";
import { Card, Heading } from "../parts/layout";
import { Body, excerpt, Properties } from "../parts/message";
import { Empty, Failure } from "../parts/states";
import { Badge, Code, Facts, Link, Name } from "../parts/text";
import { MOST_PER_POLL, tail } from "./firehose-tail";
import { setTracing } from "./vhosts";

const MOST_SHOWN = 200;

interface Trace {
  message: Message;
  seenAt: number;
}

/** Only the broker can publish to the trace exchange, so these can be trusted. */
interface TraceHeaders {
  exchange_name: string;
  routing_keys?: string[];
  routed_queues?: string[];
  properties?: Table;
  connection: string;
  user: string;
}

function TraceRow({ of: { message, seenAt } }: { of: Trace }) {
  const [isOpen, setOpen] = useState(false);
  const headers = message.properties.headers as unknown as TraceHeaders;
  const isPublish = message.routing_key.startsWith("publish.");
  const where = message.routing_key.replace(/^\w+\./, "");
  return (
    <details class="trace" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="muted">{clock(seenAt)}</span>
        <Badge tone={isPublish ? "good" : "plain"}>{isPublish ? "publish" : "deliver"}</Badge>
        <Name of={exchangeTitle(where)} />
        <Code of={headers.routing_keys?.join(", ") ?? ""} />
        <span class="muted">
          <Code of={excerpt(message)} />
        </span>
      </summary>
      {isOpen && (
        <div class="message">
          <Facts
            of={{
              Exchange: <Name of={exchangeTitle(headers.exchange_name)} />,
              "Routed to": headers.routed_queues && (
                <Name of={headers.routed_queues.join(", ") || "No queue"} />
              ),
              Connection: <Link to={["connections", headers.connection]} />,
              User: <Name of={headers.user} />,
            }}
          />
          <Properties of={headers.properties ?? {}} />
          <Body of={message} />
        </div>
      )}
    </details>
  );
}

function Tail({ vhost }: { vhost: string }) {
  const [key, setKey] = useState<string | null>(null);
  const [traces, setTraces] = useState<Trace[]>([]);
  const [status, setStatus] = useState<"stopped" | "listening" | "flooded">("stopped");
  const [failure, setFailure] = useState("");

  useEffect(() => {
    if (key === null) return;
    const stopping = new AbortController();
    setFailure("");
    tail(vhost, key, stopping.signal, (messages) => {
      const fresh = messages.map((message) => ({ message, seenAt: Date.now() })).reverse();
      setStatus(messages.length < MOST_PER_POLL ? "listening" : "flooded");
      if (fresh.length > 0) setTraces((older) => [...fresh, ...older].slice(0, MOST_SHOWN));
    }).catch((error) => {
      setFailure(error.message);
      setKey(null);
    });
    return () => {
      stopping.abort();
      setStatus("stopped");
    };
  }, [key]);

  const standing = status !== "stopped" && (
    <span class={`state ${status === "flooded" ? "warn" : "good"}`}>
      {status === "flooded" ? "Too many to show all: this is a sample" : "Listening"}
    </span>
  );
  return (
    <Card title="Tail" actions={standing}>
      <Form
        isInline
        submit={key === null ? "Start" : "Stop"}
        run={async ({ text }) => setKey(key === null ? text("key") : null)}
      >
        <Text
          name="key"
          label="What to follow"
          initial="#"
          required
          suggestions={["#", "publish.#", "deliver.#"]}
        />
      </Form>
      <small>
        <code>#</code> is everything; <code>publish.EXCHANGE</code> and <code>deliver.QUEUE</code>{" "}
        narrow it.
      </small>
      {failure && <Failure reason={failure} />}
      {traces.length === 0 && (
        <Empty title={key === null ? "Not started" : "Nothing has passed yet"} />
      )}
      <div>
        {traces.map((trace) => (
          <TraceRow key={trace} of={trace} />
        ))}
      </div>
    </Card>
  );
}

export function Firehose({ vhost: chosen }: { vhost?: string }) {
  const administers = useRole("administrator");
  const { vhosts } = useSession();
  const vhost = chosen ?? (vhosts.length === 1 ? vhosts[0] : undefined);
  const { data } = useResource<Vhost[]>("vhosts?columns=name,tracing&disable_stats=true");
  const found = data?.find(({ name }) => name === vhost);
  return (
    <>
      <Heading title="Firehose" about="Each publish and delivery in a vhost, as it happens." />
      {found && (
        <div class={`note row ${found.tracing ? "warn" : "plain"}`}>
          <span>
            <strong>Tracing is {found.tracing ? "on" : "off"}</strong> in <Name of={found.name} />.{" "}
            {found.tracing
              ? "It slows the vhost while anything listens, so turn it off afterwards."
              : "Nothing shows here until an administrator turns it on."}
          </span>
          {administers && (
            <Ask
              label={found.tracing ? "Turn off" : "Turn on"}
              question={() => setTracing(found)}
            />
          )}
        </div>
      )}
      {vhost ? (
        <Tail key={vhost} vhost={vhost} />
      ) : (
        <Empty title="Choose a vhost">The filter is at the top of the page.</Empty>
      )}
    </>
  );
}
