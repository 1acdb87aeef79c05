// Keeps an answer of the API fresh for as long as a component shows it.
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { type ApiError, api } from "./api";
import { Store } from "./store";

const REFRESH_MS = 2500;
/** A slow answer is asked for less often, so that no page keeps the broker busy. */
const REST_PER_MS_OF_WORK = 10;
const LONGEST_REST_MS = 30_000;

export interface Resource<T> {
  data?: T;
  error?: ApiError;
  /** The data answers an earlier request, and the present one is under way. */
  isStale?: boolean;
}

const refreshes = new Store(0);
export const refreshAll = () => refreshes.set(refreshes.value + 1);
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());

interface Options {
  everyMs?: number;
  /** For a question that is asked with POST. */
  body?: unknown;
}

/** Asks for nothing while `target` is null. */
export function useResource<T>(target: string | null, options: Options = {}): Resource<T> {
  const { everyMs = REFRESH_MS, body } = options;
  const key = JSON.stringify([target, body]);
  const [state, setState] = useState<Resource<T> & { key?: string }>({});

  useLayoutEffect(() => {
    if (target === null) return;
    let timer = 0;
    let underWay = new AbortController();
    const stop = () => {
      clearTimeout(timer);
      underWay.abort();
    };
    const load = async () => {
      stop();
      underWay = new AbortController();
      const { signal } = underWay;
      const began = performance.now();
      try {
        const data = await (body ? api.post<T>(target, body, signal) : api.get<T>(target, signal));
        if (!signal.aborted) setState({ key, data });
      } catch (thrown) {
        const error = thrown as ApiError;
        const mayPass = error.status === 0 || error.status >= 500;
        if (!signal.aborted)
          setState((old) => ({
            key,
            error,
            data: mayPass && old.key === key ? old.data : undefined,
          }));
      }
      if (signal.aborted) return;
      const rest = Math.min((performance.now() - began) * REST_PER_MS_OF_WORK, LONGEST_REST_MS);
      timer = setTimeout(() => document.hidden || load(), Math.max(everyMs, rest));
    };
    load();
    const stopListening = refreshes.listen(load);
    return () => {
      stop();
      stopListening();
    };
  }, [key, everyMs]);

  if (target === null) return {};
  return state.key === key ? state : { data: state.data, isStale: true };
}

/** The value, once it has stopped changing. */
export function useSettled<T>(value: T, delayMs: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), delayMs);
    return () => clearTimeout(timer);
  }, [JSON.stringify(value), delayMs]);
  return settled;
}
