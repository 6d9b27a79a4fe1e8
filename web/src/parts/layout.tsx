import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";

import type { Query } from "../api/use_query";
import { capital } from "../lib/format";

interface Parent {
  children?: ComponentChildren;
}

interface PageProps extends Parent {
  title: string;
  /** `badge` goes beside the title, `about` under it, and `actions` at the far end of its row. */
  badge?: ComponentChildren;
  about?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Page({ title, badge, about, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · berth`;
  }, [title]);
  return (
    <>
      <div class="heading">
        <div>
          <div class="row">
            <h1>{title}</h1>
            {badge}
          </div>
          {about && <p class="muted">{about}</p>}
        </div>
        <div class="row">{actions}</div>
      </div>
      {children}
    </>
  );
}

interface CardProps extends Parent {
  title?: string;
  aside?: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <div class="heading">
          <h2>{title}</h2>
          <div class="row">{aside}</div>
        </div>
      )}
      {children}
    </section>
  );
}

/** The placeholder for an empty list. `children` tell the user what to do next. */
export function Empty({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Fault({ message }: { message: string | undefined }): VNode | null {
  return message ? (
    <p class="note bad" role="alert">
      {capital(message)}
    </p>
  ) : null;
}

interface LoadedProps<T> {
  query: Query<T>;
  children: (data: T) => ComponentChildren;
}

export function Loaded<T>({ query: { data, error }, children }: LoadedProps<T>): VNode {
  if (data) return <>{children(data)}</>;
  return error ? <Fault message={error.message} /> : <p class="loading">Loading…</p>;
}

export type Fact = [name: string, value: ComponentChildren];

/** A list of names and values. Entries without a value are left out. */
export function Facts({ of }: { of: Fact[] }): VNode {
  const known = of.filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

interface FigureProps {
  name: string;
  value: string;
  detail?: string;
  to?: string;
}

export function Figure({ name, value, detail, to }: FigureProps): VNode {
  const Box = to ? "a" : "div";
  return (
    <Box class="card figure" href={to}>
      <span class="muted">{name}</span>
      <strong>{value}</strong>
      <span class="muted small">{detail}</span>
    </Box>
  );
}
