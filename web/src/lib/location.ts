// Routing. The URL holds all the state of a page, such as its filters, so that whatever a user sees
// can be linked to.
import { Store, useStore } from "./store";

const ROOT = "/ui/";
const address = new Store(location.pathname + location.search);

export type Params = Record<string, string | number | undefined>;

/** Builds the URL of `path`, which is relative to /ui/. Empty or 0 parameters are left out. */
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

/** Makes links within the UI, and the back and forward buttons, work without a page load. */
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
  /** Returns the current URL with `changes` applied. It resets "page" unless `changes` set it. */
  linkWith: (changes: Params) => string;
  /** Goes to linkWith(changes), without adding an entry to the browser's history. */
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

/**
 * Returns `text` if it is a key of `choices`, and otherwise the first key. The text comes from the
 * URL, so it can be anything.
 */
export function choiceOf<T extends string>(
  text: string | undefined,
  choices: Record<T, unknown>,
): T {
  return (text !== undefined && Object.hasOwn(choices, text) ? text : Object.keys(choices)[0]) as T;
}
