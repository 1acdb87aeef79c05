// Getting messages, and showing them: text as text, and anything else as hex.
import { path, request } from "../core/api";
import { bytes, visible } from "../core/format";
import { parseExactly } from "../core/json";
import type { Message, Named, Table } from "../core/types";
import { Entries, Facts } from "./text";

const SHOWN_BYTES = 50_000;
const BYTES_PER_LINE = 16;

export async function getMessages({ vhost, name }: Named, count: number, keeps: boolean) {
  const ackmode = keeps ? "ack_requeue_true" : "ack_requeue_false";
  const body = { count, ackmode, encoding: "base64", truncate: keeps ? SHOWN_BYTES : undefined };
  return parseExactly(
    await request("POST", path`queues/${vhost}/${name}/get`, { body }),
  ) as Message[];
}

const decode = ({ payload }: Message) =>
  Uint8Array.from(atob(payload), (each) => each.charCodeAt(0));

/** Null if it is binary. A body that was cut short may end inside a character. */
function asText(body: Uint8Array, isCut: boolean): string | null {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(body, {
      stream: isCut,
    });
    return /[^\P{Cc}\n\r\t]/u.test(text) ? null : visible(text.replaceAll("\r\n", "\n"));
  } catch {
    return null;
  }
}

const hex = (value: number, digits = 2) => value.toString(16).padStart(digits, "0");
const hexOf = (piece: Uint8Array) => Array.from(piece, (byte) => hex(byte)).join(" ");

function hexDump(body: Uint8Array): string {
  const lines = [];
  for (let at = 0; at < body.length; at += BYTES_PER_LINE) {
    const piece = body.subarray(at, at + BYTES_PER_LINE);
    const letters = String.fromCharCode(...piece).replace(/[^ -~]/g, ".");
    lines.push(`${hex(at, 4)}  ${hexOf(piece).padEnd(BYTES_PER_LINE * 3)} ${letters}`);
  }
  return lines.join("\n");
}

/** The start of its body, for one line. */
export function excerpt(message: Message): string {
  const body = decode(message);
  const start = body.subarray(0, 120);
  return (
    asText(start, start.length < message.payload_bytes) ?? hexOf(body.subarray(0, BYTES_PER_LINE))
  );
}

export function Body({ of }: { of: Message }) {
  const body = decode(of);
  const isCut = body.length < of.payload_bytes;
  const text = asText(body, isCut);
  return (
    <figure class="body">
      <figcaption>
        {bytes(of.payload_bytes)}
        {text === null && ", binary"}
        {isCut && `, of which the first ${bytes(body.length)}`}
      </figcaption>
      {body.length > 0 && <pre class={text === null ? "hex" : ""}>{text ?? hexDump(body)}</pre>}
    </figure>
  );
}

export function Properties({ of: { headers, ...others } }: { of: Table & { headers?: Table } }) {
  const unlessEmpty = (table: Table) => Object.keys(table).length > 0 && <Entries of={table} />;
  return <Facts of={{ Properties: unlessEmpty(others), Headers: unlessEmpty(headers ?? {}) }} />;
}
