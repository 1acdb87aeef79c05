// A test with a browser that is logged in, and a vhost of its own with a channel in it.
// It fails on any error in the browser's console, and on any request to another origin.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";
import { administrator, api, base, connect, PATIENCE_MS } from "./broker.mjs";
import { launch } from "./browser.mjs";
import { Operator } from "./operator.mjs";

/** A name with all that could break a page, a URL or a pattern. */
export const hostile = (word) => `${word} <img src=x onerror=alert(1)>"'&amp; /../%2F?#\\+ü🐇`;

// A file's workflows share one page, since opening another costs more than most of them do.
const browser = await launch();
after(() => browser.close());
// Chromium cannot be given a test's authority; api() checks the certificate.
const page = await browser.newPage({ reducedMotion: "reduce", ignoreHTTPSErrors: true });
page.setDefaultTimeout(PATIENCE_MS);
const user = new Operator(page);

let faults = [];
let expected = [];
let deleted = [];

/** A refresh can cross the deletion of what it shows, or of what that belongs to. */
function isDeleted(url) {
  const path = `${new URL(url).pathname}/`;
  return deleted.some((gone) => path.startsWith(`${gone}/`));
}

page.on("pageerror", (error) => faults.push(error.stack));
page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
page.on("request", (request) => {
  const { origin, pathname } = new URL(request.url());
  if (origin !== new URL(base).origin) faults.push(request.url());
  if (request.method() === "DELETE") deleted.push(pathname.replace("/api/cluster/", "/api/"));
});
page.on("console", (message) => {
  const [, status] = /^Failed to load resource.*?(\d{3}|net::)/.exec(message.text()) ?? [];
  const { url } = message.location();
  const isExcused = expected.map(String).includes(status) || (status === "404" && isDeleted(url));
  if (["error", "warning"].includes(message.type()) && !isExcused)
    faults.push(`${message.text()} (${url})`);
});

async function begin(logsIn) {
  await page.goto(base);
  const heading = await page.getByRole("heading", { level: 1 }).textContent();
  const isLoggedIn = heading === "Overview";
  if (isLoggedIn && !logsIn) await user.logOut();
  if (isLoggedIn || !logsIn) return;
  await user.logIn(administrator);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
}

/** `refusals` are the statuses that it provokes, which Chromium logs; "net::" is no answer. */
export function workflow(title, steps, { refusals = [], logsIn = true } = {}) {
  test(title, async (context) => {
    const vhost = hostile(randomUUID().slice(0, 8));
    await api("PUT", ["vhosts", vhost], {});
    const connection = await connect(vhost, hostile("client"));
    const channel = await connection.createConfirmChannel();
    context.after(async () => {
      await user.open(["nowhere"]);
      await connection.close().catch(() => {});
      await api("DELETE", ["vhosts", vhost]);
    });

    await begin(logsIn);
    [faults, expected, deleted] = [[], refusals, []];
    await steps({ user, page, vhost, connection, channel }).catch(async (error) => {
      context.diagnostic(`The page shows:\n${await page.locator("body").innerText()}\n${faults}`);
      throw error;
    });
    assert.deepEqual(faults, []);
  });
}
