import { inVhost, path } from "../core/api";
import { count } from "../core/format";
import { readValue, writeValue } from "../core/json";
import { useRole } from "../core/session";
import type { FederationLink, Parameter, Table } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Pairs, Text, VhostChoice } from "../parts/fields";
import { Heading, Tabs } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Code, Entries, ExchangeLink, Name, NodeLink, QueueLink } from "../parts/text";
import {
  hidePasswords,
  LinkState,
  parameterPath,
  Restart,
  saveParameter,
  without,
} from "./link-settings";

const COMPONENT = "federation-upstream";
const KEYS = [
  "exchange",
  "queue",
  "max-hops",
  "expires",
  "message-ttl",
  "queue-type",
  "prefetch-count",
  "reconnect-delay",
  "ack-mode",
  "trust-user-id",
];
const HOW =
  "Name an upstream, and then give exchanges or queues a policy with the key federation-upstream.";

type Upstream = Parameter<Table>;

const edit = (old?: Upstream): Question => ({
  title: old ? "Edit upstream" : "New upstream",
  body: (
    <>
      {old ? <Subject name={old.name} /> : <Text name="name" label="Name" required />}
      <VhostChoice fixed={old?.vhost} />
      <Text
        name="uri"
        label="URI"
        initial={old && writeValue(old.value.uri)}
        placeholder="amqps://user:password@host"
        required
      />
      <Pairs
        name="others"
        label="Other settings"
        initial={without(old?.value ?? {}, ["uri"])}
        suggestions={KEYS}
      />
    </>
  ),
  submit: "Save",
  async run(values) {
    const value = { uri: readValue(values.text("uri")), ...values.pairs("others") };
    await saveParameter(
      COMPONENT,
      old ?? { vhost: values.text("vhost"), name: values.text("name") },
      value,
      !old,
    );
    return "The upstream is saved.";
  },
});

function Upstreams({ vhost }: { vhost?: string }) {
  return (
    <List<Upstream>
      noun="upstreams"
      source={inVhost(`parameters/${COMPONENT}`, vhost)}
      identify={byName}
      hint={HOW}
      actions={<Ask label="New upstream" look="primary" question={() => edit()} />}
      columns={[
        { title: "Name", sort: "name", cell: ({ name }) => <Name of={name} /> },
        useVhostColumn(),
        { title: "URI", cell: ({ value }) => <Code of={hidePasswords(writeValue(value.uri))} /> },
        {
          title: "Settings",
          isMinor: true,
          cell: ({ value }) => <Entries of={without(value, ["uri"])} />,
        },
        {
          title: "",
          cell: (upstream) => (
            <>
              <Ask label="Edit" look="quiet" question={() => edit(upstream)} />
              <Delete
                noun="upstream"
                name={upstream.name}
                target={parameterPath(COMPONENT, upstream)}
                consequence="Its links stop."
              />
            </>
          ),
        },
      ]}
    />
  );
}

function Links({ vhost }: { vhost?: string }) {
  return (
    <List<FederationLink>
      noun="links"
      source={inVhost("federation-links", vhost)}
      searchIn="upstream,exchange,queue"
      identify={({ vhost, id }) => [vhost, id]}
      hint={HOW}
      columns={[
        {
          title: "Into",
          cell: ({ vhost, queue, exchange = "" }) =>
            queue ? (
              <QueueLink vhost={vhost} name={queue} />
            ) : (
              <ExchangeLink vhost={vhost} name={exchange} />
            ),
        },
        useVhostColumn(),
        { title: "Upstream", sort: "upstream", cell: ({ upstream }) => <Name of={upstream} /> },
        {
          title: "State",
          sort: "status",
          cell: ({ status, error }) => <LinkState state={status} reason={error} />,
        },
        {
          title: "Node",
          sort: "node",
          isMinor: true,
          cell: ({ node }) => <NodeLink name={node} />,
        },
        {
          title: "Moved",
          sort: "forwarded",
          isNumber: true,
          isMinor: true,
          cell: ({ forwarded }) => count(forwarded),
        },
        useRole("policymaker") && {
          title: "",
          cell: (link) => (
            <Restart
              name={link.upstream}
              target={path`federation-links/vhost/${link.vhost}/${link.id}/${link.node}`}
            />
          ),
        },
      ]}
    />
  );
}

export function Federation({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Federation" />
      <Tabs
        of={{
          Links: useRole("monitoring") && <Links vhost={vhost} />,
          Upstreams: useRole("policymaker") && <Upstreams vhost={vhost} />,
        }}
      />
    </>
  );
}
