// For scripts/bench --management: prints how many milliseconds the list of queues takes, as JSON.
// Times are the page's own, up to the frame that shows the rows, and are medians but for typing.
import { administrator, api, base } from "./broker.mjs";
import { launch } from "./browser.mjs";
import { Operator } from "./operator.mjs";

const REPEATS = 7;
const KEY_INTERVAL_MS = 120;

/** Runs in the page. */
function observe() {
  const afterFrame = (then) => requestAnimationFrame(() => setTimeout(then));
  window.times = { action: 0, slowestKey: 0, rows: {} };
  addEventListener(
    "click",
    ({ timeStamp }) => Object.assign(times, { action: timeStamp, rows: {} }),
    true,
  );
  addEventListener("keydown", ({ timeStamp }) => {
    times.action = timeStamp;
    afterFrame(() => {
      times.slowestKey = Math.max(times.slowestKey, performance.now() - timeStamp);
    });
  });
  new MutationObserver(() => {
    const count = document.querySelectorAll("[aria-label=queues] tbody tr").length;
    afterFrame(() => {
      times.rows[count] ??= performance.now();
    });
  }).observe(document, { childList: true, subtree: true });
}

const browser = await launch();
const page = await browser.newPage();
const user = new Operator(page);
await page.addInitScript(observe);
await page.goto(base);
await user.logIn(administrator);

async function timeUntilRows(count) {
  await page.waitForFunction((count) => times.rows[count], count, { polling: 200 });
  return page.evaluate((count) => times.rows[count] - times.action, count);
}

// The last name begins no other, so only its last key narrows the list to one row.
const { items } = await api("GET", ["queues"], undefined, {
  page: 1,
  page_size: 50,
  sort_reverse: true,
});
const samples = { opening: [], reloading: [], searching: [] };
let typing = 0;
for (let round = 0; round < REPEATS; round++) {
  await user.follow("Overview", page);
  await user.sees("All is well");
  await user.follow("Queues", page);
  samples.opening.push(await timeUntilRows(items.length));
  await page.reload();
  samples.reloading.push(await timeUntilRows(items.length));
  await page
    .getByLabel("Search queues")
    .pressSequentially(items[0].name, { delay: KEY_INTERVAL_MS });
  samples.searching.push(await timeUntilRows(1));
  typing = Math.max(typing, await page.evaluate(() => times.slowestKey));
}
await browser.close();

const median = (values) => values.sort((a, b) => a - b)[Math.floor(values.length / 2)];
const medians = Object.entries(samples).map(([name, values]) => [name, median(values)]);
console.log(JSON.stringify({ ...Object.fromEntries(medians), typing }));
