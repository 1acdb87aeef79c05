// Someone at the console. They find things by their roles and labels, as a person would.
import { base, encode, eventually } from "./broker.mjs";

export class Operator {
  constructor(page) {
    this.page = page;
    this.main = page.getByRole("main");
    this.dialog = page.getByRole("dialog");
  }

  async logIn({ name, password }) {
    await this.fill({ "User name": name, Password: password }, this.page);
    await this.page.keyboard.press("Enter");
  }

  async logOut() {
    const answered = this.page.waitForResponse((each) => each.request().method() === "DELETE");
    await this.press("Log out", this.page);
    await answered;
  }

  open(segments, query = {}) {
    return this.page.goto(`${base}/#/${encode(segments)}?${new URLSearchParams(query)}`);
  }

  /** Without waiting for the page's own timer. */
  refresh() {
    return this.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  }

  press(name, within = this.main) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  async follow(name, within = this.main) {
    await within.getByRole("link", { name, exact: true }).click();
    await this.page.evaluate(() => new Promise(requestAnimationFrame)); // the old view is gone
  }

  region(name) {
    return this.page.getByRole("region", { name, exact: true });
  }

  row(text) {
    return this.main.getByRole("row").filter({ hasText: text });
  }

  /** Among those that head the overview. */
  problem(text) {
    return this.main.getByRole("listitem").filter({ hasText: text });
  }

  sees(text, within = this.page) {
    return within.getByText(text).first().waitFor();
  }

  /** Waits until the first column of the table is exactly this. */
  seesRows(names, within = this.main) {
    const cells = within.locator("tbody td:first-child");
    return eventually(
      async () => (await cells.allTextContents()).map((text) => text.trim()),
      names,
    );
  }

  /** By label: true ticks a box, {choose} picks an option, and any other object fills in pairs. */
  async fill(fields, within = this.dialog) {
    for (const [label, value] of Object.entries(fields)) {
      const field = within.getByLabel(label, { exact: true });
      if (typeof value === "boolean")
        await within.getByRole("checkbox", { name: label }).setChecked(value);
      else if (typeof value !== "object") await field.fill(String(value));
      else if (value.choose) await field.selectOption(value.choose);
      else await this.#addPairs(within.getByRole("group", { name: label }), value);
    }
  }

  async #addPairs(group, pairs) {
    for (const [key, value] of Object.entries(pairs)) {
      await this.press("+ Add", group);
      await group.getByLabel("Key").last().fill(key);
      await group.getByLabel("Value").last().fill(value);
    }
  }

  submit() {
    return this.dialog.locator("button[type=submit]").click();
  }

  async finish() {
    await this.submit();
    await this.dialog.waitFor({ state: "detached" });
  }

  /** Presses a button, fills in the dialog that it opens, and sees that through. */
  async does(button, fields = {}, within = this.main) {
    await this.press(button, within);
    await this.fill(fields);
    await this.finish();
  }

  /** Submits the open dialog, reads why that fails, and gives up. */
  async isRefused(reason) {
    await this.submit();
    await this.sees(reason, this.dialog.getByRole("alert"));
    await this.press("Cancel", this.dialog);
    await this.dialog.waitFor({ state: "detached" });
  }
}
