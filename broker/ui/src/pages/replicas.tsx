// A queue's replicas, and how far those that are behind have come.
import { api, path } from "../core/api";
import { count } from "../core/format";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import type { Queue } from "../core/types";
import { Ask, type Question, Subject } from "../parts/dialog";
import { Choice } from "../parts/fields";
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

async function order({ vhost, name }: Queue, body: { action: string; node?: string }) {
  await api.post(path`queues/${vhost}/${name}/actions`, body);
  return "The order is given.";
}

function Action({ queue, action }: { queue: Queue; action: keyof typeof ACTIONS }) {
  const { label, effect } = ACTIONS[action];
  const question = (): Question => ({
    title: `${label}?`,
    body: <Subject name={queue.name}>{effect}</Subject>,
    submit: label,
    isDangerous: action === "force_promote",
    run: () => order(queue, { action }),
  });
  return <Ask label={label} question={question} />;
}

function NodeChoice({ except }: { except: string[] }) {
  const { data = [] } = useResource<{ name: string }[]>("nodes?columns=name&disable_stats=true");
  return (
    <Choice
      name="node"
      label="On the node"
      options={data.map(({ name }) => name).filter((name) => !except.includes(name))}
    />
  );
}

const addReplica = (queue: Queue): Question => ({
  title: "Add a replica",
  body: <NodeChoice except={queue.replicas?.map(({ node }) => node) ?? []} />,
  submit: "Add",
  run: ({ text }) => order(queue, { action: "add_member", node: text("node") }),
});

const removeReplica = (queue: Queue, node: string): Question => ({
  title: "Remove this replica?",
  body: <Subject name={node}>The queue keeps one copy fewer.</Subject>,
  submit: "Remove",
  isDangerous: true,
  run: () => order(queue, { action: "delete_member", node }),
});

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
  const mayResize = administers && queue.type === "quorum" && queue.replicas !== undefined;
  const actions = (
    <>
      {administers && action && <Action queue={queue} action={action} />}
      {mayResize && <Ask label="Add a replica" question={() => addReplica(queue)} />}
    </>
  );
  return (
    <Card title="Replicas" actions={actions}>
      <DataTable<Replica>
        rows={replicas}
        identify={({ node }) => node}
        columns={[
          { title: "Node", cell: ({ node }) => <NodeLink name={node} /> },
          { title: "Role", cell: ({ leader }) => (leader ? "leader" : "mirror") },
          { title: "State", cell: (replica) => <Standing of={replica} queue={queue} /> },
          mayResize &&
            replicas.length > 1 && {
              title: "",
              cell: ({ node }) => (
                <Ask label="Remove" look="quiet" question={() => removeReplica(queue, node)} />
              ),
            },
        ]}
      />
      {replicas.length === 1 && <small>This is its only copy.</small>}
    </Card>
  );
}
