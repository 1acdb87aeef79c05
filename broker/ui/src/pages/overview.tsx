import { withQuery } from "../core/api";
import { count } from "../core/format";
import { href } from "../core/location";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import type { Node, Overview } from "../core/types";
import { BacklogCard, RatesCard, REACH, usePeriod } from "../parts/history";
import { Card, Figure, Heading } from "../parts/layout";
import { Loaded } from "../parts/states";
import { NodeTable } from "./nodes";
import { Problems } from "./problems";

const TOTALS = ["Queues", "Exchanges", "Connections", "Channels", "Consumers"] as const;

function Totals({ of }: { of: Overview["object_totals"] }) {
  return (
    <div class="figures">
      {TOTALS.map((label) => {
        const word = label.toLowerCase() as keyof typeof of;
        return (
          word in of && (
            <Figure
              key={word}
              label={label}
              value={count(of[word])}
              to={href([word], { vhost: "" })}
            />
          )
        );
      })}
    </div>
  );
}

export function OverviewPage() {
  const period = usePeriod(REACH.node);
  const seesNodes = useRole("monitoring");
  const overview = useResource<Overview>(withQuery("overview", period.query));
  const nodes = useResource<Node[]>(seesNodes ? "nodes" : null);
  return (
    <>
      <Heading title="Overview" />
      <Problems nodes={nodes} />
      <Loaded from={overview}>
        {({ message_stats, queue_totals, object_totals }) => (
          <>
            <div class="columns">
              <RatesCard of={message_stats} period={period} />
              <BacklogCard of={queue_totals} period={period} />
            </div>
            <Totals of={object_totals} />
          </>
        )}
      </Loaded>
      {seesNodes && (
        <Card title="Nodes">
          <Loaded from={nodes}>{(all) => <NodeTable nodes={all} />}</Loaded>
        </Card>
      )}
    </>
  );
}
