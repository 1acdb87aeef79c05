// Moving a queue's messages to another, or its dead letters back.
import { useEffect, useState } from "preact/hooks";
import { api, path } from "../core/api";
import { count, plural } from "../core/format";
import type { Resource } from "../core/resource";
import type { Named, Queue } from "../core/types";
import { type Question, Subject } from "../parts/dialog";
import { Check, Text } from "../parts/fields";
import { NameField } from "../parts/name-field";
import { Loaded } from "../parts/states";
import { Name } from "../parts/text";

const MOST_SURVEYED = 10_000;

interface Outcome {
  moved: number;
  kept: number;
  reason?: string;
  unlisted: Record<string, { messages: number; dead_letters: boolean }>;
}

async function transfer(
  { vhost, name }: Named,
  verb: string,
  order: object,
  cancelled: AbortSignal,
) {
  const { moved, kept, reason } = await api
    .post<Outcome>(path`queues/${vhost}/${name}/${verb}`, order, cancelled)
    .catch((error) => {
      throw cancelled.aborted ? new Error("The move is stopped. What has not moved stays.") : error;
    });
  const done = `Moved ${plural(moved, "message")}.`;
  if (!reason) return done;
  throw new Error(
    kept
      ? `${done} ${count(kept)} stayed, the first because ${reason}.`
      : `${done} It stopped: ${reason}.`,
  );
}

const HowMany = () => (
  <Text
    name="count"
    label="How many"
    type="number"
    min={1}
    placeholder="All"
    hint="From the head of the queue."
  />
);

export const move = (queue: Queue): Question => ({
  title: "Move messages",
  body: (
    <>
      <Subject name={queue.name}>
        Each leaves this queue only once the other has confirmed it.
      </Subject>
      <NameField name="destination" label="To the queue" list={path`queues/${queue.vhost}`} />
      <HowMany />
    </>
  ),
  submit: "Move",
  run: (values, cancelled) =>
    transfer(
      queue,
      "move",
      { destination: values.text("destination"), count: values.number("count") },
      cancelled,
    ),
});

/** Sending back to no queue moves nothing, and tells where the dead letters would go. */
function useSurvey({ vhost, name }: Named): Resource<Outcome> {
  const [survey, setSurvey] = useState<Resource<Outcome>>({});
  useEffect(() => {
    const closed = new AbortController();
    const order = { destinations: [], count: MOST_SURVEYED };
    api.post<Outcome>(path`queues/${vhost}/${name}/send-back`, order, closed.signal).then(
      (data) => setSurvey({ data }),
      (error) => setSurvey({ error }),
    );
    return () => closed.abort();
  }, [vhost, name]);
  return survey;
}

function Destinations({ of: queue }: { of: Queue }) {
  return (
    <Loaded from={useSurvey(queue)}>
      {({ kept, unlisted }) => (
        <fieldset>
          <legend>Back to these queues</legend>
          {Object.entries(unlisted).map(([name, { messages, dead_letters }]) => (
            <Check
              key={name}
              name="destinations"
              value={JSON.stringify(name)} // a form would alter line breaks
              initial={dead_letters}
              label={<Name of={name} />}
              hint={`${plural(messages, "message")}${dead_letters ? "" : ", but it has no dead-letter exchange: the header may be forged"}`}
            />
          ))}
          {Object.keys(unlisted).length === 0 && (
            <span class="muted">None of the ready messages names a queue that exists.</span>
          )}
          {kept >= MOST_SURVEYED && <small>Among the first {count(MOST_SURVEYED)} messages.</small>}
        </fieldset>
      )}
    </Loaded>
  );
}

export const sendBack = (queue: Queue, then: () => void): Question => ({
  title: "Send dead letters back?",
  body: (
    <>
      <Subject name={queue.name}>
        Each returns to the queue where its header says that it died, if that queue is ticked. The
        others stay here.
      </Subject>
      <Destinations of={queue} />
      <HowMany />
    </>
  ),
  submit: "Send back",
  async run(values, cancelled) {
    const destinations = values.all("destinations").map((name) => JSON.parse(name));
    if (destinations.length === 0) throw new Error("Tick at least one queue.");
    const order = { destinations, count: values.number("count") };
    return transfer(queue, "send-back", order, cancelled).finally(then);
  },
});
