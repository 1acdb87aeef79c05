import { api, path } from "../core/api";
import { go, href } from "../core/location";
import { useResource } from "../core/resource";
import type { User } from "../core/types";
import { Ask, Delete, type Question, Subject } from "../parts/dialog";
import { Check, Text, type Values } from "../parts/fields";
import { Heading } from "../parts/layout";
import { byName, List } from "../parts/list";
import { Loaded } from "../parts/states";
import { Badges, Link } from "../parts/text";
import { closeAllOfUser } from "./connections";
import { PermissionTabs } from "./permissions";

const ROLES = new Map([
  ["management", "Uses this console, in its own vhosts."],
  ["policymaker", "Also sets policies and parameters there."],
  ["monitoring", "Sees every connection and node."],
  ["administrator", "Does everything."],
  ["impersonator", "Publishes with another's user_id."],
]);

function RoleFields({ tags = [] }: { tags?: string[] }) {
  return (
    <fieldset>
      <legend>Roles</legend>
      {[...new Set([...ROLES.keys(), ...tags])].map((tag) => (
        <Check
          key={tag}
          name="tags"
          value={tag}
          label={tag}
          hint={ROLES.get(tag)}
          initial={tags.includes(tag)}
        />
      ))}
    </fieldset>
  );
}

const PasswordFields = () => (
  <div class="side-by-side">
    <Text
      name="password"
      label="Password"
      type="password"
      autocomplete="new-password"
      hint="With none, only a certificate logs in."
    />
    <Text name="again" label="Once more" type="password" autocomplete="new-password" />
  </div>
);

function readPassword({ text }: Values) {
  if (text("password") !== text("again")) throw new Error("The two passwords differ.");
  return text("password") ? { password: text("password") } : { password_hash: "" };
}

const create = (): Question => ({
  title: "New user",
  body: (
    <>
      <Text name="name" label="Name" required />
      <PasswordFields />
      <RoleFields />
    </>
  ),
  submit: "Create",
  async run(values) {
    const name = values.text("name");
    await api.create(path`users/${name}`, { tags: values.all("tags"), ...readPassword(values) });
    go(href(["users", name]));
    return "The user is created, and needs permissions in a vhost.";
  },
});

const setRoles = ({ name, tags }: User): Question => ({
  title: "Change roles",
  body: (
    <>
      <Subject name={name} />
      <RoleFields tags={tags} />
    </>
  ),
  submit: "Save",
  async run(values) {
    await api.patch(path`users/${name}`, { tags: values.all("tags") });
    return "The roles are saved.";
  },
});

const setPassword = ({ name }: User): Question => ({
  title: "Change password",
  body: (
    <>
      <input hidden autocomplete="username" value={name} />
      <Subject name={name}>This ends the user's sessions in the console.</Subject>
      <PasswordFields />
    </>
  ),
  submit: "Save",
  async run(values) {
    await api.patch(path`users/${name}`, readPassword(values));
    return "The password is changed.";
  },
});

const testPassword = ({ name }: User): Question => ({
  title: "Test a password",
  body: (
    <>
      <input hidden autocomplete="username" value={name} />
      <Subject name={name} />
      <Text name="password" label="Password" type="password" autocomplete="new-password" required />
    </>
  ),
  submit: "Test",
  async run({ text }) {
    const { authenticated } = await api.post<{ authenticated: boolean }>("node/authenticate", {
      username: name,
      password: text("password"),
    });
    if (!authenticated) throw new Error("That is not this user's password.");
    return "The password is right.";
  },
});

export function Users() {
  return (
    <>
      <Heading title="Users">
        <Ask label="New user" look="primary" question={create} />
      </Heading>
      <List<User>
        noun="users"
        source="users"
        identify={byName}
        columns={[
          { title: "Name", sort: "name", cell: ({ name }) => <Link to={["users", name]} /> },
          {
            title: "Roles",
            cell: ({ tags }) =>
              tags.length ? <Badges of={tags} /> : <span class="muted">AMQP only</span>,
          },
          { title: "Password", cell: ({ password_hash }) => (password_hash ? "Set" : "None") },
        ]}
      />
    </>
  );
}

export function UserPage({ name }: { name: string }) {
  const target = path`users/${name}`;
  return (
    <Loaded from={useResource<User>(target)} noun="user">
      {(user) => (
        <>
          <Heading
            title={name}
            parent="Users"
            about={<Badges of={[...user.tags, !user.password_hash && "no password"]} />}
          >
            <Ask label="Change roles" question={() => setRoles(user)} />
            <Ask label="Change password" question={() => setPassword(user)} />
            <Ask label="Test a password" question={() => testPassword(user)} />
            <Ask label="Close connections" look="risky" question={() => closeAllOfUser(name)} />
            <Delete
              noun="user"
              name={name}
              target={target}
              consequence="Its connections close, and its permissions go."
              leaveFor={href(["users"])}
            />
          </Heading>
          <PermissionTabs user={name} />
        </>
      )}
    </Loaded>
  );
}
