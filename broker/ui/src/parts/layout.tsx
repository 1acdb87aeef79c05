// The frame of a page: its heading, tabs, cards and figures.
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { href, usePlace } from "../core/location";
import { Name, type Tone } from "./text";

interface HeadingProps {
  title: string;
  /** The list that it belongs to, whose page is named like it. */
  parent?: string;
  about?: ComponentChildren;
  /** Its actions. */
  children?: ComponentChildren;
}

export function Heading({ title, parent, about, children }: HeadingProps) {
  const { segments } = usePlace();
  useEffect(() => {
    document.title = `${title} · warren`;
  }, [title]);
  return (
    <header class="heading">
      <div>
        {parent && (
          <a class="parent" href={href(segments.slice(0, 1))}>
            ‹ {parent}
          </a>
        )}
        <h1>
          <Name of={title} />
        </h1>
        {about && <div class="about">{about}</div>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

/** Shows the one that the URL names, or else the first. Those that are false are left out. */
export function Tabs({ of }: { of: Record<string, ComponentChildren> }) {
  const { segments, query } = usePlace();
  const names = Object.keys(of).filter((name) => of[name]);
  const slug = (name: string) => name.toLowerCase().replaceAll(" ", "-");
  const current = names.find((name) => slug(name) === query.tab) ?? names[0] ?? "";
  return (
    <>
      <nav class="tabs" aria-label="Sections">
        {names.map((name) => (
          <a
            key={name}
            href={href(segments, { tab: slug(name) })}
            aria-current={name === current ? "page" : undefined}
          >
            {name}
          </a>
        ))}
      </nav>
      <div class="stack" key={current}>
        {of[current]}
      </div>
    </>
  );
}

interface CardProps {
  title: string;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, actions, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </section>
  );
}

export function Figure({ label, value, to }: { label: string; value: string; to?: string }) {
  const content = (
    <>
      <span>{label}</span> <strong>{value}</strong>
    </>
  );
  return to ? (
    <a class="figure" href={to}>
      {content}
    </a>
  ) : (
    <div class="figure">{content}</div>
  );
}

interface MeterProps {
  share: number;
  tone?: Tone;
  children: ComponentChildren;
}

/** A bar beneath its text, which says all that the bar does. */
export function Meter({ share, tone, children }: MeterProps) {
  const byShare = share >= 1 ? "bad" : share >= 0.8 ? "warn" : "good";
  return (
    <div class={`meter ${tone ?? byShare}`}>
      <div>{children}</div>
      <div class="track">
        <div style={{ width: `${Math.min(share || 0, 1) * 100}%` }} />
      </div>
    </div>
  );
}
