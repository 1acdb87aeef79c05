// Small pieces of text: names, links to things, badges, and tables of values.
import type { ComponentChildren } from "preact";
import { exchangeTitle, visible } from "../core/format";
import { writeValue } from "../core/json";
import { href } from "../core/location";
import { useRole } from "../core/session";
import type { Named, Table } from "../core/types";

export type Tone = "good" | "warn" | "bad" | "plain";

/** Text that a user or a client chose. */
export function Name({ of }: { of: string }) {
  return <bdi class="name">{visible(of)}</bdi>;
}

export function Code({ of }: { of: string }) {
  return of ? <code class="name">{visible(of)}</code> : <span class="muted">(empty)</span>;
}

export function Link({ to, text }: { to: string[]; text?: string }) {
  return (
    <a href={href(to)}>
      <Name of={text ?? to.at(-1) ?? ""} />
    </a>
  );
}

export const queuePlace = ({ vhost, name }: Named) => ["queues", vhost, name];
export const exchangePlace = ({ vhost, name }: Named) => [
  "exchanges",
  vhost,
  name || "amq.default",
];

export const QueueLink = (queue: Named) => <Link to={queuePlace(queue)} />;

export function ExchangeLink(exchange: Named) {
  return <Link to={exchangePlace(exchange)} text={exchangeTitle(exchange.name)} />;
}

export function NodeLink({ name }: { name: string }) {
  return useRole("monitoring") ? <Link to={["nodes", name]} /> : <Name of={name} />;
}

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** A badge for each text; anything false is left out. */
export function Badges({ of }: { of: (string | false | null | undefined)[] }) {
  return (
    <span class="badges">
      {of.map((text) => text && <Badge key={text}>{visible(text)}</Badge>)}
    </span>
  );
}

const TONES: Record<string, Tone> = {
  running: "good",
  up: "good",
  passed: "good",
  "in sync": "good",
  down: "bad",
  error: "bad",
  failed: "bad",
  blocked: "bad",
  minority: "bad",
  unreachable: "bad",
};

export function State({ of }: { of: string }) {
  return <span class={`state ${TONES[of] ?? "warn"}`}>{of}</span>;
}

export function Entries({ of, none = "–" }: { of: Table; none?: string }) {
  const entries = Object.entries(of);
  if (entries.length === 0) return <span class="muted">{none}</span>;
  return (
    <ul class="entries">
      {entries.map(([key, value]) => (
        <li key={key}>
          <span class="muted">
            <Name of={key} />:
          </span>{" "}
          <Code of={writeValue(value)} />
        </li>
      ))}
    </ul>
  );
}

/** Those without a value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(of).map(
        ([term, value]) =>
          (value || value === 0) && (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
