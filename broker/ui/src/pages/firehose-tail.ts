// Follows a vhost's traces through a queue of its own, which any node of a cluster can read.
import { api, path, request } from "../core/api";
import type { Message } from "../core/types";
import { getMessages } from "../parts/message";

/** The queue takes no more than this between two polls, so a flood costs the broker little. */
export const MOST_PER_POLL = 100;
const POLL_MS = 500;

const QUEUE_ARGUMENTS = {
  "x-queue-type": "classic",
  "x-expires": 120_000, // for when the page cannot delete it; a hidden tab polls once a minute
  "x-max-length": MOST_PER_POLL,
  "x-max-length-bytes": 16 * 1024 * 1024,
  "x-overflow": "reject-publish", // a policy could make dead letters of a dropped head
};

/** Runs until the signal, or until the server refuses something. */
export async function tail(
  vhost: string,
  key: string,
  signal: AbortSignal,
  take: (traces: Message[]) => void,
) {
  const name = `console.firehose.${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
  const queue = path`queues/${vhost}/${name}`;
  const remove = () => request("DELETE", queue, { keepalive: true }).catch(() => {});
  const open = async () => {
    await api.put(queue, { durable: false, arguments: QUEUE_ARGUMENTS });
    await api.post(path`bindings/${vhost}/e/amq.rabbitmq.trace/q/${name}`, { routing_key: key });
  };

  addEventListener("pagehide", remove);
  try {
    await open();
    while (!signal.aborted) {
      try {
        const traces = await getMessages({ vhost, name }, MOST_PER_POLL, false);
        if (!signal.aborted) take(traces);
      } catch (error) {
        const { status } = error as { status: number };
        if (status === 404)
          await open(); // it has gone with its node
        else if (status !== 0 && status < 500) throw error;
      }
      await new Promise((resume) => setTimeout(resume, POLL_MS));
    }
  } finally {
    removeEventListener("pagehide", remove);
    await remove();
  }
}
