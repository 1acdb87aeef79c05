// Follows an exchange's bindings, and those of the exchanges that they lead to.
import { api, exchangePath, unlessGone } from "../core/api";
import { writeValue } from "../core/json";
import type { Binding, Exchange, Named, Page, Policy } from "../core/types";

const MOST_BINDINGS_EACH = 30;
const MOST_EXCHANGES = 12;

export interface Stop {
  id: string;
  kind: "queue" | "exchange";
  name: string;
  /** How many bindings away from the first exchange it is. */
  rank: number;
  type?: string;
  /** The keys or arguments of the bindings that lead to it. */
  keys: string[];
  /** Of an exchange: how many of its bindings are not in the graph. */
  undrawn?: number;
}

export interface Graph {
  stops: Stop[];
  edges: { from: string; to: string; isAlternate: boolean }[];
}

export const stopId = (kind: Stop["kind"], name: string) => `${kind} ${name}`;

function describe({ routing_key, arguments: table }: Binding): string {
  const conditions = Object.entries(table).map(([key, value]) => `${key}=${writeValue(value)}`);
  return [routing_key, ...conditions].filter(Boolean).join(" ");
}

function alternateOf(exchange: Exchange, policies: Policy[]): unknown {
  const policy = policies.find(({ name }) => name === exchange.policy);
  return exchange.arguments["alternate-exchange"] ?? policy?.definition["alternate-exchange"];
}

export async function loadGraph(
  { vhost, name }: Named,
  policies: Policy[],
  signal: AbortSignal,
): Promise<Graph> {
  const stops = new Map<string, Stop>();
  const edges: Graph["edges"] = [];
  const reach = (kind: Stop["kind"], name: string, from?: Stop, key = "", isAlternate = false) => {
    const id = stopId(kind, name);
    const stop = stops.get(id) ?? { id, kind, name, rank: from ? from.rank + 1 : 0, keys: [] };
    stops.set(id, stop);
    if (key && !stop.keys.includes(key)) stop.keys.push(key);
    if (from) edges.push({ from: from.id, to: id, isAlternate });
  };

  reach("exchange", name);
  let followed = 0;
  // A Map's iterator also visits what is added meanwhile.
  for (const stop of stops.values()) {
    if (stop.kind === "queue" || followed++ >= MOST_EXCHANGES) continue;
    const target = exchangePath(vhost, stop.name);
    const found = await Promise.all([
      api.get<Exchange>(`${target}?disable_stats=true`, signal),
      api.get<Page<Binding>>(
        `${target}/bindings/source?page=1&page_size=${MOST_BINDINGS_EACH}&sort=destination_type`,
        signal,
      ),
    ]).catch(unlessGone);
    stop.type = found ? found[0].type : "missing";
    if (!found) continue;
    const [exchange, { items, total_count }] = found;
    stop.undrawn = total_count - items.length;
    for (const binding of items)
      reach(binding.destination_type, binding.destination, stop, describe(binding));
    const alternate = alternateOf(exchange, policies);
    if (typeof alternate === "string")
      reach("exchange", alternate, stop, "(if nothing matches)", true);
  }
  return { stops: [...stops.values()], edges };
}
