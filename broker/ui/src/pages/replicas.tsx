// A queue's replicas, and how far those that are behind have come.
import { api, path } from "../core/api";
import { count } from "../core/format";
import { useRole } from "../core/session";
import type { Queue } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Card, Meter } from "../parts/layout";
import { DataTable } from "../parts/table";
import { NodeLink, State } from "../parts/text";

type Replica = NonNullable<Queue["replicas"]>[number];

const ACTIONS = {
  sync: {
    label: "Sync",
    effect: "Its messages are copied to the mirrors that are behind, while it serves.",
  },
  cancel_sync: {
    label: "Stop syncing",
    effect: "The mirrors stay behind until it is synced again.",
  },
  force_promote: {
    label: "Force a leader",
    effect:
      "The node that serves this page leads it from now on. Messages that only the lost replicas have are gone for good.",
  },
};

function Action({
  queue: { vhost, name },
  action,
}: {
  queue: Queue;
  action: keyof typeof ACTIONS;
}) {
  const { label, effect } = ACTIONS[action];
  const question = (): Question => ({
    title: `${label}?`,
    body: <Subject name={name}>{effect}</Subject>,
    submit: label,
    isDangerous: action === "force_promote",
    async run() {
      await api.post(path`queues/${vhost}/${name}/actions`, { action });
      return "The order is given.";
    },
  });
  return <Ask label={label} question={question} />;
}

function Standing({ of: replica, queue }: { of: Replica; queue: Queue }) {
  const progress = queue.sync_progress?.find(({ node }) => node === replica.node);
  if (!progress || !replica.online)
    return <State of={!replica.online ? "down" : replica.in_sync ? "in sync" : "behind"} />;
  const total = progress.copied + progress.remaining;
  return (
    <Meter share={progress.copied / total} tone="warn">
      Syncing: {count(progress.copied)} of {count(total)}
    </Meter>
  );
}

export function Replicas({ of: queue }: { of: Queue }) {
  const administers = useRole("administrator");
  const { replicas = [{ node: queue.node, leader: true, online: true, in_sync: true }] } = queue;
  const isBehind = replicas.some(({ online, in_sync }) => online && !in_sync);
  const action =
    queue.state === "down"
      ? "force_promote"
      : queue.sync_progress
        ? "cancel_sync"
        : isBehind && "sync";
  return (
    <Card
      title="Replicas"
      actions={administers && action && <Action queue={queue} action={action} />}
    >
      <DataTable<Replica>
        rows={replicas}
        identify={({ node }) => node}
        columns={[
          { title: "Node", cell: ({ node }) => <NodeLink name={node} /> },
          { title: "Role", cell: ({ leader }) => (leader ? "leader" : "mirror") },
          { title: "State", cell: (replica) => <Standing of={replica} queue={queue} /> },
        ]}
      />
      {replicas.length === 1 && <small>This is its only copy.</small>}
    </Card>
  );
}
