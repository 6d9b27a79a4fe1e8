import { chosenTheme } from "./settings";
import { Store } from "./store";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = new Store(false);

function apply(): void {
  const dark = chosenTheme.get() ? chosenTheme.get() === "dark" : systemIsDark.matches;
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
  isDark.set(dark);
}

export function followTheme(): void {
  chosenTheme.subscribe(apply);
  systemIsDark.addEventListener("change", apply);
  apply();
}

export function switchTheme(): void {
  const dark = !isDark.get();
  chosenTheme.set(dark === systemIsDark.matches ? "" : dark ? "dark" : "light");
}

/** Resolves the CSS variable `--name` to "rgb(…)", because a canvas cannot use CSS variables. */
export function colour(name: string): string {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}
