// What the pages of shovels, federation and parameters share.
import { api, path } from "../core/api";
import type { Named, Parameter, Table } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Name, State } from "../parts/text";

export const parameterPath = (component: string, { vhost, name }: Named) =>
  path`parameters/${component}/${vhost}/${name}`;

/** For lists, which others may see over a shoulder. */
export const hidePasswords = (text: string) =>
  text.replace(/(:\/\/[^:/@"]*):[^@"]*@/g, "$1:•••@").replace(/([?&]password=)[^&"]*/g, "$1•••");

/** A PUT would replace a parameter of the same name without a word. */
export async function saveParameter(
  component: string,
  where: Named,
  value: unknown,
  isNew: boolean,
) {
  if (isNew) {
    const others = await api.get<Parameter[]>(
      `${path`parameters/${component}/${where.vhost}`}?columns=name`,
    );
    if (others.some(({ name }) => name === where.name))
      throw new Error(`A ${component} of that name exists already.`);
  }
  await api.put(parameterPath(component, where), { value });
}

export const without = (table: Table, keys: string[]): Table =>
  Object.fromEntries(Object.entries(table).filter(([key]) => !keys.includes(key)));

export function LinkState({ state, reason }: { state: string; reason?: string }) {
  return (
    <>
      <State of={reason ? "failed" : state} />
      {reason && (
        <div class="reason">
          <Name of={reason} />
        </div>
      )}
    </>
  );
}

export function Restart({ name, target }: { name: string; target: string }) {
  const question = (): Question => ({
    title: "Restart this link?",
    body: (
      <Subject name={name}>
        It connects again now. Messages that are under way may arrive twice.
      </Subject>
    ),
    submit: "Restart",
    async run() {
      await api.delete(`${target}/restart`);
      return "The link is restarting.";
    },
  });
  return <Ask label="Restart" look="quiet" question={question} />;
}
