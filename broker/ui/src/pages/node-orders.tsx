// What an administrator can tell a node to do.
import { api, path, withQuery } from "../core/api";
import { go, href } from "../core/location";
import type { Node } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Choice, Text } from "../parts/fields";

const MIB = 1024 * 1024;

const at = (node: string, order: string) => withQuery(`node/${order}`, { node });

const ORDERS = {
  drain: {
    label: "Drain",
    effect:
      "It hands over its queues, closes its clients' connections and takes no new ones until it is revived. The balancers stop using it for this console too, so keep another node in service.",
    done: "The node is drained.",
  },
  revive: { label: "Revive", effect: "It takes clients again.", done: "The node is revived." },
  "suspend-listeners": {
    label: "Close ports",
    effect: "Its AMQP ports close, and the connections that it has stay.",
    done: "The ports are closed.",
  },
  "resume-listeners": {
    label: "Open ports",
    effect: "Its AMQP ports open again.",
    done: "The ports are open.",
  },
  "rotate-logs": {
    label: "Rotate log",
    effect: "It begins a new log file.",
    done: "The log is rotated.",
  },
};

export function Order({ node, order }: { node: string; order: keyof typeof ORDERS }) {
  const { label, effect, done } = ORDERS[order];
  const isDangerous = order === "drain" || order === "suspend-listeners";
  const question = (): Question => ({
    title: `${label}?`,
    body: <Subject name={node}>{effect}</Subject>,
    submit: label,
    isDangerous,
    async run() {
      await api.post(at(node, order));
      return done;
    },
  });
  return (
    <Ask label={label} look={order === "revive" ? "primary" : undefined} question={question} />
  );
}

export const setLimits = (node: Node): Question => {
  const limits = [
    {
      name: "memory-watermark",
      label: "Most memory, in MiB",
      initial: Math.round((node.mem_limit ?? 0) / MIB),
    },
    {
      name: "disk-free-limit",
      label: "Least free disk, in MiB",
      initial: Math.round((node.disk_free_limit ?? 0) / MIB),
    },
  ];
  return {
    title: "Alarm limits",
    body: (
      <>
        <Subject name={node.name}>
          Beyond either, publishers are blocked on every node. A restart undoes the change.
        </Subject>
        {limits.map((limit) => (
          <Text key={limit.name} {...limit} type="number" min={0} required />
        ))}
      </>
    ),
    submit: "Set",
    async run(values) {
      for (const { name, initial } of limits) {
        const wanted = values.number(name) ?? initial;
        if (wanted !== initial) await api.put(at(node.name, name), { absolute: wanted * MIB });
      }
      return "The limits are set.";
    },
  };
};

export const setLogLevel = (node: string): Question => ({
  title: "Log level",
  body: (
    <Choice
      name="level"
      label="Level"
      options={["debug", "info", "warning", "error", "none"]}
      initial="info"
      hint="Until the node's process ends."
    />
  ),
  submit: "Set",
  async run({ text }) {
    await api.put(at(node, "log-level"), { level: text("level") });
    return "The log level is set.";
  },
});

export const forget = (node: string): Question => ({
  title: "Forget this node?",
  body: (
    <Subject name={node}>
      It leaves the cluster for good. Its replicas are rebuilt elsewhere, and queues that had no
      other are lost.
    </Subject>
  ),
  submit: "Forget",
  isDangerous: true,
  async run() {
    await api.delete(path`cluster/nodes/${node}`);
    go(href(["nodes"]));
    return "The node is forgotten.";
  },
});
