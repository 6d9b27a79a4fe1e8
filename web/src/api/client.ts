// Calls berth's native API, as JSON over HTTP.
import { token } from "../lib/settings";
import type { Calls, Sparse, Streams } from "./types";

export type Request<Method extends keyof Calls> = Sparse<Calls[Method][0]>;
export type Response<Method extends keyof Calls> = Calls[Method][1];

export class ApiError extends Error {
  /** `code` is a gRPC status code in lower case, or "unreachable" if berth did not answer. */
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  /** Whether the same request may succeed later. */
  get passes(): boolean {
    return ["unreachable", "unavailable", "resource_exhausted"].includes(this.code);
  }
}

export function asApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  return new ApiError("unreachable", "the server does not answer");
}

interface Failure {
  error?: { code: string; message: string };
}

export interface Options {
  signal?: AbortSignal;
  /** The token to send. The default is the token of the user who has signed in. */
  secret?: string;
}

async function post(method: string, request: object, options: Options): Promise<Body> {
  const secret = options.secret ?? token.get();
  const response = await fetch(`/berth/v1/${method}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      ...(secret && { Authorization: `Bearer ${secret}` }),
    },
    body: JSON.stringify(request),
    // Otherwise the browser would ask for a password when the server refuses the token.
    credentials: "omit",
    signal: options.signal,
  });
  if (response.ok) return response;
  const text = await response.text();
  const { error } = (text.startsWith("{") ? JSON.parse(text) : {}) as Failure;
  if (error?.code) throw new ApiError(error.code, error.message);
  // The answer has no API error, so it came from a proxy or from a server that is not the leader.
  throw new ApiError("unreachable", `the server answers with status ${response.status}`);
}

/** Calls a method that has a single response. Every failure is thrown as an ApiError. */
export async function call<Method extends keyof Calls>(
  method: Method,
  request: Request<Method>,
  options: Options = {},
): Promise<Response<Method>> {
  try {
    return (await (await post(method, request, options)).json()) as Response<Method>;
  } catch (error) {
    throw asApiError(error);
  }
}

export async function* stream<Method extends keyof Streams>(
  method: Method,
  request: Sparse<Streams[Method][0]>,
  options: Options = {},
): AsyncGenerator<Streams[Method][1]> {
  const { body } = await post(method, request, options);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader?.read(); read?.value !== undefined; read = await reader?.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const { result, error } = JSON.parse(line) as Failure & { result: Streams[Method][1] };
      if (error) throw new ApiError(error.code, error.message);
      yield result;
    }
  }
}

/** Decodes a protobuf `bytes` field, which JSON carries in base64. */
export function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
