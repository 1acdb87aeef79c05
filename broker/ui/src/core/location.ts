// Everything that a view depends on is in the URL's fragment, so that any view can be shared.
import { type Query, withQuery } from "./api";
import { Store, useStore } from "./store";

export interface Place {
  segments: string[];
  query: Record<string, string | undefined>;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function read(): Place {
  const [path = "", query = ""] = location.hash.replace(/^#\/?/, "").split("?");
  return {
    segments: path ? path.split("/").map(decode) : [],
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

const place = new Store(read());
addEventListener("hashchange", () => place.set(read()));

export const usePlace = () => useStore(place);

/** The vhost filter follows the user from page to page. */
export function href(segments: string[], query: Query = {}): string {
  return withQuery(`#/${segments.map(encodeURIComponent).join("/")}`, {
    vhost: place.value.query.vhost,
    ...query,
  });
}

export const hrefWith = (changes: Query) =>
  href(place.value.segments, { ...place.value.query, ...changes });

export function go(target: string): void {
  history.pushState(null, "", target);
  place.set(read());
}

/** Leaves no entry in the history, so that Back does not undo each keystroke. */
export function setQuery(changes: Query): void {
  history.replaceState(null, "", hrefWith(changes));
  place.set(read());
}
