import { api, inVhost, path } from "../core/api";
import { count } from "../core/format";
import { useRole } from "../core/session";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Text } from "../parts/fields";
import { Heading, Tabs } from "../parts/layout";
import { List } from "../parts/list";
import { NameField } from "../parts/name-field";
import { Name } from "../parts/text";

const KINDS = {
  vhost: {
    title: "Vhost",
    limits: { "max-connections": "Most connections", "max-queues": "Most queues" },
  },
  user: {
    title: "User",
    limits: { "max-connections": "Most connections", "max-channels": "Most channels" },
  },
};

type Kind = keyof typeof KINDS;
type Row = Record<Kind, string> & { value: Record<string, number | undefined> };

const edit = (kind: Kind, old?: Row): Question => ({
  title: `Limits of a ${kind}`,
  body: (
    <>
      {old ? (
        <Subject name={old[kind]} />
      ) : (
        <NameField name="owner" label={KINDS[kind].title} list={`${kind}s`} />
      )}
      {Object.entries(KINDS[kind].limits).map(([name, label]) => (
        <Text
          key={name}
          name={name}
          label={label}
          type="number"
          initial={old?.value[name]}
          placeholder="No limit"
        />
      ))}
    </>
  ),
  submit: "Save",
  async run(values) {
    for (const name of Object.keys(KINDS[kind].limits)) {
      const target = path`${kind}-limits/${old?.[kind] ?? values.text("owner")}/${name}`;
      const value = values.number(name);
      if (value !== old?.value[name])
        await (value === undefined ? api.delete(target) : api.put(target, { value }));
    }
    return "The limits are saved.";
  },
});

function LimitList({ kind, source }: { kind: Kind; source: string }) {
  const administers = useRole("administrator");
  return (
    <List<Row>
      noun={`${kind} limits`}
      source={source}
      searchIn={kind}
      identify={(row) => row[kind]}
      actions={administers && <Ask label="Set limits" look="primary" question={() => edit(kind)} />}
      columns={[
        { title: KINDS[kind].title, sort: kind, cell: (row) => <Name of={row[kind]} /> },
        ...Object.entries(KINDS[kind].limits).map(([name, title]) => ({
          title,
          sort: `value.${name}`,
          isNumber: true,
          cell: ({ value }: Row) => ((value[name] ?? -1) < 0 ? "No limit" : count(value[name])),
        })),
        administers && {
          title: "",
          cell: (row) => <Ask label="Edit" look="quiet" question={() => edit(kind, row)} />,
        },
      ]}
    />
  );
}

export function Limits({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading title="Limits" />
      <Tabs
        of={{
          "Of vhosts": <LimitList kind="vhost" source={inVhost("vhost-limits", vhost)} />,
          "Of users": <LimitList kind="user" source="user-limits" />,
        }}
      />
    </>
  );
}
