import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { eventually, get } from "../broker.mjs";
import { hostile, workflow } from "../workflow.mjs";

const [{ name: node, mem_limit }] = await get("nodes");

workflow(
  "a growing queue heads the overview, and is charted",
  async ({ user, page, vhost, channel }) => {
    await user.sees("All is well");
    await channel.assertQueue(hostile("queue"));
    await eventually(async () => {
      channel.sendToQueue(hostile("queue"), Buffer.alloc(1));
      return (await get("troubled-queues", vhost)).length;
    }, 1);
    const asked = page.waitForRequest(/overview.*lengths_age=3660&lengths_incr=60/);
    await page.getByLabel("Period").selectOption("Last 1 hour");
    await asked;
    await user.refresh();
    await user.sees(/Ready [1-9]/, user.region("Backlog"));
    await user.follow("Open the queue ›", user.problem("is growing and has no consumer"));
    await page.getByRole("heading", { name: hostile("queue") }).waitFor();
    await user.open(["queues"], { vhost, tab: "needing-attention" });
    await user.seesRows([hostile("queue")]);
  },
);

workflow(
  "an alarm is explained, and leads to its remedy",
  async ({ user }) => {
    await user.follow(node);
    await user.does("Alarm limits", { "Most memory, in MiB": 1 });
    await user.sees("memory alarm");
    await user.follow("Checks");
    await user.press("Run the checks");
    await user.sees("failed", user.row("It has no alarm"));
    await user.sees(/in [\d,]+ µs/, user.row("It answers over AMQP"));
    await user.sees("passed", user.row("No certificate expires within 28 days"));
    await user.open([]);
    await user.sees("its limit is 1 MiB");
    await user.follow("See its memory and limit ›", user.problem(`${node} is short of memory`));
    await user.does("Alarm limits", { "Most memory, in MiB": Math.ceil(mem_limit / 2 ** 20) });
    await eventually(async () => (await get("nodes", node)).mem_alarm, false);
    await user.does("Alarm limits", { "Least free disk, in MiB": 2 ** 30 });
    await user.open([]);
    await user.sees(`${node} is short of disk`);
    await user.open(["nodes", node]);
    await user.does("Alarm limits", { "Least free disk, in MiB": 1 });
    await eventually(async () => (await get("nodes", node)).disk_free_alarm, false);
    await user.does("Close ports");
    await user.does("Open ports");
    await user.follow("Log");
    await user.does("Log level", { Level: { choose: "info" } });
    await user.fill({ "Search the log": "log level" }, user.main);
    await user.sees("setting the log level to info", user.main.getByRole("listitem").first());

    await user.open(["nodes"]);
    await user.does("Rename cluster", { Name: hostile("cluster") });
    await user.sees(hostile("cluster"), user.region("Cluster"));
  },
  { refusals: [503] },
);

workflow(
  "a report is downloaded, and a node's connections closed",
  async ({ user, page, vhost, connection }) => {
    await user.open(["nodes"]);
    const [download] = await Promise.all([page.waitForEvent("download"), user.does("Report")]);
    const { connections } = JSON.parse(await readFile(await download.path()));
    const closed = new Promise((resolve) => connection.on("close", resolve));
    await user.follow(connections.find((each) => each.vhost === vhost).node);
    await user.does("Close connections");
    await closed;
  },
);

workflow("a node is drained and revived from the appliance", async ({ user }) => {
  await user.open(["appliance"]);
  await user.does("Drain", {}, user.region(node));
  await user.sees("drained", user.region(node));
  assert.equal((await get("nodes", node)).being_drained, true);
  await user.open([]);
  await user.follow("See the appliance ›", user.problem(`${node} is drained`));
  await user.does("Revive", {}, user.region(node));
  assert.equal((await get("nodes", node)).being_drained, false);
});
