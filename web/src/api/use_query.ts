import { useEffect, useState } from "preact/hooks";

import { Store, useStore } from "../lib/store";
import { type ApiError, asApiError, call, type Request, type Response } from "./client";
import type { Calls } from "./types";

/**
 * After an answer, a query waits this many times as long as the answer took, up to LONGEST_REST_MS.
 * An expensive query thus takes at most about a tenth of the server's time.
 */
const REST_FACTOR = 10;
const LONGEST_REST_MS = 30_000;

const generation = new Store(0);

/** Makes every query fetch again now. */
export function refresh(): void {
  generation.set(generation.get() + 1);
}

export const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

export interface Query<T> {
  /**
   * The latest answer. It is kept through a temporary error, and after the request changes it is
   * kept until the new request is answered.
   */
  data?: T;
  error?: ApiError;
  /** Whether `data` answers an earlier request. */
  stale: boolean;
}

interface Pace {
  everyMs?: number;
  timeoutMs?: number;
  /** Stops the polling. The query then fetches only when its request changes, and on refresh(). */
  paused?: boolean;
}

/** Polls an API method while the page is visible. If `request` is null, nothing is sent. */
export function useQuery<Method extends keyof Calls>(
  method: Method,
  request: Request<Method> | null,
  { everyMs = 2000, timeoutMs = 60_000, paused = false }: Pace = {},
): Query<Response<Method>> {
  const key = JSON.stringify(request);
  const round = useStore(generation);
  const visible = useStore(isVisible);
  const [answer, setAnswer] = useState<{
    data?: Response<Method>;
    error?: ApiError;
    key?: string;
    round?: number;
  }>({});

  useEffect(() => {
    const isCurrent = answer.key === key && answer.round === round;
    if (request === null || ((paused || !visible) && isCurrent)) return undefined;
    const left = new AbortController();
    let timer: number | undefined;
    const ask = async (): Promise<void> => {
      const began = performance.now();
      const signal = AbortSignal.any([left.signal, AbortSignal.timeout(timeoutMs)]);
      const got = await call(method, request, { signal }).then(
        (data) => ({ data, error: undefined }),
        (error: unknown) => ({ data: undefined, error: asApiError(error) }),
      );
      if (left.signal.aborted) return;
      const keeps = got.error?.passes;
      setAnswer((old) => (keeps ? { ...old, error: got.error } : { ...got, key, round }));
      if (!visible || (paused && !keeps)) return;
      const rest = keeps ? 0 : Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MS);
      timer = window.setTimeout(() => void ask(), Math.max(everyMs, rest));
    };
    void ask();
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [method, key, round, visible, paused, everyMs, timeoutMs]);

  if (request === null) return { stale: false };
  return { data: answer.data, error: answer.error, stale: answer.key !== key };
}
