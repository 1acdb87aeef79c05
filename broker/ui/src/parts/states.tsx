// What stands in for content that is loading, absent or refused.
import type { ComponentChildren } from "preact";
import type { Resource } from "../core/resource";
import { Name } from "./text";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Failure({ reason }: { reason: string }) {
  return (
    <p class="note bad" role="alert">
      <Name of={reason} />
    </p>
  );
}

export function Loading() {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <div />
      <div />
      <div />
    </div>
  );
}

interface LoadedProps<T> {
  from: Resource<T>;
  /** What it is, for when it does not exist. */
  noun?: string;
  children: (data: T) => ComponentChildren;
}

export function Loaded<T>({ from: { data, error }, noun, children }: LoadedProps<T>) {
  // The frame's banner already tells of a broker that does not answer.
  const failure = error && error.status !== 0 && <Failure reason={error.message} />;
  if (data !== undefined)
    return (
      <>
        {failure}
        {children(data)}
      </>
    );
  if (noun && error?.status === 404)
    return (
      <Empty title={`There is no such ${noun}`}>It may have gone since the link was made.</Empty>
    );
  return failure || <Loading />;
}
