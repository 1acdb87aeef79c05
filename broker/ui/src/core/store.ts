// A value that several components share.
import { useLayoutEffect, useState } from "preact/hooks";

export class Store<T> {
  #value: T;
  #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    if (Object.is(value, this.#value)) return;
    this.#value = value;
    for (const listener of [...this.#listeners]) listener();
  }

  /** Returns the function that ends it. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, show] = useState(store.value);
  useLayoutEffect(() => {
    show(() => store.value);
    return store.listen(() => show(() => store.value));
  }, [store]);
  return store.value;
}

/** A text that outlives the page, and that all of its tabs share. */
export function remembered(key: string): Store<string> {
  const name = `warren ${location.pathname} ${key}`;
  const store = new Store(localStorage.getItem(name) ?? "");
  store.listen(() => localStorage.setItem(name, store.value));
  addEventListener("storage", () => store.set(localStorage.getItem(name) ?? ""));
  return store;
}
