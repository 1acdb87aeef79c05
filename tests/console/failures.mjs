// The console through the failures of the lab that $LAB drives.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { api, eventually, get } from "./broker.mjs";
import { hostile, workflow } from "./workflow.mjs";

const BALANCERS = { lb1: "198.51.100.11", lb2: "198.51.100.12" };
const INTERRUPTED = { refusals: ["net::"] };

const lab = async (...words) => (await promisify(execFile)(process.env.LAB, words)).stdout;
const member = (user, host) => user.region(`warren@${host}`);

async function servingHost(user) {
  const box = user.main.locator(".member").filter({ hasText: "and this page" });
  return (await box.getAttribute("aria-label")).replace("warren@", "");
}

workflow(
  "it stays logged in when its node dies, and says what that has done",
  async ({ user, page, vhost, channel }) => {
    await channel.assertQueue(hostile("queue"), { arguments: { "x-queue-type": "quorum" } });
    await user.open(["appliance"]);
    const host = await servingHost(user);
    await lab("kill", host, "warren-server");
    await user.sees("unreachable", member(user, host));
    assert.notEqual(await servingHost(user), host);

    await user.open([]);
    await user.sees(`warren@${host} is down`);
    await user.follow("See its replicas ›", user.problem(vhost));
    const replica = user.region("Replicas").getByRole("row").filter({ hasText: host });
    await user.sees("down", replica);
    await lab("start", host);
    await user.sees("in sync", replica);
    assert.equal(await page.getByLabel("User name").count(), 0);
  },
  INTERRUPTED,
);

workflow(
  "the picture follows the VIP and the agents",
  async ({ user, page }) => {
    const active = /^(lb\d).*holds the VIP/m.exec(await lab("status"))[1];
    const standby = active === "lb1" ? "lb2" : "lb1";
    const box = (host) => user.region(`Balancer ${BALANCERS[host]}`);
    await user.open(["appliance"]);
    await user.sees("198.51.100.100");
    await user.sees("Carries 1 connection", box(active));
    await user.sees("Standing by", box(standby));
    assert.equal(await page.getByRole("region", { name: "Balancer" }).count(), 2);

    await lab("kill", active, "haproxy");
    await user.sees("Carries", box(standby));
    await user.sees("Silent for", box(active));
    await lab("start", active);
    await user.sees("Standing by", box(active));

    await user.sees(/Weight \d+%/, member(user, "node2"));
    await user.does("Drain", {}, member(user, "node2"));
    await user.sees("Weight 0%", member(user, "node2"));
    await user.sees("Its agent says: it is drained", member(user, "node2"));
    await user.does("Revive", {}, member(user, "node2"));
    await lab("kill", "node3", "warren-lbagent");
    await user.sees("Its agent has been silent", member(user, "node3"));
    await lab("start", "node3");
    await eventually(() => user.main.getByText("Its agent says: AMQP answers").count(), 3);
  },
  INTERRUPTED,
);

workflow("a mirror's sync is ordered and shown", async ({ user, vhost, channel }) => {
  const policy = (definition) =>
    api("PUT", ["policies", vhost, "copies"], { pattern: "^q$", definition });
  await policy({ "ha-mode": "exactly", "ha-params": 1 });
  await channel.assertQueue("q");
  for (let count = 0; count < 100; count++)
    channel.sendToQueue("q", Buffer.alloc(1000), { persistent: true });
  await channel.waitForConfirms();
  await policy({ "ha-mode": "all", "ha-sync-mode": "manual" });

  await user.open(["queues", vhost, "q"]);
  const replicas = user.region("Replicas");
  await eventually(() => replicas.getByText("behind").count(), 2);
  await user.does("Sync", {}, replicas);
  await eventually(() => replicas.getByText("in sync").count(), 3);
  await user.open(["nodes"]);
  await user.does("Rebalance leaders");
});

workflow("a quorum queue's replica is removed and added", async ({ user, vhost, channel }) => {
  await channel.assertQueue("q", { arguments: { "x-queue-type": "quorum" } });
  await user.open(["queues", vhost, "q"]);
  const replicas = user.region("Replicas");
  const inSync = () => replicas.getByText("in sync").count();
  await eventually(inSync, 3);
  await user.does("Remove", {}, replicas.getByRole("row").filter({ hasText: "mirror" }).first());
  await eventually(() => replicas.locator("tbody tr").count(), 2);
  await user.press("Add a replica");
  await user.dialog.getByRole("option").waitFor({ state: "attached" });
  await user.finish();
  await eventually(inSync, 3);
});

workflow(
  "a node's replicas are all removed, and added where asked",
  async ({ user, vhost, channel }) => {
    const names = [hostile("a1"), "a2", "b"];
    for (const name of names)
      await channel.assertQueue(name, { arguments: { "x-queue-type": "quorum" } });
    const sizes = async () => (await get("queues", vhost)).map(({ online }) => online.length);
    await eventually(sizes, [3, 3, 3]);
    const there = { "On the node": { choose: "warren@node3" } };
    await user.open(["nodes"]);
    await user.does("Remove replicas", there);
    await user.sees("Changed 3 queues");
    await eventually(sizes, [2, 2, 2]);
    await user.does("Add replicas", { ...there, "Queue pattern": "^a", "even number": true });
    await user.sees("Changed 2 queues");
    await eventually(sizes, [3, 3, 2]);
  },
  { refusals: [409] },
);
