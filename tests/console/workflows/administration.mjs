import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { api, connect, get } from "../broker.mjs";
import { hostile, workflow } from "../workflow.mjs";

workflow(
  "a vhost and a user are made, permitted, limited and deleted",
  async ({ user }) => {
    const [vhost, name] = [hostile("vhost"), hostile("user")];
    await user.open(["vhosts"]);
    await user.does("New vhost", { Name: vhost, Description: hostile("about"), Protected: true });
    await user.sees(hostile("about"));
    const client = await connect(vhost);
    const closed = new Promise((resolve) => client.on("close", resolve));
    await user.does("Close connections");
    await closed;

    await user.open(["users"]);
    await user.does("New user", {
      Name: name,
      Password: "pw",
      "Once more": "pw",
      monitoring: true,
    });
    await user.does("Set a permission", { "In every vhost": true, Write: "^w" });
    await user.sees("^w", user.row(vhost));
    assert.equal((await get("permissions", "/", name)).write, "^w");
    await user.does("Change roles", { policymaker: true });
    await user.does("Change password", { Password: "new", "Once more": "new" });
    assert.deepEqual((await get("users", name)).tags, ["policymaker", "monitoring"]);
    await user.press("Test a password");
    await user.fill({ Password: "pw" });
    await user.isRefused("not this user's password");
    await user.does("Test a password", { Password: "new" });
    await user.follow("Topic permissions");
    await user.does("Set a topic permission", { Vhost: { choose: vhost }, Read: "^r" });
    await user.does("Delete", {}, user.row("^r"));
    await user.sees("No topic permissions");

    await user.open(["permissions"], { vhost });
    await user.sees("^w", user.row(name));

    await user.open(["limits"], { vhost });
    await user.does("Set limits", { Vhost: vhost, "Most queues": 7 });
    await user.does("Edit", { "Most queues": "", "Most connections": 3 });
    assert.deepEqual((await get("vhost-limits", vhost))[0].value, { "max-connections": 3 });
    await user.follow("Of users");
    await user.does("Set limits", { User: name, "Most channels": 5 });
    await user.seesRows([name]);

    await user.open(["users", name]);
    await user.does("Delete", {}, user.main.locator(".heading"));
    await user.open(["vhosts", vhost]);
    await user.press("Delete", user.main.locator(".heading"));
    await user.isRefused("protected from deletion");
    await user.does("Edit", { Protected: false }, user.main.locator(".heading"));
    await user.does("Delete", {}, user.main.locator(".heading"));
    assert.deepEqual([await get("users", name), await get("vhosts", vhost)], [null, null]);
  },
  { refusals: [412] },
);

workflow(
  "a policy is previewed, saved, edited and deleted",
  async ({ user, vhost, channel }) => {
    const name = hostile("policy");
    for (const queue of [hostile("a1"), "a2", "b"]) await channel.assertQueue(queue);
    await api("PUT", ["policies", vhost, "senior"], {
      pattern: "a2",
      priority: 5,
      definition: { expires: 600_000 },
    });
    await user.open(["policies"], { vhost });
    await user.press("New policy");
    await user.fill({ Name: name, Pattern: "(" });
    await user.sees("parenthesis", user.region("Matches"));
    await user.fill({ Pattern: "^a\\K\\d", Definition: { "max-length": "5" } }); // \K is PCRE's alone
    for (const text of ["It matches 2", hostile("a1"), "a2 but obeys senior"])
      await user.sees(text, user.region("Matches"));
    await user.finish();
    await user.sees("max-length: 5");
    await user.does("Edit", { Priority: 6 }, user.row(name));
    assert.deepEqual((await get("queues", vhost, "a2")).effective_policy_definition, {
      "max-length": 5,
    });
    await user.does("Delete", {}, user.row(name));
    await user.seesRows(["senior"]);

    await user.follow("Operator policies");
    await user.does("New operator policy", {
      Name: name,
      Pattern: "^b",
      Definition: { "max-length": "1" },
    });
    assert.equal((await get("queues", vhost, "b")).operator_policy, name);
  },
  { refusals: [400] },
);

workflow(
  "definitions are downloaded and uploaded, with a hash for them and a command to migrate",
  async ({ user, page, vhost, channel }) => {
    await channel.assertQueue(hostile("queue"));
    await user.open(["definitions"], { vhost });
    const [download] = await Promise.all([page.waitForEvent("download"), user.press("Download")]);
    const exported = await readFile(await download.path());
    await channel.deleteQueue(hostile("queue"));

    const choose = async (buffer) => {
      await user.press("Upload");
      await user.dialog
        .getByLabel("File")
        .setInputFiles({ name: "d.json", mimeType: "application/json", buffer });
    };
    await choose(Buffer.from('{"queues": [{}]}'));
    await user.isRefused("queues[0]");
    await choose(exported);
    await user.finish();
    await channel.checkQueue(hostile("queue"));

    const hashing = user.region("Hash a password");
    await user.fill({ Password: hostile("secret") }, hashing);
    await user.press("Hash");
    const password_hash = await hashing.getByRole("code").textContent();
    await api("PUT", ["users", "hashed"], { password_hash, tags: "" });
    const login = { username: "hashed", password: hostile("secret") };
    assert.ok((await api("POST", ["node", "authenticate"], login)).authenticated);

    await user.fill(
      { "Its AMQP URL": "amqp://old/it's mine", "Go on forwarding": true },
      user.main,
    );
    await user.sees("warrenctl migrate --follow http://admin@old:15672 'amqp://old/it'\\''s mine'");
  },
  { refusals: [400] },
);
