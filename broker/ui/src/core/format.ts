// Numbers, sizes and times as text.
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const ABSENT = "–";

export const count = (value?: number) => (value === undefined ? ABSENT : whole.format(value));
export const compact = (value: number) => short.format(value);

export function rate(value?: number): string {
  return value === undefined ? ABSENT : `${(value < 100 ? fine : whole).format(value)}/s`;
}

export function bytes(value?: number): string {
  if (value === undefined) return ABSENT;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const step = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** step;
  return `${(scaled < 100 ? fine : whole).format(scaled)} ${units[step]}`;
}

export const byteRate = (value?: number) => (value === undefined ? ABSENT : `${bytes(value)}/s`);

export function duration(ms?: number): string {
  if (ms === undefined) return ABSENT;
  const s = Math.max(Math.floor(ms / 1000), 0);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 86_400) return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
  return `${Math.floor(s / 86_400)} d ${Math.floor((s % 86_400) / 3600)} h`;
}

export const moment = (ms: number) => new Date(ms).toLocaleString();
export const clock = (ms: number) => new Date(ms).toLocaleTimeString("en-GB");

export const plural = (number: number, noun: string) =>
  `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Spells out the characters that would hide, or would reorder the text around them. */
export function visible(text: string): string {
  return text.replace(
    /[^\P{Cc}\n\t]|[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export const exchangeTitle = (name: string) => name || "(default)";
