// A node's health checks, run when asked for: some of them walk every queue.
import { useState } from "preact/hooks";
import { type ApiError, api, path, withQuery } from "../core/api";
import { count } from "../core/format";
import { Text, type Values } from "../parts/fields";
import { Form } from "../parts/form";
import { Card } from "../parts/layout";
import { Empty } from "../parts/states";
import { DataTable } from "../parts/table";
import { Name, State } from "../parts/text";

const MOST_NAMED = 5;

interface Result {
  claim: string;
  hasPassed: boolean;
  remark: string;
}

function explain({ message, answer }: ApiError): string {
  const queues = (answer.queues ?? []) as { readable_name: string }[];
  const names = queues.slice(0, MOST_NAMED).map(({ readable_name }) => readable_name);
  const others = queues.length > MOST_NAMED ? " and others" : "";
  return names.length ? `${message}: ${names.join(", ")}${others}` : message;
}

function runAll(node: string, days: number): Promise<Result[]> {
  const ask = (target: string) => api.get<{ reason?: string }>(target).then(({ reason }) => reason);
  const check = (name: string) => ask(withQuery(`health/checks/${name}`, { node }));
  const checks = {
    "It answers over AMQP": api
      .post<{ round_trip_us: number }>(withQuery("node/ping", { node }))
      .then(({ round_trip_us }) => `in ${count(round_trip_us)} µs`),
    "It listens for AMQP": check("protocol-listener/amqp").catch(() =>
      check("protocol-listener/amqps"),
    ),
    "It is healthy, and not cut off": ask(path`healthchecks/node/${node}`),
    "It has no alarm": check("local-alarms"),
    "No node has an alarm": check("alarms"),
    "Its vhosts run": check("virtual-hosts"),
    [`No certificate expires within ${days} days`]: check(`certificate-expiration/${days}/days`),
    "Every durable queue can spare it": check("node-is-quorum-critical"),
    "Every mirrored classic queue can spare it": check("node-is-mirror-sync-critical"),
  };
  return Promise.all(
    Object.entries(checks).map(([claim, answer]) =>
      answer.then(
        (remark = "") => ({ claim, hasPassed: true, remark }),
        (error) => ({ claim, hasPassed: false, remark: explain(error) }),
      ),
    ),
  );
}

export function Checks({ node }: { node: string }) {
  const [results, setResults] = useState<Result[] | null>(null);
  const run = async (values: Values) => setResults(await runAll(node, values.number("days") ?? 0));
  return (
    <Card title="Health checks">
      <Form isInline submit="Run the checks" run={run}>
        <Text
          name="days"
          label="Certificate margin, in days"
          type="number"
          min={0}
          initial={28}
          required
        />
      </Form>
      {results ? (
        <DataTable<Result>
          rows={results}
          identify={({ claim }) => claim}
          columns={[
            { title: "Check", cell: ({ claim }) => claim },
            {
              title: "Result",
              cell: ({ hasPassed, remark }) => (
                <>
                  <State of={hasPassed ? "passed" : "failed"} />{" "}
                  <span class={hasPassed ? "muted" : "reason"}>
                    {remark && <Name of={remark} />}
                  </span>
                </>
              ),
            },
          ]}
        />
      ) : (
        <Empty title="Not run yet">Run them before you stop or upgrade this node.</Empty>
      )}
    </Card>
  );
}
