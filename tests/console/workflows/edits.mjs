// Saving a form in which nothing was typed must change nothing.
import assert from "node:assert/strict";
import { api, get } from "../broker.mjs";
import { workflow } from "../workflow.mjs";

workflow(
  "an edit tells a shovel's empty settings from absent ones",
  async ({ user, page, vhost }) => {
    const target = ["parameters", "shovel", vhost, "kept"];
    const uri = `amqp:///${encodeURIComponent(vhost)}`;
    const ends = { "src-uri": uri, "src-queue": "5", "dest-uri": uri };
    const empty = { "dest-exchange": "", "dest-exchange-key": "" };
    for (const destination of [{}, { "dest-exchange": '"quoted"' }, empty]) {
      const value = { ...ends, ...destination };
      await api("PUT", target, { value });
      await user.open(["shovels"], { vhost });
      await page.reload();
      await user.does("Edit");
      assert.deepEqual((await get(...target)).value, value);
    }
  },
);

workflow("an edit keeps a policy's target and line breaks", async ({ user, vhost }) => {
  const policy = {
    pattern: "^a\nb",
    "apply-to": "streams",
    definition: { "dead-letter-exchange": "", "dead-letter-routing-key": "c\nd" },
  };
  await api("PUT", ["policies", vhost, "kept"], policy);
  await user.open(["policies"], { vhost });
  await user.does("Edit", { Priority: 3 });
  const expected = { ...policy, vhost, name: "kept", priority: 3 };
  assert.deepEqual(await get("policies", vhost, "kept"), expected);
});
