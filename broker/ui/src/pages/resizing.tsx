// Adds or removes one node's replica of many quorum queues, a queue at a time.
import { type ApiError, api, path } from "../core/api";
import { count, plural } from "../core/format";
import { Store, useStore } from "../core/store";
import type { Named } from "../core/types";
import type { Question } from "../parts/dialog";
import { Check, Text } from "../parts/fields";
import { Meter } from "../parts/layout";
import { NodeChoice, order } from "./replicas";

const PATIENCE_MS = 60_000;
const PAUSE_MS = 50;

type Quorum = Named & { members: string[] };
type Progress = Store<{ done: number; total: number }>;

interface Job {
  node: string;
  isWanted: boolean;
  chooses: (queue: Quorum) => boolean;
  progress: Progress;
  cancelled: AbortSignal;
}

/** An order is answered before its effect, and with 409 while another change is under way. */
async function resize(queue: Quorum, { node, isWanted, cancelled }: Job) {
  const action = isWanted ? "add_member" : "delete_member";
  const target = path`queues/${queue.vhost}/${queue.name}?columns=members`;
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
    await order(queue, { action, node }).catch((error: ApiError) => {
      if (error.status !== 409) throw error;
    });
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if ((await api.get<Quorum>(target, cancelled)).members.includes(node) === isWanted) return;
  }
  throw new Error("it waits for etcd, or for other replicas to be in sync");
}

async function resizeAll(job: Job): Promise<string> {
  const { node, isWanted, chooses, progress, cancelled } = job;
  const all = await api.get<Partial<Quorum>[]>("queues?columns=vhost,name,members", cancelled);
  const queues = all
    .filter((queue): queue is Quorum => queue.members?.includes(node) === !isWanted)
    .filter(chooses);
  const failures: string[] = [];
  for (const [done, queue] of queues.entries()) {
    progress.set({ done, total: queues.length });
    await resize(queue, job).catch(({ message }) => failures.push(`${queue.name}: ${message}`));
    if (cancelled.aborted)
      throw new Error(`Stopped at queue ${count(done + 1)} of ${count(queues.length)}.`);
  }
  progress.set({ done: 0, total: 0 });
  const summary = `Changed ${plural(queues.length - failures.length, "queue")}.`;
  if (failures.length === 0) return summary;
  throw new Error(`${summary} ${count(failures.length)} failed. The first is ${failures[0]}`);
}

function ProgressMeter({ of }: { of: Progress }) {
  const { done, total } = useStore(of);
  if (total === 0) return null;
  return (
    <Meter share={done / total} tone="good">
      {count(done)} of {plural(total, "queue")}. Closing this stops it.
    </Meter>
  );
}

export function grow(): Question {
  const progress = new Store({ done: 0, total: 0 });
  return {
    title: "Add replicas to quorum queues",
    body: (
      <>
        <NodeChoice />
        <div class="side-by-side">
          <Text name="vhosts" label="Vhost pattern" initial=".*" required />
          <Text name="queues" label="Queue pattern" initial=".*" required />
        </div>
        <Check name="even" label="Only to those with an even number of replicas" />
        <ProgressMeter of={progress} />
      </>
    ),
    submit: "Add",
    async run({ text, flag }, cancelled) {
      const vhosts = new RegExp(text("vhosts"), "u");
      const queues = new RegExp(text("queues"), "u");
      const chooses = ({ vhost, name, members }: Quorum) =>
        vhosts.test(vhost) && queues.test(name) && !(flag("even") && members.length % 2);
      return resizeAll({ node: text("node"), isWanted: true, chooses, progress, cancelled });
    },
  };
}

export function shrink(): Question {
  const progress = new Store({ done: 0, total: 0 });
  return {
    title: "Remove a node's replicas?",
    body: (
      <>
        <p>Every quorum queue that has a replica there keeps one copy fewer.</p>
        <NodeChoice />
        <ProgressMeter of={progress} />
      </>
    ),
    submit: "Remove",
    isDangerous: true,
    run: ({ text }, cancelled) =>
      resizeAll({ node: text("node"), isWanted: false, chooses: () => true, progress, cancelled }),
  };
}
