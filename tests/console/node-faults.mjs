// The console on a node with few descriptors and a disk that can be made to fail.
import assert from "node:assert/strict";
import { connect, eventually, get } from "./broker.mjs";
import { runShown, stage } from "./stagehand.mjs";
import { workflow } from "./workflow.mjs";

const [{ name: node }] = await get("nodes");

workflow(
  "a move stops when its dialog is closed, and loses nothing",
  async ({ user, vhost, channel }) => {
    const total = 3000;
    const depth = async (queue) => (await get("queues", vhost, queue)).messages_ready;
    for (const queue of ["from", "to"]) await channel.assertQueue(queue);
    for (let count = 0; count < total; count++)
      channel.sendToQueue("from", Buffer.alloc(1), { persistent: true });
    await channel.waitForConfirms();

    await user.open(["queues", vhost, "from"]);
    await stage("stall");
    await user.press("Move messages");
    await user.fill({ "To the queue": "to" });
    await user.submit();
    await eventually(async () => (await depth("from")) < total);
    await user.press("Cancel", user.dialog);
    await user.sees("The move is stopped");
    await stage("mend");
    await eventually(async () => (await get("queues", vhost, "from")).messages_unacknowledged, 0);
    const [left, moved] = [await depth("from"), await depth("to")];
    assert.ok(left > 0 && left + moved === total, `${left} are left and ${moved} have moved`);
  },
);

workflow(
  "running out of descriptors is announced while clients still get in",
  async ({ user, vhost }) => {
    const { fd_used, fd_total } = await get("nodes", node);
    const count = Math.round(fd_total * 0.83) - fd_used;
    const clients = await Promise.all(Array.from({ length: count }, () => connect(vhost)));
    await user.refresh();
    await user.follow(
      "See the connections ›",
      user.problem(`${node} is running out of file descriptors`),
    );
    await user.sees(`${count + 1} in all`);
    await Promise.all(clients.map((client) => client.close()));
  },
);

workflow(
  "a failed store is announced, explained by the log, and mended by the commands shown",
  async ({ user, channel }) => {
    await channel.assertQueue("q");
    await stage("fail");
    channel.sendToQueue("q", Buffer.alloc(1), { persistent: true }, () => {});
    await assert.rejects(channel.waitForConfirms());
    await stage("mend");
    await user.refresh();
    await user.follow("Open the node ›", user.problem(`The disk of ${node} has failed a write`));
    await user.sees("Input/output error", user.main.getByRole("list"));

    await user.follow("On its host");
    await runShown(user, "stop_app");
    await runShown(user, "start_app");
    assert.equal((await get("nodes", node)).store_failed, false);
  },
  { refusals: ["net::", 401, 503] },
);
