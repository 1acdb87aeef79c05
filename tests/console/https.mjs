import assert from "node:assert/strict";
import { administrator, eventually, get } from "./broker.mjs";
import { workflow } from "./workflow.mjs";

workflow(
  "a login over HTTPS has a secure cookie, can make changes, and ends",
  async ({ user, page, vhost }) => {
    const secrecies = async () => (await page.context().cookies()).map(({ secure }) => secure);
    assert.equal(new URL(page.url()).protocol, "https:");
    await user.logIn(administrator);
    await page.getByRole("heading", { name: "Overview" }).waitFor();
    assert.deepEqual(await secrecies(), [true]);

    await user.open(["policies"], { vhost });
    await page.reload();
    await user.does("New policy", { Name: "safe", Pattern: "^a", Definition: { expires: "9000" } });
    assert.equal((await get("policies", vhost, "safe")).pattern, "^a");
    await user.logOut();
    await eventually(secrecies, []);
  },
  { logsIn: false },
);
