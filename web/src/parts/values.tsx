// Components that show a single value, such as a time or a link, in the same way on every page.
import type { ComponentChildren, VNode } from "preact";

import { localTime, relative } from "../lib/format";
import { href } from "../lib/location";

export type Tone = "good" | "busy" | "waiting" | "bad" | "odd" | "plain";

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** Shows a time relative to now, or nothing if it is 0, which means unknown. */
export function When({ us }: { us: number }): VNode | null {
  return us ? <time title={localTime(us)}>{relative(us)}</time> : null;
}

/** Shows `text` on one line, cut off if it is too long. The tooltip has all of it. */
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

/** Shows a URL that a user's program supplied. It is untrusted, so only http(s) becomes a link. */
export function OutsideLink({ url }: { url: string }): VNode {
  return /^https?:\/\//i.test(url) ? (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      Its pages
    </a>
  ) : (
    <Clipped text={url} muted />
  );
}
