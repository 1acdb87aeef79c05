// The broker at $MANAGEMENT_URL and $AMQP_URL, reached without the console.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import amqp from "amqplib";

/** Only a failing test waits this long. */
export const PATIENCE_MS = 30_000;

const management = new URL(process.env.MANAGEMENT_URL);
export const base = management.origin + management.pathname.replace(/\/$/, "");
export const administrator = { name: management.username, password: management.password };

export const encode = (segments) => segments.map(encodeURIComponent).join("/");

/** Returns the answer's JSON, and null for a 404. */
export async function api(method, segments, body, query = {}) {
  const authorization = `Basic ${btoa(`${administrator.name}:${administrator.password}`)}`;
  const response = await fetch(`${base}/api/${encode(segments)}?${new URLSearchParams(query)}`, {
    method,
    headers: { authorization, connection: "close" },
    body: body && JSON.stringify(body),
  });
  const text = await response.text();
  if (response.status === 404 && method !== "PUT") return null;
  assert.ok(response.ok, `${method} ${segments} gave ${response.status}: ${text}`);
  return text ? JSON.parse(text) : {};
}

export const get = (...segments) => api("GET", segments);

export async function connect(vhost, name) {
  const url = new URL(process.env.AMQP_URL);
  url.pathname = encode([vhost]);
  const connection = await amqp.connect(url.href, { clientProperties: { connection_name: name } });
  return connection.on("error", () => {});
}

/** Waits until the probe gives that value. */
export async function eventually(probe, expected = true) {
  const deadline = Date.now() + PATIENCE_MS;
  let actual = await probe();
  while (!isDeepStrictEqual(actual, expected) && Date.now() < deadline) {
    await sleep(25);
    actual = await probe();
  }
  assert.deepEqual(actual, expected);
}
