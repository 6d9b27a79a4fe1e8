// What this browser keeps between visits. Where it keeps nothing, they last as long as the page.
import { Store } from "./store";

function setting(name: string): Store<string> {
  const key = `berth.${name}`;
  try {
    const store = new Store(localStorage.getItem(key) ?? "");
    store.subscribe(() => {
      if (store.get()) localStorage.setItem(key, store.get());
      else localStorage.removeItem(key);
    });
    addEventListener("storage", (event) => {
      if (event.key === key) store.set(event.newValue ?? "");
    });
    return store;
  } catch {
    return new Store("");
  }
}

/** Not a cookie, so that the browser never sends it of its own accord. */
export const token = setting("token");
/** The id of that token if a link made it, so that signing out can revoke it. */
export const linkTokenId = setting("link-token");
/** "light" or "dark"; empty follows the system. */
export const chosenTheme = setting("theme");
