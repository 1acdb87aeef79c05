// Has test_console.py do what $STAGEHAND_URL offers: break things, and run commands on a host.
import assert from "node:assert/strict";

export async function stage(...words) {
  const response = await fetch(process.env.STAGEHAND_URL, {
    method: "POST",
    body: JSON.stringify(words),
  });
  assert.ok(response.ok, `${words}: ${await response.text()}`);
}

/** Runs the command that the page shows with these words, exactly as it is shown. */
export async function runShown(user, words) {
  await stage("run", await user.main.getByRole("code").filter({ hasText: words }).textContent());
}
