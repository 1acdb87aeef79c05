// The usual charts, and the choice of their period.
import type { Query } from "../core/api";
import { count, rate } from "../core/format";
import { setQuery, usePlace } from "../core/location";
import type { Backlog, MessageStats } from "../core/types";
import { Chart } from "./chart";
import { Card } from "./layout";

const PERIODS = [
  { label: "1 min", ageS: 60, stepS: 5 },
  { label: "10 min", ageS: 600, stepS: 5 },
  { label: "1 hour", ageS: 3600, stepS: 60 },
  { label: "8 hours", ageS: 28_800, stepS: 600 },
  { label: "1 day", ageS: 86_400, stepS: 1800 },
] as const;

/** How far back the broker remembers each kind of thing, in seconds. */
export const REACH = { node: 86_400, queue: 3600, client: 600 };

export interface Period {
  ageS: number;
  reachS: number;
  /** Asks the API for the samples. */
  query: Query;
}

export function usePeriod(reachS: number): Period {
  const wanted = Number(usePlace().query.period);
  const { ageS, stepS } =
    PERIODS.find((each) => each.ageS === wanted && wanted <= reachS) ?? PERIODS[0];
  const query = ["lengths", "msg_rates", "data_rates", "node_stats"].flatMap((kind) => [
    [`${kind}_age`, ageS + stepS], // a rate takes two samples
    [`${kind}_incr`, stepS],
  ]);
  return { ageS, reachS, query: Object.fromEntries(query) };
}

export function PeriodChoice({ period }: { period: Period }) {
  return (
    <select
      aria-label="Period"
      value={period.ageS}
      onInput={(event) => setQuery({ period: event.currentTarget.value })}
    >
      {PERIODS.filter(({ ageS }) => ageS <= period.reachS).map(({ label, ageS }) => (
        <option key={ageS} value={ageS}>
          Last {label}
        </option>
      ))}
    </select>
  );
}

interface RatesProps {
  title?: string;
  of?: MessageStats;
  period: Period;
}

export function RatesCard({ title = "Message rates", of, period }: RatesProps) {
  const lines = [
    { label: "Published", details: of?.publish_details },
    { label: "Delivered", details: of?.deliver_get_details },
    { label: "Acknowledged", details: of?.ack_details },
    { label: "Redelivered", details: of?.redeliver_details },
  ];
  return (
    <Card title={title} actions={<PeriodChoice period={period} />}>
      <Chart lines={lines} periodS={period.ageS} isRate format={rate} />
    </Card>
  );
}

export function BacklogCard({ of, period }: { of: Backlog; period: Period }) {
  const lines = [
    { label: "Ready", details: of.messages_ready_details, present: of.messages_ready },
    {
      label: "Unacknowledged",
      details: of.messages_unacknowledged_details,
      present: of.messages_unacknowledged,
    },
  ];
  return (
    <Card title="Backlog">
      <Chart lines={lines} periodS={period.ageS} format={count} />
    </Card>
  );
}
