// The session: who is signed in, and whether the server can be reached.
import { createContext } from "preact";
import { useContext } from "preact/hooks";

import { linkTokenId, token } from "../lib/settings";
import { call } from "./client";
import type { Identity, ServerStatus } from "./types";

export interface Session {
  identity: Identity;
  status: ServerStatus;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("a page is shown before sign-in");
  return session;
}

/**
 * Whether the user has all of the `wanted` rights. The server enforces rights; the UI uses this
 * only to hide what the server would refuse.
 */
export function useRights(...wanted: string[]): boolean {
  const { rights } = useSession().identity;
  return rights.includes("administrator") || wanted.every((right) => rights.includes(right));
}

export async function signInWithToken(secret: string): Promise<void> {
  await call("WhoAmI", {}, { secret });
  linkTokenId.set("");
  token.set(secret);
}

/**
 * Exchanges the one-time code in the URL's fragment for a token, if there is a code. `berth serve`
 * and `berth ui` make such links.
 */
export async function signInFromLink(): Promise<void> {
  const code = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  const made = await call("SignIn", { code }, { secret: "" });
  linkTokenId.set(made.token?.id ?? "");
  token.set(made.secret);
}

export async function signOut(): Promise<void> {
  const [id, secret] = [linkTokenId.get(), token.get()];
  linkTokenId.set("");
  token.set("");
  // Only this browser has a token that was made from a link, so it is safe to revoke. A failure is
  // ignored, because the token expires anyway.
  if (id) await call("RevokeToken", { id }, { secret }).catch(() => undefined);
}
