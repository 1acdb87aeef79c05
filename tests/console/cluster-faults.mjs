// The console on the first of three nodes on loopback, whose links and etcd can be made to fail.
import assert from "node:assert/strict";
import { administrator, api, eventually, get } from "./broker.mjs";
import { runShown, stage } from "./stagehand.mjs";
import { workflow } from "./workflow.mjs";

const [second, third] = ["node2@localhost", "node3@localhost"];

workflow("a partition is announced until it heals", async ({ user }) => {
  await stage("cut", second, third);
  const notice = user.problem(`The network is partitioned: ${second} cannot reach ${third}`);
  await user.follow("See the appliance ›", notice);
  await user.open(["nodes"]);
  await user.sees("partitioned", user.row(second));
  await stage("heal");
  await user.open([]);
  await user.sees("All is well");
});

workflow(
  "etcd's absence is announced, and so is a logout that it cannot record",
  async ({ user }) => {
    await stage("kill_etcd");
    await user.follow("See the cluster ›", user.problem("etcd is out of reach of"));
    await user.sees(`down for ${third}`, user.region("Cluster"));
    await user.press("Log out", user.page);
    await user.sees("a copy of its session may work until it expires");
    await stage("start");
    await user.open([]);
    await user.logIn(administrator);
    await user.sees("All is well");
  },
  { refusals: [400, 503] },
);

workflow("a wiped etcd is reseeded by the command shown", async ({ user }) => {
  await stage("wipe_etcd");
  await user.follow("Reseed it ›", user.problem("etcd has been wiped or restored"));
  await runShown(user, "reseed_etcd");
  await user.open([]);
  await user.sees("All is well");
});

workflow(
  "a node that cannot be spared says so, and once it is lost is replaced and forgotten",
  async ({ user, vhost }) => {
    const definition = { "ha-mode": "exactly", "ha-params": 1 };
    await api("PUT", ["policies", vhost, "alone"], { pattern: "", definition });
    await api("PUT", ["queues", vhost, "q"], { durable: true, node: third });
    await user.open(["nodes", third], { tab: "checks" });
    await user.press("Run the checks");
    await user.sees("queue 'q'", user.row("Every durable queue can spare it"));
    await user.follow("Log");
    await user.sees(`is ready: node ${third}`);

    await user.open(["queues", vhost, "q"]);
    await stage("kill", third);
    await user.does("Force a leader", { "On the node": { choose: second } });
    await eventually(async () => (await get("queues", vhost, "q")).node, second);

    await eventually(async () => (await get("nodes", third)).running, false);
    await user.open(["nodes", third]);
    await user.does("Forget");
    await user.seesRows(["node1@localhost", second]);
    assert.equal(await get("nodes", third), null);
  },
  { refusals: [503] },
);
