import { api, path } from "../core/api";
import type { Permission } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Check, Text, VhostChoice } from "../parts/fields";
import { Heading, Tabs } from "../parts/layout";
import { List } from "../parts/list";
import { NameField } from "../parts/name-field";
import { Code, Link, Name } from "../parts/text";

const KINDS = {
  permissions: {
    noun: "permission",
    hint: "A user needs permissions in a vhost to connect to it.",
    patterns: {
      configure: "Names that it may declare and delete.",
      write: "Names that it may publish to.",
      read: "Names that it may consume from.",
    },
  },
  "topic-permissions": {
    noun: "topic permission",
    hint: "They limit a user's routing keys on a topic exchange.",
    patterns: { write: "Keys that it may publish with.", read: "Keys that it may bind with." },
  },
};

type Kind = keyof typeof KINDS;
type Scope = { user?: string; vhost?: string };

const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

const edit = (kind: Kind, old: Partial<Permission>): Question => ({
  title: `Set a ${KINDS[kind].noun}`,
  body: (
    <>
      {old.user ? <Subject name={old.user} /> : <NameField name="user" label="User" list="users" />}
      <VhostChoice fixed={old.vhost} />
      {!old.vhost && <Check name="everywhere" label="In every vhost that there is" />}
      {kind === "topic-permissions" && old.exchange === undefined && (
        <Text name="exchange" label="Exchange" initial="amq.topic" required />
      )}
      {Object.entries(KINDS[kind].patterns).map(([name, hint]) => (
        <Text
          key={name}
          name={name}
          label={capital(name)}
          hint={hint}
          initial={old[name as keyof Permission] ?? ".*"}
          placeholder="Nothing"
        />
      ))}
    </>
  ),
  submit: "Save",
  async run({ text, flag }) {
    const patterns = Object.fromEntries(
      Object.keys(KINDS[kind].patterns).map((name) => [name, text(name)]),
    );
    const vhosts = flag("everywhere")
      ? await api.get<{ name: string }[]>("vhosts?columns=name&disable_stats=true")
      : [{ name: text("vhost") }];
    for (const { name } of vhosts)
      await api.put(path`${kind}/${name}/${old.user ?? text("user")}`, {
        ...patterns,
        exchange: old.exchange ?? text("exchange"),
      });
    return "The permission is saved.";
  },
});

function PermissionList({ kind, user, vhost }: Scope & { kind: Kind }) {
  const { noun, hint, patterns } = KINDS[kind];
  const owner = user ? path`users/${user}/` : vhost ? path`vhosts/${vhost}/` : "";
  const targetOf = (each: Permission) =>
    path`${kind}/${each.vhost}/${each.user}` +
    (each.exchange === undefined ? "" : path`/${each.exchange || "amq.default"}`);
  return (
    <List<Permission>
      noun={`${noun}s`}
      source={owner + kind}
      searchIn="user,vhost,exchange"
      identify={targetOf}
      hint={hint}
      actions={
        <Ask label={`Set a ${noun}`} look="primary" question={() => edit(kind, { user, vhost })} />
      }
      columns={[
        !user && {
          title: "User",
          sort: "user",
          cell: (each) => <Link to={["users", each.user]} />,
        },
        !vhost && {
          title: "Vhost",
          sort: "vhost",
          cell: (each) => <Link to={["vhosts", each.vhost]} />,
        },
        kind === "topic-permissions" && {
          title: "Exchange",
          sort: "exchange",
          cell: ({ exchange = "" }) => <Name of={exchange} />,
        },
        ...Object.keys(patterns).map((name) => ({
          title: capital(name),
          cell: (each: Permission) => <Code of={each[name as keyof Permission] ?? ""} />,
        })),
        {
          title: "",
          cell: (each) => (
            <>
              <Ask label="Edit" look="quiet" question={() => edit(kind, each)} />
              <Delete noun={noun} name={`${each.user} in ${each.vhost}`} target={targetOf(each)} />
            </>
          ),
        },
      ]}
    />
  );
}

export function PermissionTabs(scope: Scope) {
  return (
    <Tabs
      of={{
        Permissions: <PermissionList kind="permissions" {...scope} />,
        "Topic permissions": <PermissionList kind="topic-permissions" {...scope} />,
      }}
    />
  );
}

export function Permissions({ vhost }: Scope) {
  return (
    <>
      <Heading title="Permissions" />
      <PermissionTabs vhost={vhost} />
    </>
  );
}
