import { api, path } from "../core/api";
import { useRole } from "../core/session";
import type { Parameter } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Choice, LongText, Text, VhostChoice } from "../parts/fields";
import { Heading, Tabs } from "../parts/layout";
import { List } from "../parts/list";
import { Code, Name } from "../parts/text";
import { hidePasswords, parameterPath, saveParameter } from "./link-settings";

const COMPONENTS = ["federation-upstream-set", "federation-upstream", "shovel"];

const globalPath = (name: string) => path`global-parameters/${name}`;

const edit = (isGlobal: boolean, old?: Parameter): Question => ({
  title: `${old ? "Edit" : "New"} ${isGlobal ? "global parameter" : "parameter"}`,
  body: (
    <>
      {old ? <Subject name={old.name} /> : <Text name="name" label="Name" required />}
      {!isGlobal && (
        <div class="side-by-side">
          <VhostChoice fixed={old?.vhost} />
          <Choice name="component" label="Component" options={old ? [old.component] : COMPONENTS} />
        </div>
      )}
      <LongText
        name="value"
        label="Value, as JSON"
        initial={old && JSON.stringify(old.value, null, 2)}
      />
    </>
  ),
  submit: "Save",
  async run(values) {
    const [name, value] = [old?.name ?? values.text("name"), values.json("value")];
    if (isGlobal) await api.put(globalPath(name), { value });
    else
      await saveParameter(
        values.text("component"),
        { vhost: values.text("vhost"), name },
        value,
        !old,
      );
    return "The parameter is saved.";
  },
});

function ParameterList({ isGlobal }: { isGlobal: boolean }) {
  const administers = useRole("administrator");
  return (
    <List<Parameter>
      noun={isGlobal ? "global parameters" : "parameters"}
      source={isGlobal ? "global-parameters" : "parameters"}
      searchIn="name,component,vhost"
      identify={({ vhost, component, name }) => [vhost, component, name]}
      actions={<Ask label="New parameter" look="primary" question={() => edit(isGlobal)} />}
      columns={[
        { title: "Name", sort: "name", cell: ({ name }) => <Name of={name} /> },
        !isGlobal && { title: "Vhost", sort: "vhost", cell: ({ vhost }) => <Name of={vhost} /> },
        !isGlobal && { title: "Component", sort: "component", cell: ({ component }) => component },
        {
          title: "Value",
          isMinor: !isGlobal,
          cell: ({ value }) => <Code of={hidePasswords(JSON.stringify(value))} />,
        },
        {
          title: "",
          cell: (each) =>
            (isGlobal || administers || COMPONENTS.includes(each.component)) && (
              <>
                <Ask label="Edit" look="quiet" question={() => edit(isGlobal, each)} />
                <Delete
                  noun="parameter"
                  name={each.name}
                  target={isGlobal ? globalPath(each.name) : parameterPath(each.component, each)}
                />
              </>
            ),
        },
      ]}
    />
  );
}

export function Parameters() {
  return (
    <>
      <Heading title="Parameters" />
      <Tabs
        of={{ "In vhosts": <ParameterList isGlobal={false} />, Global: <ParameterList isGlobal /> }}
      />
    </>
  );
}
