import { exchangePath, withQuery } from "../core/api";
import { exchangeTitle, rate } from "../core/format";
import { href } from "../core/location";
import { useResource } from "../core/resource";
import type { Exchange, Named } from "../core/types";
import { Chart } from "../parts/chart";
import { Ask, Delete } from "../parts/dialog";
import { type Period, PeriodChoice, REACH, usePeriod } from "../parts/history";
import { Card, Heading, Tabs } from "../parts/layout";
import { Loaded } from "../parts/states";
import { Entries, Facts, Name } from "../parts/text";
import { BindingList } from "./bindings";
import { ExchangeFeatures } from "./exchanges";
import { PolicyLink } from "./policies";
import { publish } from "./publish";
import { RoutingMap } from "./routing-map";

function Summary({ of: exchange, period }: { of: Exchange; period: Period }) {
  const lines = [
    { label: "Published", details: exchange.message_stats?.publish_in_details },
    { label: "Routed", details: exchange.message_stats?.publish_out_details },
  ];
  return (
    <div class="columns">
      <Card title="Message rates" actions={<PeriodChoice period={period} />}>
        <Chart lines={lines} periodS={period.ageS} isRate format={rate} />
      </Card>
      <Card title="Settings">
        <Facts
          of={{
            Arguments: <Entries of={exchange.arguments} none="None" />,
            Policy: <PolicyLink vhost={exchange.vhost} name={exchange.policy} />,
          }}
        />
      </Card>
    </div>
  );
}

export function ExchangePage({ vhost, name: inPath }: Named) {
  const period = usePeriod(REACH.queue);
  const target = exchangePath(vhost, inPath);
  const resource = useResource<Exchange>(withQuery(target, period.query));
  return (
    <Loaded from={resource} noun="exchange">
      {(exchange) => {
        const { name } = exchange;
        const isBuiltIn = !name || name.startsWith("amq.");
        return (
          <>
            <Heading
              title={exchangeTitle(name)}
              parent="Exchanges"
              about={
                <>
                  <ExchangeFeatures of={exchange} />
                  <span>
                    vhost <Name of={vhost} />
                  </span>
                </>
              }
            >
              {!exchange.internal && <Ask label="Publish" question={() => publish(exchange)} />}
              {!isBuiltIn && (
                <Delete
                  noun="exchange"
                  name={name}
                  target={target}
                  consequence="Its bindings go with it."
                  leaveFor={href(["exchanges"])}
                />
              )}
            </Heading>
            <Tabs
              of={{
                Routing: (
                  <>
                    <RoutingMap of={exchange} />
                    <Summary of={exchange} period={period} />
                  </>
                ),
                Bindings: name && (
                  <BindingList
                    source={`${target}/bindings/source`}
                    given={{ vhost, source: name }}
                  />
                ),
                "Bound to": name && (
                  <BindingList
                    source={`${target}/bindings/destination`}
                    given={{ vhost, destination: name, destination_type: "exchange" }}
                  />
                ),
              }}
            />
          </>
        );
      }}
    </Loaded>
  );
}
