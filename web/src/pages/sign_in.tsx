import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

import { asApiError } from "../api/client";
import { signInWithToken } from "../api/session";
import { refresh } from "../api/use_query";
import { Field } from "../parts/dialog";
import { Fault } from "../parts/layout";

export function SignIn({ fault }: { fault: string }): VNode {
  const [refusal, setRefusal] = useState("");
  useEffect(() => {
    document.title = "Sign in · berth";
  }, []);

  const submit = (form: HTMLFormElement): void => {
    const secret = (new FormData(form).get("token") as string).trim();
    if (/^[!-~]+$/.test(secret)) {
      signInWithToken(secret).then(refresh, (e: unknown) => setRefusal(asApiError(e).message));
    } else {
      setRefusal("a token is one word of plain letters, digits and punctuation");
    }
  };

  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        <img src="/ui/assets/icon.svg" alt="" width={40} height={40} />
        <h1>Sign in to berth</h1>
        <Field label="Token" name="token" type="password" required autofocus />
        <Fault message={refusal || fault} />
        <button class="primary">Sign in</button>
        <p class="muted small">
          On the server’s machine, <code>berth ui</code> prints a link that signs you in. For
          others, an administrator makes a token with <code>berth token create --user NAME</code>.
        </p>
      </form>
    </main>
  );
}
