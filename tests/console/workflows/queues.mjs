import assert from "node:assert/strict";
import { api, eventually, get } from "../broker.mjs";
import { hostile, workflow } from "../workflow.mjs";

const countOf = async (channel, queue) => (await channel.checkQueue(queue)).messageCount;

workflow(
  "a queue is declared, published to, peeked at, moved from, purged and deleted",
  async ({ user, page, vhost, channel }) => {
    const [name, other] = [hostile("queue"), hostile("other")];
    await channel.assertQueue(other);
    await api("PUT", ["policies", vhost, hostile("policy")], {
      pattern: "^queue",
      definition: { "message-ttl": 600_000 },
    });
    await user.open(["queues"], { vhost });
    await user.press("New queue");
    await user.fill({ Name: name, Arguments: { "x-max-length": "many" } });
    await user.isRefused("x-max-length");
    await user.does("New queue", { Name: name, Arguments: { "x-max-length": "9" } });
    await page.getByRole("heading", { name }).waitFor();
    for (const text of ["x-max-length: 9", hostile("policy"), "message-ttl: 600000"])
      await user.sees(text, user.region("Settings"));
    await user.sees("leader", user.region("Replicas"));

    await user.does("Publish", {
      Body: hostile("body"),
      Headers: { [hostile("header")]: "9007199254740993" },
      Properties: { message_id: "7" },
    });
    await user.does("Publish", { Body: "AP8QIEE=", base64: true });
    await user.follow("Messages");
    await user.press("Peek");
    for (const text of [
      hostile("body"),
      `${hostile("header")}: 9007199254740993`,
      'message_id: "7"',
      "00 ff 10 20 41",
    ])
      await user.sees(text);
    assert.equal(await user.main.locator("img").count(), 0);
    await eventually(() => countOf(channel, name), 2);

    await user.does("Move messages", { "To the queue": other, "How many": 1 });
    assert.equal(String((await channel.get(other)).content), hostile("body"));

    await user.press("Purge");
    await user.press("Cancel", user.dialog);
    await user.press("Delete");
    await user.fill({ "Only if it is empty": true });
    await user.isRefused("not empty");
    await user.does("Purge");
    assert.equal(await countOf(channel, name), 0);
    await user.does("Delete");
    await user.seesRows([other]);
    assert.equal(await get("queues", vhost, name), null);
  },
  { refusals: [400] },
);

workflow(
  "dead letters show their reason, and go back only where the user agrees",
  async ({ user, vhost, channel }) => {
    const [work, morgue, target] = ["work", "morgue", "target"].map(hostile);
    await channel.assertQueue(morgue);
    await channel.assertQueue(work, { deadLetterExchange: "", deadLetterRoutingKey: morgue });
    channel.sendToQueue(work, Buffer.from("poison"));
    await channel.waitForConfirms();
    channel.reject(await channel.get(work), false);
    await eventually(() => countOf(channel, morgue), 1);
    await channel.assertQueue(target);
    channel.sendToQueue(morgue, Buffer.from("forged"), {
      headers: { "x-last-death-queue": target },
    });
    await channel.waitForConfirms();

    await user.open(["queues", vhost, morgue], { tab: "messages" });
    await user.press("Peek");
    await user.sees(`A consumer rejected it in ${work}`);
    await eventually(() => countOf(channel, morgue), 2);
    await user.press("Send dead letters back");
    await user.dialog.getByRole("checkbox", { name: `${work} 1 message`, checked: true }).waitFor();
    await user.dialog.getByRole("checkbox", { name: "may be forged", checked: false }).waitFor();
    await eventually(() => countOf(channel, morgue), 2);
    await user.isRefused("Moved 1 message. 1 stayed");

    await user.open(["queues", vhost, work], { tab: "messages" });
    await user.sees(work, user.main.getByRole("heading"));
    await user.does("Take out");
    await user.sees("poison");
    for (const queue of [work, morgue, target])
      await eventually(() => countOf(channel, queue), Number(queue === morgue));
  },
);

workflow(
  "a list is paged, searched and sorted, and its URL says how",
  async ({ user, page, vhost, channel }) => {
    const names = Array.from({ length: 52 }, (_, at) => `q${String(at).padStart(2, "0")}`);
    await api("POST", ["definitions", vhost], {
      queues: names.map((name) => ({ name, durable: false })),
    });
    channel.sendToQueue("q42", Buffer.alloc(0));
    await channel.waitForConfirms();

    await user.open(["queues"]);
    await page.getByLabel("Vhost filter").selectOption(vhost);
    await user.seesRows(names.slice(0, 50));
    await user.press("Next");
    await user.seesRows(["q50", "q51"]);
    await user.press("Regular expression");
    await page.keyboard.press("/");
    await page.keyboard.type("Q40|Q41|Q42");
    await user.seesRows(["q40", "q41", "q42"]);
    await user.press("Ready");
    await user.seesRows(["q42", "q41", "q40"]);
    await page.reload();
    await user.seesRows(["q42", "q41", "q40"]);
    await page.getByLabel("Search queues").fill("nothing");
    await user.sees("No queues match the search");
  },
);

workflow(
  "names of dots and of hidden characters are safe to handle",
  async ({ user, vhost, channel }) => {
    for (const name of ["..", "a\u202eb"]) await channel.assertQueue(name);
    await user.open(["queues"], { vhost });
    await user.seesRows(["..", "a\\u202eb"]);
    await user.follow("..");
    await user.does("Delete");
    await user.seesRows(["a\\u202eb"]);
    await user.open(["queues", vhost, "absent"]);
    await user.sees("There is no such queue");
  },
  { refusals: [404] },
);
