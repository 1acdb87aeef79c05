// JSON whose 64-bit integers survive being read and written again, where the browser can do that.
declare global {
  interface JSON {
    rawJSON?(text: string): unknown;
  }
}

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

export const parseExactly = (text: string): unknown => JSON.parse(text, keepDigits);

/** What is typed into a field: JSON if it reads as that, and otherwise text. */
export function readValue(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/** The reverse, so a text has quotes only if it would otherwise read as something else. */
export function writeValue(value: unknown): string {
  return typeof value === "string" && readValue(value) === value ? value : JSON.stringify(value);
}
