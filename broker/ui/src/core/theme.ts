// Light or dark: as the system is, until the user chooses.
import { remembered, Store } from "./store";

const choice = remembered("theme");
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = new Store(false);

function apply(): void {
  const dark = choice.value ? choice.value === "dark" : system.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  isDark.set(dark);
}

export function toggleTheme(): void {
  const dark = !isDark.value;
  choice.set(dark === system.matches ? "" : dark ? "dark" : "light");
}

choice.listen(apply);
system.addEventListener("change", apply);
apply();
