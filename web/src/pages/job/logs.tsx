import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { type ApiError, asApiError, fromBase64, stream } from "../../api/client";
import type { Job, OutputPosition, Run } from "../../api/types";
import { isVisible } from "../../api/use_query";
import { download } from "../../lib/download";
import { capital, number } from "../../lib/format";
import { useView } from "../../lib/location";
import { useStore } from "../../lib/store";
import { Choice } from "../../parts/controls";
import { Card, Fault } from "../../parts/layout";
import { Output, readable } from "./output";

const TAIL_LINES = 2000;
const RETRY_MS = 2000;
const REDRAW_MS = 100;

interface Followed {
  output: Output;
  position?: OutputPosition;
  isOver: boolean;
  error?: ApiError;
}

/**
 * Follows a run's output. After a lost connection it resumes where it stopped. It keeps no
 * connection open while the page is hidden.
 */
function useOutput(id: string, run: number): Followed {
  const [followed] = useState<Followed>({ output: new Output(), isOver: false });
  const [, redraw] = useState({});
  const visible = useStore(isVisible);

  useEffect(() => {
    if (!visible || followed.isOver) return undefined;
    const left = new AbortController();
    let retry: number | undefined;
    let drawing: number | undefined;
    const follow = async (): Promise<void> => {
      const { position } = followed;
      const request = {
        id,
        run,
        follow: true,
        ...(position ? { position } : { tail_lines: TAIL_LINES }),
      };
      try {
        for await (const part of stream("Logs", request, { signal: left.signal })) {
          followed.output.add(fromBase64(part.stdout_data), false);
          followed.output.add(fromBase64(part.stderr_data), true);
          followed.position = part.position ?? followed.position;
          followed.error = undefined;
          drawing ??= window.setTimeout(() => {
            drawing = undefined;
            redraw({});
          }, REDRAW_MS);
        }
        followed.error = undefined;
      } catch (error) {
        if (left.signal.aborted) return;
        followed.error = asApiError(error);
      }
      followed.isOver = !followed.error?.passes;
      if (!followed.isOver) retry = window.setTimeout(() => void follow(), RETRY_MS);
      redraw({});
    };
    void follow();
    return () => {
      left.abort();
      clearTimeout(retry);
    };
  }, [visible]);
  return followed;
}

function Screen({ id, run }: { id: string; run: Run }): VNode {
  const { output, isOver, error } = useOutput(id, run.number);
  const screen = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (screen.current && isAtEnd.current) screen.current.scrollTop = screen.current.scrollHeight;
  });

  // The server keeps the last output of a run that failed, even if its node is gone.
  const kept = error && output.pieces.length === 0 ? (run.end?.output_tail ?? "") : "";
  const state = isOver ? "The run has ended." : "Following…";
  return (
    <>
      {(output.pieces.length > 0 || kept) && (
        <pre
          ref={screen}
          class="screen"
          role="log"
          aria-label="Output"
          aria-live="off"
          tabIndex={0}
          onScroll={({ currentTarget: box }) => {
            isAtEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < 20;
          }}
        >
          {output.isCut && "…"}
          {output.pieces.map(({ isError, text }) => (
            <span class={isError ? "stderr" : undefined}>{readable(text)}</span>
          ))}
          {readable(new TextDecoder().decode(fromBase64(kept)))}
        </pre>
      )}
      <p class="muted small">
        {error
          ? capital(error.message)
          : output.pieces.length > 0
            ? `${state} This starts at most ${number(TAIL_LINES)} lines back.`
            : `${state} It has written nothing.`}
      </p>
    </>
  );
}

async function downloadOutput(id: string, run: number): Promise<void> {
  const parts: BlobPart[] = [];
  for await (const part of stream("Logs", { id, run })) {
    parts.push(new Blob([fromBase64(part.stdout_data), fromBase64(part.stderr_data)]));
  }
  download(`job-${id}-run-${run}.log`, "text/plain", parts);
}

export function Logs({ job }: { job: Job }): VNode {
  const { params } = useView();
  const [fault, setFault] = useState("");
  const run = job.runs.find((one) => `run-${one.number}` === params.logs) ?? job.runs.at(-1);
  if (!run) {
    const words =
      job.state === "queued" ? "Its output appears here when it starts." : "It never ran.";
    return (
      <Card title="Logs">
        <p class="muted">{words}</p>
      </Card>
    );
  }
  const runs = job.runs.map((one) => [`run-${one.number}`, `Run ${one.number}`] as const);
  const save = (): void => {
    setFault("");
    downloadOutput(job.short_id, run.number).catch((e: unknown) => setFault(asApiError(e).message));
  };
  return (
    <Card
      title="Logs"
      aside={
        <>
          {runs.length > 1 && (
            <Choice
              param="logs"
              label="Run"
              choices={{ latest: "Latest run", ...Object.fromEntries(runs) }}
            />
          )}
          <button onClick={save}>Download</button>
        </>
      }
    >
      <Fault message={fault} />
      <Screen key={run.number} id={job.short_id} run={run} />
    </Card>
  );
}
