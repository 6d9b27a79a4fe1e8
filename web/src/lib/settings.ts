// Settings that the browser keeps between visits, in localStorage. If that is unavailable, they
// last until the page is closed or reloaded.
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

/** The user's token. It is not a cookie, so that the browser never sends it by itself. */
export const token = setting("token");
/** The id of `token` if it came from a sign-in link, so that signing out can revoke it. */
export const linkTokenId = setting("link-token");
/** The theme: "light", "dark", or empty to follow the system's setting. */
export const chosenTheme = setting("theme");
