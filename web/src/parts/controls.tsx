// Tabs, menus and text boxes that keep their value in a parameter of the URL.
import type { VNode } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";

import { choiceOf, useView } from "../lib/location";

const TYPING_PAUSE_MS = 250;

interface Control {
  param: string;
  label: string;
}

interface ChoiceProps extends Control {
  /** The label of each value. The first value is the default. */
  choices: Record<string, string>;
}

export function Tabs({ param, label, choices }: ChoiceProps): VNode {
  const { params, linkWith } = useView();
  const chosen = choiceOf(params[param], choices);
  return (
    <nav class="tabs" aria-label={label}>
      {Object.entries(choices).map(([value, text], at) => (
        <a href={linkWith({ [param]: at ? value : "" })} aria-current={value === chosen}>
          {text}
        </a>
      ))}
    </nav>
  );
}

export function Choice(props: ChoiceProps & { resets?: string }): VNode {
  const { param, label, choices, resets } = props;
  const { params, change } = useView();
  return (
    <select
      aria-label={label}
      value={choiceOf(params[param], choices)}
      onChange={({ currentTarget: box }) =>
        change({ [param]: box.selectedIndex ? box.value : "", ...(resets && { [resets]: "" }) })
      }
    >
      {Object.entries(choices).map(([value, text]) => (
        <option value={value}>{text}</option>
      ))}
    </select>
  );
}

interface FilterProps extends Control {
  suggestions?: string[];
  /** Marks the page's main filter, which is wider and gets the focus when "/" is pressed. */
  main?: boolean;
  onEnter?: (text: string) => void;
}

export function Filter({ param, label, suggestions, main, onEnter }: FilterProps): VNode {
  const { params, change } = useView();
  const [typed, setTyped] = useState<string>();
  const input = useRef<HTMLInputElement>(null);
  const list = useId();

  useEffect(() => {
    if (typed === undefined) return undefined;
    const timer = setTimeout(() => {
      change({ [param]: typed });
      setTyped(undefined);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  useEffect(() => {
    if (!main) return undefined;
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
      if ((event.target as Element).closest("input:not([type=checkbox]), select, dialog")) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [main]);

  return (
    <>
      <input
        ref={input}
        type="search"
        class={main ? "filter main" : "filter"}
        aria-label={label}
        aria-keyshortcuts={main ? "/" : undefined}
        placeholder={label}
        spellcheck={false}
        list={suggestions && list}
        value={typed ?? params[param] ?? ""}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onKeyDown={(event) => {
          if (event.key === "Enter") onEnter?.(event.currentTarget.value.trim());
        }}
      />
      {suggestions && (
        <datalist id={list}>
          {suggestions.map((value) => (
            <option value={value} />
          ))}
        </datalist>
      )}
    </>
  );
}
