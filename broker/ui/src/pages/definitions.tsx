import { useState } from "preact/hooks";
import { api, inVhost, request } from "../core/api";
import { download } from "../core/download";
import { Ask, type Question } from "../parts/dialog";
import { Text, type Values } from "../parts/fields";
import { Form } from "../parts/form";
import { Card, Heading } from "../parts/layout";
import { Code, Name } from "../parts/text";
import { Migration } from "./host-commands";

const save = async (vhost?: string) =>
  download("definitions", await request("GET", inVhost("definitions", vhost)));

function Hashing() {
  const [hash, setHash] = useState("");
  const run = async ({ text }: Values) =>
    setHash((await api.post<{ ok: string }>("auth/hash_password", { password: text("plain") })).ok);
  return (
    <Card title="Hash a password">
      <p>For a user's password_hash in a file.</p>
      <Form isInline submit="Hash" run={run}>
        <Text name="plain" label="Password" type="password" autocomplete="new-password" required />
      </Form>
      {hash && <Code of={hash} />}
    </Card>
  );
}

const upload = (vhost?: string): Question => ({
  title: "Import definitions?",
  body: (
    <>
      <Text name="file" label="File" type="file" required />
      <p>Users, permissions, policies and parameters of the same names are replaced.</p>
    </>
  ),
  submit: "Import",
  isDangerous: true,
  async run(values) {
    await api.post(inVhost("definitions", vhost), values.file("file"));
    return "The definitions are imported.";
  },
});

export function Definitions({ vhost }: { vhost?: string }) {
  return (
    <>
      <Heading
        title="Definitions"
        about={vhost ? <Name of={`Of the vhost ${vhost}`} /> : "Of the whole broker"}
      />
      <div class="columns">
        <Card title="Export">
          <p>
            {vhost
              ? "Its queues, exchanges, bindings, policies and parameters, without messages."
              : "Everything but the messages. The file holds password hashes, and the passwords of links, so keep it safe."}
          </p>
          <Form isInline submit="Download" run={() => save(vhost)} />
        </Card>
        <Card title="Import">
          <p>
            Adds a file of warren or of RabbitMQ to what exists. A file with any fault changes
            nothing.
          </p>
          <div>
            <Ask label="Upload" question={() => upload(vhost)} />
          </div>
        </Card>
        <Migration />
        <Hashing />
      </div>
    </>
  );
}
