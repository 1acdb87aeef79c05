// Requests to the HTTP API. Paths are relative to the page, which honours any path prefix.
import { remembered, Store } from "./store";

export type Query = Record<string, string | number | boolean | undefined>;

/** The half of the session that the page keeps; the other is a cookie. Empty when logged out. */
export const token = remembered("session");
/** What the login page says about the session before. */
export const farewell = new Store("");
export const reachable = new Store(true);

const READ_TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  constructor(
    /** 0 if there was no answer. */
    readonly status: number,
    readonly code: string,
    reason: string,
    /** The whole answer, for one that says more. */
    readonly answer: Record<string, unknown> = {},
  ) {
    super(reason);
  }
}

/** For catch(): a 404 is no failure. */
export function unlessGone(error: ApiError): undefined {
  if (error.status !== 404) throw error;
}

/** A browser would resolve "." and "..", so the API takes another spelling of them. */
function segment(name: string): string {
  return encodeURIComponent(/^\.\.?$/.test(name) ? `Not UTF-8, base64 is: ${btoa(name)}` : name);
}

/** path`queues/${vhost}/${name}` encodes the names. */
export function path(words: TemplateStringsArray, ...names: string[]): string {
  return String.raw(words, ...names.map(segment));
}

/** A list's path, for one vhost or for all. */
export function inVhost(list: string, vhost: string | undefined): string {
  return vhost ? `${list}/${segment(vhost)}` : list;
}

export const exchangePath = (vhost: string, name: string) =>
  path`exchanges/${vhost}/${name || "amq.default"}`;

export function withQuery(base: string, query: Query): string {
  const words = Object.entries(query)
    .filter(([, value]) => value !== undefined && value !== "")
    .map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`);
  return words.length ? `${base}${base.includes("?") ? "&" : "?"}${words.join("&")}` : base;
}

interface Options {
  /** A Blob is sent as it is, and anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  keepalive?: boolean;
}

async function refusal(response: Response): Promise<ApiError> {
  const body = await response.json().catch(() => ({}));
  return new ApiError(response.status, body.error ?? "", body.reason ?? response.statusText, body);
}

/** Returns the answer's text, or throws an ApiError with the server's reason. */
export async function request(method: string, target: string, options: Options = {}) {
  const { body, headers, signal, keepalive } = options;
  const sentToken = token.value;
  const timeout = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : undefined;
  let error: ApiError;
  try {
    const response = await fetch(`api/${target}`, {
      method,
      keepalive,
      signal: AbortSignal.any([signal, timeout].filter((each) => each !== undefined)),
      headers: { "X-Warren-Session": sentToken, "Content-Type": "application/json", ...headers },
      body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
    });
    reachable.set(true);
    if (response.ok) return await response.text();
    error = await refusal(response);
  } catch {
    if (!signal?.aborted) reachable.set(false);
    const doubt = method === "GET" ? "" : " The request may or may not have taken effect.";
    throw new ApiError(0, "", `The broker did not answer.${doubt}`);
  }
  if (error.code === "session_ended" && sentToken && sentToken === token.value) {
    farewell.set("Your session has ended.");
    token.set("");
  }
  throw error;
}

async function json<T>(method: string, target: string, options: Options): Promise<T> {
  return JSON.parse((await request(method, target, options)) || "null");
}

export const api = {
  get: <T>(target: string, signal?: AbortSignal) => json<T>("GET", target, { signal }),
  post: <T>(target: string, body: unknown = {}, signal?: AbortSignal) =>
    json<T>("POST", target, { body, signal }),
  put: (target: string, body: unknown = {}) => request("PUT", target, { body }),
  /** Fails instead of replacing a user, vhost or policy of the same name. */
  create: (target: string, body: unknown) =>
    request("PUT", target, { body, headers: { "If-None-Match": "*" } }),
  patch: (target: string, body: unknown) => request("PATCH", target, { body }),
  delete: (target: string) => request("DELETE", target),
};
