import { api, inVhost, request } from "../core/api";
import { Ask, type Question } from "../parts/dialog";
import { Text } from "../parts/fields";
import { Form } from "../parts/form";
import { Card, Heading } from "../parts/layout";
import { Name } from "../parts/text";

async function download(vhost?: string) {
  const file = new Blob([await request("GET", inVhost("definitions", vhost))], {
    type: "application/json",
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = `warren-definitions-${new Date().toISOString().slice(0, 10)}.json`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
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
          <Form isInline submit="Download" run={() => download(vhost)} />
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
      </div>
    </>
  );
}
