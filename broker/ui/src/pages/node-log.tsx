// The latest lines of a node's log.
import { withQuery } from "../core/api";
import { clock, moment } from "../core/format";
import { setQuery, usePlace } from "../core/location";
import { useResource } from "../core/resource";
import type { Node } from "../core/types";
import { Ask } from "../parts/dialog";
import { Card } from "../parts/layout";
import { Empty, Loaded } from "../parts/states";
import { Badge, Code, type Tone } from "../parts/text";
import { Order, setLogLevel } from "./node-orders";

const TONES: Record<string, Tone> = { warning: "warn", error: "bad" };

interface Line {
  timestamp: number;
  level: string;
  msg: string;
}

function Lines({ of }: { of: Line[] }) {
  if (of.length === 0) return <Empty title="No lines" />;
  return (
    <ol class="log">
      {of.toReversed().map(({ timestamp, level, msg }) => (
        <li key={`${timestamp} ${msg}`}>
          <time class="muted" title={moment(timestamp)}>
            {clock(timestamp)}
          </time>
          <Badge tone={TONES[level]}>{level}</Badge>
          <Code of={msg} />
        </li>
      ))}
    </ol>
  );
}

export function Log({ of: { name, log_files } }: { of: Node }) {
  const { search = "" } = usePlace().query;
  const log = useResource<Line[]>(withQuery("node/log", { node: name }));
  const matches = ({ level, msg }: Line) =>
    `${level} ${msg}`.toLowerCase().includes(search.toLowerCase());
  const actions = (
    <>
      <Ask label="Log level" question={() => setLogLevel(name)} />
      {Boolean(log_files?.length) && <Order node={name} order="rotate-logs" />}
    </>
  );
  return (
    <Card title="The latest lines, newest first" actions={actions}>
      <input
        type="search"
        aria-label="Search the log"
        placeholder="Search the log"
        value={search}
        onInput={(event) => setQuery({ search: event.currentTarget.value })}
      />
      <Loaded from={log}>{(lines) => <Lines of={lines.filter(matches)} />}</Loaded>
    </Card>
  );
}
