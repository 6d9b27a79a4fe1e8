import { render } from "preact";

import { asApiError } from "./api/client";
import { signInFromLink } from "./api/session";
import { App } from "./app";
import { followLinks } from "./lib/location";
import { followTheme } from "./lib/theme";

async function start(): Promise<void> {
  const linkFault = await signInFromLink().then(
    () => "",
    (error: unknown) => asApiError(error).message,
  );
  render(<App linkFault={linkFault} />, document.body);
}

followTheme();
followLinks();
// Pasting a sign-in link over the open page changes only the fragment, and causes no page load.
addEventListener("hashchange", () => void start());
void start();
