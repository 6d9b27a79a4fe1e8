// Single values, as every page shows them.
import type { ComponentChildren, VNode } from "preact";

import { localTime, relative } from "../lib/format";
import { href } from "../lib/location";

export type Tone = "good" | "busy" | "waiting" | "bad" | "odd" | "plain";

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** Nothing for a time that is not known. */
export function When({ us }: { us: number }): VNode | null {
  return us ? <time title={localTime(us)}>{relative(us)}</time> : null;
}

/** On one line, however long it is. */
export function Clipped({ text, muted }: { text: string; muted?: boolean }): VNode {
  return (
    <span class={muted ? "clip muted" : "clip"} title={text}>
      {text}
    </span>
  );
}

export function tags(of: Record<string, string> | string[]): VNode[] {
  const texts = Array.isArray(of) ? of : Object.entries(of).map((pair) => pair.join("="));
  return texts.toSorted().map((text) => <code class="tag">{text}</code>);
}

function linkTo(section: string): (props: { name: string }) => VNode | null {
  return ({ name }) =>
    name ? (
      <a class="clip" href={href(`${section}/${name}`)}>
        {name}
      </a>
    ) : null;
}

export const JobLink = linkTo("jobs");
export const QueueLink = linkTo("queues");
export const NodeLink = linkTo("nodes");

/** An address that a user's program gave. Only one of the web becomes a link. */
export function OutsideLink({ url }: { url: string }): VNode {
  return /^https?:\/\//i.test(url) ? (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      Its pages
    </a>
  ) : (
    <Clipped text={url} muted />
  );
}
