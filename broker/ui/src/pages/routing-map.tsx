// A drawing of where an exchange leads, on which the broker's own router shows the way of a key.
import { useEffect, useState } from "preact/hooks";
import { api, exchangePath, path } from "../core/api";
import { count, plural } from "../core/format";
import { setQuery, usePlace } from "../core/location";
import type { Resource } from "../core/resource";
import type { Exchange, Policy } from "../core/types";
import { Pairs, Text, type Values } from "../parts/fields";
import { Form } from "../parts/form";
import { Card } from "../parts/layout";
import { Picture, type Wire } from "../parts/picture";
import { Loaded } from "../parts/states";
import { Code, ExchangeLink, QueueLink } from "../parts/text";
import { type Graph, loadGraph, type Stop, stopId } from "./routing-graph";

const MOST_NAMED = 20;

interface Outcome {
  queues: string[];
  exchanges: string[];
  delayed_by: string[];
}

function useGraph(exchange: Exchange, outcome?: Outcome): Resource<Graph> {
  const [graph, setGraph] = useState<Resource<Graph>>({});
  useEffect(() => {
    const loading = new AbortController();
    const { signal } = loading;
    api
      .get<Policy[]>(path`policies/${exchange.vhost}`, signal)
      .then((policies) => loadGraph(exchange, policies, signal))
      .then(
        (data) => setGraph({ data }),
        (error) => signal.aborted || setGraph({ error }),
      );
    return () => loading.abort();
  }, [exchange.vhost, exchange.name, exchange.policy, outcome]);
  return graph;
}

function StopBox({ of: stop, vhost, look }: { of: Stop; vhost: string; look: string }) {
  const Link = stop.kind === "queue" ? QueueLink : ExchangeLink;
  return (
    <div class={`box ${look}`} data-box={stop.id}>
      <span>
        <strong>
          <Link vhost={vhost} name={stop.name} />
        </strong>{" "}
        <small>{[stop.type, stop.kind].join(" ")}</small>
      </span>
      {stop.keys.length > 0 && (
        <span class="keys">
          {stop.keys.map((key) => (
            <Code key={key} of={key} />
          ))}
        </span>
      )}
      {Boolean(stop.undrawn) && (
        <small>{count(stop.undrawn)} more of its bindings are not drawn.</small>
      )}
    </div>
  );
}

function Drawing({
  graph,
  exchange,
  outcome,
}: {
  graph: Graph;
  exchange: Exchange;
  outcome?: Outcome;
}) {
  const reached = new Set(
    outcome && [
      ...[exchange.name, ...outcome.exchanges].map((name) => stopId("exchange", name)),
      ...outcome.queues.map((name) => stopId("queue", name)),
    ],
  );
  const wires = graph.edges.map(
    ({ from, to, isAlternate }): Wire => ({
      from,
      to,
      look: reached.has(from) && reached.has(to) ? "live" : isAlternate ? "faint" : undefined,
    }),
  );
  const ranks = [...new Set(graph.stops.map(({ rank }) => rank))];
  const lookOf = ({ id }: Stop) => (!outcome ? "" : reached.has(id) ? "live" : "passed-over");
  return (
    <div class="scroller">
      <Picture kind="map" wires={wires}>
        {ranks.map((rank) => (
          <div class="rank" key={rank}>
            {graph.stops
              .filter((stop) => stop.rank === rank)
              .map((stop) => (
                <StopBox key={stop.id} of={stop} vhost={exchange.vhost} look={lookOf(stop)} />
              ))}
          </div>
        ))}
        {graph.stops.length === 1 && <p class="muted">Nothing is bound to it.</p>}
      </Picture>
    </div>
  );
}

function Verdict({ of: { queues, delayed_by }, vhost }: { of: Outcome; vhost: string }) {
  if (queues.length + delayed_by.length === 0)
    return (
      <p class="note warn" role="status">
        <strong>It would reach no queue,</strong> and be dropped or returned.
      </p>
    );
  return (
    <p class="note good" role="status">
      <strong>
        It would reach {plural(queues.length, "queue")}
        {delayed_by.length > 0 && " at once"}
      </strong>
      {queues
        .slice(0, MOST_NAMED)
        .map((name, at) => [at ? ", " : ": ", <QueueLink key={name} vhost={vhost} name={name} />])}
      {queues.length > MOST_NAMED && " and others"}
      {delayed_by.map((name) => [
        ", and wait in ",
        <ExchangeLink key={name} vhost={vhost} name={name} />,
      ])}
    </p>
  );
}

export function RoutingMap({ of: exchange }: { of: Exchange }) {
  const { key } = usePlace().query;
  const [outcome, setOutcome] = useState<Outcome | undefined>(undefined);
  const graph = useGraph(exchange, outcome);
  const readsHeaders = graph.data?.stops.some(
    ({ type }) => type === "headers" || type?.startsWith("x-"),
  );

  async function test(values: Values) {
    setQuery({ key: values.text("key") });
    const message = {
      routing_key: values.text("key"),
      properties: { headers: values.pairs("headers") },
    };
    setOutcome(
      await api.post<Outcome>(`${exchangePath(exchange.vhost, exchange.name)}/route`, message),
    );
  }

  return (
    <Card title="Routing map">
      <Form isInline submit="Test" run={test}>
        <Text name="key" label="Where would this key go?" initial={key} placeholder="Routing key" />
        {readsHeaders && <Pairs name="headers" label="With these headers" />}
      </Form>
      {outcome && <Verdict of={outcome} vhost={exchange.vhost} />}
      <Loaded from={graph}>
        {(data) => <Drawing graph={data} exchange={exchange} outcome={outcome} />}
      </Loaded>
    </Card>
  );
}
