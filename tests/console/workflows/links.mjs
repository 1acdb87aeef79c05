import assert from "node:assert/strict";
import { api, eventually, get } from "../broker.mjs";
import { hostile, workflow } from "../workflow.mjs";

workflow(
  "a shovel moves messages, fails, is found from the overview, and is deleted",
  async ({ user, vhost, channel }) => {
    const [name, from, to] = ["shovel", "from", "to"].map(hostile);
    for (const queue of [from, to]) await channel.assertQueue(queue);
    channel.sendToQueue(from, Buffer.from("load"));
    const end = (title) => user.dialog.getByRole("group", { name: title });

    await user.open(["shovels"], { vhost });
    await user.press("New shovel");
    await user.fill({ Name: name });
    await user.fill({ Named: from }, end("Source"));
    await user.fill({ Named: to }, end("Destination"));
    await user.finish();
    await eventually(async () => (await channel.checkQueue(to)).messageCount, 1);
    await user.does("Restart");

    await user.press("Edit");
    await user.fill({ URI: "amqp:///absent" }, end("Destination"));
    await user.finish();
    await eventually(async () => (await get("shovels", vhost))[0]?.state, "terminated");
    await user.open([]);
    await user.follow("Check its settings ›", user.problem(name));
    await user.sees("failed", user.row(name));
    await user.does("Delete");
    await user.sees("No shovels");
  },
);

workflow("federation and parameters are set up and taken down", async ({ user, vhost }) => {
  const name = hostile("upstream");
  await user.open(["federation"], { vhost, tab: "upstreams" });
  await user.does("New upstream", { Name: name, URI: "amqp://someone:secret@127.0.0.1:1" });
  await user.sees("someone:•••@");
  await user.does("Edit", { URI: "amqp:///%2F", "Other settings": { "max-hops": "2" } });
  await user.press("New upstream");
  await user.fill({ Name: name, URI: "amqp://" });
  await user.isRefused("exists already");

  await api("PUT", ["policies", vhost, "federate"], {
    pattern: "^amq.topic$",
    definition: { "federation-upstream": name },
  });
  await eventually(async () => (await get("federation-links", vhost))[0]?.status, "running");
  await user.follow("Links");
  await user.sees("running", user.row(name));
  await user.does("Restart");

  await user.follow("Upstreams");
  await user.does("Edit", { URI: "amqp:///absent" });
  await eventually(async () => (await get("federation-links", vhost, "state", "down")).length, 1);
  await user.open([]);
  const notice = user.problem(`Federation of amq.topic from ${name} is failing`);
  await user.sees("absent", notice);
  await user.follow("Check its settings ›", notice);
  await user.sees("absent", user.row(name));

  await user.open(["parameters"], { search: vhost });
  await user.sees('"max-hops":2');
  await user.does("Delete");
  assert.deepEqual(await get("parameters", "federation-upstream", vhost), []);
  await user.follow("Global");
  await user.press("New parameter");
  await user.fill({ Name: name, "Value, as JSON": "{" });
  await user.isRefused("not JSON");
  await user.does("New parameter", { Name: name, "Value, as JSON": "[1]" });
  assert.deepEqual((await get("global-parameters", name)).value, [1]);
  await user.does("Delete", {}, user.row(name));
});
