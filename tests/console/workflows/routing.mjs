import assert from "node:assert/strict";
import { eventually, get } from "../broker.mjs";
import { hostile, workflow } from "../workflow.mjs";

workflow(
  "an exchange is declared, bound, tested, published to, unbound and deleted",
  async ({ user, page, vhost, channel }) => {
    const [name, queue, spare, rest] = ["exchange", "queue", "spare", "rest"].map(hostile);
    await channel.assertQueue(queue);
    await channel.assertQueue(rest);
    await channel.assertExchange(spare, "fanout");
    await channel.bindQueue(rest, spare, "");

    await user.open(["exchanges"], { vhost });
    await user.does("New exchange", {
      Name: name,
      Type: { choose: "topic" },
      Arguments: { "alternate-exchange": spare },
    });
    await user.follow("Bindings");
    await user.sees("No bindings");
    await user.does("New binding", { Named: queue, "Routing key": "a/b.*", Arguments: { x: "1" } });
    await user.seesRows([queue]);

    await user.follow("Routing");
    const map = user.region("Routing map");
    const lit = () => map.locator(".box.live a").allTextContents();
    for (const [key, way] of [
      ["a/b.c", [name, queue]],
      ["other", [name, spare, rest]],
    ]) {
      await user.fill({ "Where would this key go?": key }, map);
      await user.press("Test");
      await user.sees(`It would reach 1 queue: ${way.at(-1)}`);
      await eventually(lit, way);
      await eventually(() => map.locator("path.live").count(), way.length - 1);
    }

    await user.does("Publish", { "Routing key": "a/b.c", Body: "hello" });
    assert.equal(String((await channel.get(queue)).content), "hello");

    await user.open(["bindings"], { vhost, search: "a/b." });
    await user.seesRows([name]);
    await user.follow("Details");
    await page.reload();
    for (const text of [name, queue, vhost, "a/b.*", "x: 1"])
      await user.sees(text, user.region("Details"));
    await user.sees(spare, map);
    await user.does("Unbind");
    await user.open(["bindings"], { vhost, search: "a/b." });
    await user.sees("No bindings match the search");
    await user.does("New binding", {
      "From the exchange": "amq.direct",
      To: { choose: "exchange" },
      Named: name,
    });
    assert.equal((await get("bindings", vhost, "e", "amq.direct", "e", name)).length, 1);
    await user.open(["bindings"], { vhost, search: "rest" });
    await user.seesRows(["(default)", spare]);
    await user.does("Unbind");
    await user.seesRows(["(default)"]);
    await user.follow("Details");
    await user.sees("it cannot be removed");

    await user.open(["exchanges", vhost, "amq.direct"]);
    await user.press("Publish");
    await user.fill({ "Routing key": "astray" });
    await user.isRefused("reached no queue");
    await user.open(["exchanges", vhost, name]);
    await user.does("Delete");
    assert.equal(await get("exchanges", vhost, name), null);
  },
);

workflow("a key's way ends at an exchange that delays it", async ({ user, vhost, channel }) => {
  const later = hostile("later");
  await channel.assertExchange(later, "x-delayed-message", {
    arguments: { "x-delayed-type": "fanout" },
  });
  await channel.bindQueue((await channel.assertQueue("q")).queue, later, "");
  await user.open(["exchanges", vhost, later]);
  await user.sees("With these headers");
  await user.press("Test");
  await user.sees("It would reach 1 queue: q");
  await user.fill({ "With these headers": { "x-delay": "5000" } }, user.main);
  await user.press("Test");
  await user.sees(`It would reach 0 queues at once, and wait in ${later}`);
});

workflow("the firehose is tailed, and leaves nothing behind", async ({ user, vhost, channel }) => {
  await user.open(["firehose"], { vhost });
  await user.does("Turn on");
  await user.press("Start");
  await user.sees("Listening");
  channel.publish("amq.topic", hostile("key"), Buffer.from(hostile("body")), {
    headers: { h: hostile("value") },
  });
  await user.main.getByText(hostile("key")).click();
  await user.sees(hostile("value"));
  await user.sees(hostile("body"), user.main.getByRole("figure"));
  await user.press("Stop");
  await user.does("Turn off");
  await eventually(() => get("queues", vhost), []);
  assert.equal((await get("vhosts", vhost)).tracing, false);
});

workflow(
  "a client is followed from connection to queue, and closed",
  async ({ user, page, vhost, connection, channel }) => {
    await channel.assertQueue(hostile("queue"));
    await channel.consume(hostile("queue"), () => {}, { consumerTag: hostile("tag") });
    await user.open(["consumers"], { vhost, search: "tag <img" });
    await user.seesRows([hostile("tag")]);
    await user.follow(hostile("tag"));
    await page.reload();
    await page.getByRole("heading", { name: hostile("tag") }).waitFor();
    await user.sees("Within 30 min", user.region("Details"));
    await user.follow(hostile("queue"));
    await user.follow("Consumers");
    await user.seesRows([hostile("tag")]);

    await user.open(["channels"], { vhost });
    await user.region("channels").getByRole("link").click();
    await user.seesRows([hostile("tag")], user.region("Consumers"));
    await user.region("Details").getByRole("link", { name: "->" }).click();
    await page.getByRole("heading", { name: hostile("client") }).waitFor();

    const closed = new Promise((resolve) => connection.on("close", resolve));
    await user.does("Close", { Reason: "Grüße" });
    assert.match((await closed).message, /Grüße/);
    await user.sees("No connections");
  },
);
