import assert from "node:assert/strict";
import { administrator, api, eventually, get } from "../broker.mjs";
import { hostile, workflow } from "../workflow.mjs";

const EVERYONES = [
  "Overview",
  "Queues",
  "Exchanges",
  "Bindings",
  "Firehose",
  "Connections",
  "Channels",
  "Consumers",
  "Policies",
  "Limits",
];
const FURTHER_PAGES = {
  management: [],
  policymaker: ["Shovels", "Federation", "Parameters"],
  monitoring: ["Appliance", "Nodes", "Shovels", "Federation"],
};

const menu = (page) => page.getByRole("navigation", { name: "Pages" });

async function isLoaded(user, title) {
  await user.main.getByRole("heading", { name: title, level: 1 }).waitFor();
  await eventually(() => user.main.getByLabel("Loading").count(), 0);
}

workflow(
  "a login keeps the page that was asked for, survives a reload, and ends for a copy too",
  async ({ user, page }) => {
    await user.open(["exchanges"], { search: "amq.match", vhost: "/" });
    await user.logIn({ ...administrator, password: "wrong" });
    await user.sees("Wrong user name or password");
    await user.logIn(administrator);
    await user.seesRows(["amq.match"]);
    await page.reload();
    await user.seesRows(["amq.match"]);
    assert.equal(await page.evaluate(() => document.cookie), "");

    const cookies = await page.context().cookies();
    const stored = await page.evaluate(() => ({ ...localStorage }));
    await user.logOut();
    await eventually(() => page.context().cookies(), []);
    await page.getByLabel("User name").waitFor();

    await page.context().addCookies(cookies);
    await page.evaluate((copy) => Object.assign(localStorage, copy), stored);
    await page.reload();
    await user.sees("Your session has ended");
  },
  { logsIn: false, refusals: [401] },
);

for (const [role, further] of Object.entries(FURTHER_PAGES))
  workflow(
    `${role} is offered only pages that it may use`,
    async ({ user, page, vhost }) => {
      const account = { name: hostile(role), password: "pw" };
      await api("PUT", ["users", account.name], { password: "pw", tags: role });
      await api("PUT", ["permissions", vhost, account.name], {
        configure: "",
        write: "",
        read: "",
      });
      await user.logIn(account);
      await isLoaded(user, "Overview");
      const offered = await menu(page).getByRole("link").allTextContents();
      assert.deepEqual([...offered].sort(), [...EVERYONES, ...further].sort());
      for (const title of offered) {
        await menu(page).getByRole("link", { name: title }).dispatchEvent("click");
        await isLoaded(user, title);
        if (title === "Policies")
          assert.equal(
            await user.main.getByText("New policy").count(),
            Number(role === "policymaker"),
          );
        if (title === "Appliance") assert.equal(await user.main.getByRole("button").count(), 0);
      }
      await user.open(["users"]);
      await user.sees("This page is not for your role");
      await user.logOut();
    },
    { logsIn: false },
  );

workflow(
  "a lost connection is shown and recovered from, and so is an ended session",
  async ({ user, page }) => {
    await page.context().setOffline(true);
    await user.refresh();
    await user.sees("The broker has not answered since");
    await page.context().setOffline(false);
    await user.refresh();
    await user.main.getByRole("alert").waitFor({ state: "detached" });

    await api("PATCH", ["users", administrator.name], { password: administrator.password });
    await user.refresh();
    await user.sees("Your session has ended");
  },
  { refusals: ["net::", 401] },
);

workflow("it works by keyboard, in the dark and on a phone", async ({ user, page, vhost }) => {
  const theme = () => page.locator("html").getAttribute("data-theme");
  await page.setViewportSize({ width: 360, height: 740 });
  await page.emulateMedia({ colorScheme: "dark" });
  await eventually(theme, "dark");
  await user.press("Menu", page);
  await user.press("Light", page);
  await user.follow("Queues", menu(page));
  await user.open(["queues"], { vhost });
  await page.reload();
  await isLoaded(user, "Queues");
  assert.equal(await theme(), "light");

  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await user.dialog.waitFor();
  const name = "long".repeat(60);
  await page.keyboard.type(name);
  await page.keyboard.press("Enter");
  await isLoaded(user, name);
  assert.ok(await get("queues", vhost, name));

  const [{ name: node }] = await get("nodes");
  for (const place of [
    [],
    ["appliance"],
    ["bindings"],
    ["definitions"],
    ["nodes", node],
    ["queues", vhost, name],
  ]) {
    await user.open(place);
    await isLoaded(user, place.at(-1) ?? "Overview");
    assert.ok(
      await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
      `${place} is too wide`,
    );
  }
});
