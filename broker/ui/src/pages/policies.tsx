import { api, inVhost, path } from "../core/api";
import { count } from "../core/format";
import { href } from "../core/location";
import { useResource, useSettled } from "../core/resource";
import { useRole } from "../core/session";
import type { Page, Policy } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Choice, Pairs, Text, useValues, type Values, VhostChoice } from "../parts/fields";
import { Heading, Tabs } from "../parts/layout";
import { byName, List, useVhostColumn } from "../parts/list";
import { Badge, Code, Entries, Name } from "../parts/text";

const MOST_PREVIEWED = 50;

const KEYS = [
  "message-ttl",
  "expires",
  "max-length",
  "max-length-bytes",
  "overflow",
  "dead-letter-exchange",
  "dead-letter-routing-key",
  "delivery-limit",
  "consumer-timeout",
  "queue-mode",
  "alternate-exchange",
  "shards-per-node",
  "federation-upstream",
  "federation-upstream-set",
  "queue-leader-locator",
  "ha-mode",
  "ha-params",
  "ha-sync-mode",
  "target-group-size",
];
const QUEUE_TARGETS = ["queues", "classic_queues", "quorum_queues"];

/** The API takes more than is offered, such as `streams`, and an edit must keep that. */
function targetsOf(isOperator: boolean, old?: Policy) {
  const offered = isOperator ? QUEUE_TARGETS : ["all", "exchanges", ...QUEUE_TARGETS];
  return [...new Set([...offered, old?.["apply-to"] ?? "queues"])];
}

const listOf = (isOperator: boolean) => (isOperator ? "operator-policies" : "policies");

export function PolicyLink({
  vhost,
  name,
  isOperator,
}: {
  vhost: string;
  name?: string | null;
  isOperator?: boolean;
}) {
  if (!name) return <span class="muted">None</span>;
  return (
    <a
      href={href(["policies"], { vhost, search: name, tab: isOperator ? "operator-policies" : "" })}
    >
      <Name of={name} />
    </a>
  );
}

const read = (values: Values) => ({
  pattern: values.text("pattern"),
  "apply-to": values.text("apply-to"),
  priority: values.number("priority") ?? 0,
  definition: values.pairs("definition"),
});

interface Match {
  name: string;
  kind: string;
  outranked_by: string | null;
}

/** What the broker's own matcher makes of the policy as it is typed. */
function Preview({ name, isOperator }: { name?: string; isOperator: boolean }) {
  const values = useValues();
  const [vhost, body] = useSettled(
    [
      values.text("vhost"),
      { ...read(values), name: name ?? values.text("name"), operator: isOperator },
    ] as const,
    200,
  );
  const target =
    vhost && body.pattern
      ? `${path`policy-matches/${vhost}`}?page=1&page_size=${MOST_PREVIEWED}`
      : null;
  const { data, error } = useResource<Page<Match>>(target, { body, everyMs: 60_000 });
  return (
    <section class="matches" aria-label="Matches" aria-live="polite">
      {error && <span class="reason">{error.message}</span>}
      {!error && !data && <span class="muted">What the pattern matches shows here.</span>}
      {data && (
        <>
          <strong>
            {data.total_count ? `It matches ${count(data.total_count)}` : "It matches nothing yet"}
          </strong>
          <ul>
            {data.items.map((match) => (
              <li key={`${match.kind} ${match.name}`}>
                <Badge>{match.kind}</Badge> <Name of={match.name} />{" "}
                {match.outranked_by !== null && (
                  <small>
                    but obeys <Name of={match.outranked_by} />
                  </small>
                )}
              </li>
            ))}
          </ul>
        </>
      )}
    </section>
  );
}

const edit = (isOperator: boolean, old?: Policy): Question => ({
  title: `${old ? "Edit" : "New"} ${isOperator ? "operator policy" : "policy"}`,
  body: (
    <>
      {old ? <Subject name={old.name} /> : <Text name="name" label="Name" required />}
      <div class="side-by-side">
        <VhostChoice fixed={old?.vhost} />
        <Choice
          name="apply-to"
          label="Applies to"
          options={targetsOf(isOperator, old)}
          initial={old?.["apply-to"] ?? "queues"}
        />
        <Text
          name="priority"
          label="Priority"
          type="number"
          step="any"
          initial={old?.priority ?? 0}
        />
      </div>
      <Text
        name="pattern"
        label="Pattern"
        initial={old?.pattern}
        placeholder="^orders\."
        required={!old}
      />
      <Preview name={old?.name} isOperator={isOperator} />
      <Pairs name="definition" label="Definition" initial={old?.definition} suggestions={KEYS} />
    </>
  ),
  submit: "Save",
  async run(values) {
    const target =
      listOf(isOperator) + path`/${values.text("vhost")}/${old?.name ?? values.text("name")}`;
    await (old ? api.put : api.create)(target, read(values));
    return "The policy is saved.";
  },
});

function PolicyList({ vhost, isOperator }: { vhost?: string; isOperator: boolean }) {
  const mayChange = useRole(isOperator ? "administrator" : "policymaker");
  const noun = isOperator ? "operator policy" : "policy";
  return (
    <List<Policy>
      noun={isOperator ? "operator policies" : "policies"}
      source={inVhost(listOf(isOperator), vhost)}
      identify={byName}
      hint={
        isOperator
          ? "They set bounds that policies and arguments cannot exceed."
          : "A policy gives its settings to every queue or exchange whose name it matches."
      }
      actions={
        mayChange && <Ask label={`New ${noun}`} look="primary" question={() => edit(isOperator)} />
      }
      columns={[
        { title: "Name", sort: "name", cell: ({ name }) => <Name of={name} /> },
        useVhostColumn(),
        { title: "Pattern", sort: "pattern", cell: ({ pattern }) => <Code of={pattern} /> },
        {
          title: "Applies to",
          sort: "apply-to",
          isMinor: true,
          cell: (policy) => policy["apply-to"].replace("_", " "),
        },
        { title: "Definition", cell: ({ definition }) => <Entries of={definition} /> },
        {
          title: "Priority",
          sort: "priority",
          isNumber: true,
          isMinor: true,
          cell: ({ priority }) => priority,
        },
        mayChange && {
          title: "",
          cell: (policy) => (
            <>
              <Ask label="Edit" look="quiet" question={() => edit(isOperator, policy)} />
              <Delete
                noun={noun}
                name={policy.name}
                target={listOf(isOperator) + path`/${policy.vhost}/${policy.name}`}
                consequence="What it matches loses its settings at once."
              />
            </>
          ),
        },
      ]}
    />
  );
}

export function Policies({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Policies" />
      <Tabs
        of={{
          Policies: <PolicyList vhost={vhost} isOperator={false} />,
          "Operator policies": <PolicyList vhost={vhost} isOperator />,
        }}
      />
    </>
  );
}
