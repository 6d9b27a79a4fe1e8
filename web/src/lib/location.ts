// The address holds all that a view shows, so that every view can be linked to.
import { Store, useStore } from "./store";

const ROOT = "/ui/";
const address = new Store(location.pathname + location.search);

export type Params = Record<string, string | number | undefined>;

/** `path` is below /ui/. Parameters that are empty or 0 are left out. */
export function href(path: string, params: Params = {}): string {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(params)) if (value) query.set(key, String(value));
  const search = query.toString();
  return ROOT + path.split("/").map(encodeURIComponent).join("/") + (search && `?${search}`);
}

export function go(to: string, { replace = false } = {}): void {
  if (replace) history.replaceState(null, "", to);
  else history.pushState(null, "", to);
  address.set(location.pathname + location.search);
}

/** Has links between views, and the browser's buttons, work without loading the page again. */
export function followLinks(): void {
  addEventListener("popstate", () => address.set(location.pathname + location.search));
  addEventListener("click", (event) => {
    const to = (event.target as Element).closest("a")?.getAttribute("href");
    if (!to?.startsWith(ROOT) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  });
}

function currentPath(): string {
  const path = location.pathname.slice(ROOT.length).replace(/\/$/, "");
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

export interface View {
  path: string;
  params: Partial<Record<string, string>>;
  /** The address of this view with other parameters. It is on its first page unless they say. */
  linkWith: (changes: Params) => string;
  /** Goes there, and adds nothing to the browser's history. */
  change: (changes: Params) => void;
}

function currentParams(): View["params"] {
  return Object.fromEntries(new URLSearchParams(location.search));
}

function linkWith(changes: Params): string {
  return href(currentPath(), { ...currentParams(), page: "", ...changes });
}

export function useView(): View {
  useStore(address);
  return {
    path: currentPath(),
    params: currentParams(),
    linkWith,
    change: (changes) => go(linkWith(changes), { replace: true }),
  };
}

/** Anyone can write an address, so what is not a choice counts as the first. */
export function choiceOf<T extends string>(
  text: string | undefined,
  choices: Record<T, unknown>,
): T {
  return (text !== undefined && Object.hasOwn(choices, text) ? text : Object.keys(choices)[0]) as T;
}
