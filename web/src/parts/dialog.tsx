// Every change is confirmed in a dialog, and its outcome is then announced.
import type { ComponentChildren, InputHTMLAttributes, VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import { asApiError } from "../api/client";
import { refresh } from "../api/use_query";
import { Store, useStore } from "../lib/store";
import { Fault } from "./layout";

const NOTICE_MS = 8000;

// The open dialog is kept outside the pages, because the row that opened it may disappear.
const open = new Store<VNode | null>(null);
const notice = new Store({ text: "" });

export function Overlays(): VNode {
  const shown = useStore(notice);
  useEffect(() => {
    const timer = setTimeout(() => shown.text && notice.set({ text: "" }), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  useEffect(() => () => open.set(null), []);
  return (
    <>
      {useStore(open)}
      <div class="notice" role="status">
        {shown.text}
      </div>
    </>
  );
}

interface ActionProps {
  label: string;
  /** Added to the label for screen readers, to tell apart buttons that have the same label. */
  subject?: string;
  dialog: () => VNode;
  disabled?: boolean;
}

export function Action({ label, subject, dialog, disabled }: ActionProps): VNode {
  return (
    <button
      aria-label={subject && `${label} ${subject}`}
      disabled={disabled}
      onClick={() => open.set(dialog())}
    >
      {label}
    </button>
  );
}

/** Returns the trimmed text of a form field, by name. An unticked checkbox gives "". */
export type Entries = (name: string) => string;

interface DialogProps {
  title: string;
  confirm: string;
  dangerous?: boolean;
  disabled?: boolean;
  /**
   * Makes the change, and returns the message to announce. If it throws, the dialog stays open and
   * shows the error.
   */
  act: (entries: Entries) => Promise<string>;
  children?: ComponentChildren;
}

export function Dialog({ title, confirm, dangerous, disabled, act, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [busy, setBusy] = useState(false);
  const [fault, setFault] = useState("");
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const submit = async (form: HTMLFormElement): Promise<void> => {
    const data = new FormData(form);
    setBusy(true);
    try {
      notice.set({ text: await act((name) => ((data.get(name) ?? "") as string).trim()) });
      dialog.current?.close();
    } catch (thrown) {
      const { code, message } = asApiError(thrown);
      const isUnsure = code === "unreachable" || code === "unavailable";
      setFault(isUnsure ? `${message}. The change may have been made all the same.` : message);
    }
    setBusy(false);
    refresh();
  };

  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={() => open.set(null)}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!busy && !disabled) void submit(event.currentTarget);
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        <Fault message={fault} />
        <div class="row end">
          <button type="button" onClick={() => dialog.current?.close()}>
            Go back
          </button>
          <button class={dangerous ? "danger" : "primary"} disabled={busy || disabled}>
            {confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Field({ label, ...input }: { label: string } & InputHTMLAttributes): VNode {
  return (
    <label class={input.type === "checkbox" ? "tick" : "field"}>
      <span>{label}</span>
      <input autocomplete="off" {...input} />
    </label>
  );
}
