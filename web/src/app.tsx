import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { SessionContext } from "./api/session";
import { refresh, useQuery } from "./api/use_query";
import { capital } from "./lib/format";
import { token } from "./lib/settings";
import { useStore } from "./lib/store";
import { SignIn } from "./pages/sign_in";
import { Shell } from "./shell";

const HEARTBEAT = { everyMs: 2000, timeoutMs: 10_000 };

function Connected({ linkFault }: { linkFault: string }): VNode {
  const identity = useQuery("WhoAmI", {}, { everyMs: 30_000 });
  const status = useQuery("GetStatus", {}, HEARTBEAT);
  const lost = status.error?.passes ? status.error.message : "";
  const wasLost = useRef(false);
  useEffect(() => {
    if (wasLost.current && !lost) refresh();
    wasLost.current = lost !== "";
  }, [lost]);

  if (status.error && !lost) {
    const refusal = token.get() || status.error.code !== "unauthenticated" ? status.error : null;
    return <SignIn fault={refusal?.message ?? linkFault} />;
  }
  return (
    <>
      {lost && (
        <div class="lost" role="alert">
          <strong>Connection lost.</strong> {capital(lost)}. What you see may be out of date; trying
          again…
        </div>
      )}
      {identity.data && status.data && (
        <SessionContext.Provider value={{ identity: identity.data, status: status.data }}>
          <Shell />
        </SessionContext.Provider>
      )}
    </>
  );
}

export function App({ linkFault }: { linkFault: string }): VNode {
  // The key remounts the app when the token changes, so no data of the previous user is kept.
  return <Connected key={useStore(token)} linkFault={linkFault} />;
}
