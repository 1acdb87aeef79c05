// A queue's replicas, and how far those that are behind have come.
import { api, path, withQuery } from "../core/api";
import { count } from "../core/format";
import { useResource } from "../core/resource";
import { useRole } from "../core/session";
import type { Named, Node, Queue } from "../core/types";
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
};

/** `through` is the node that acts, if not the one that serves the page. */
export async function order(
  { vhost, name }: Named,
  body: { action: string; node?: string },
  through?: string,
) {
  await api.post(withQuery(path`queues/${vhost}/${name}/actions`, { node: through }), body);
  return "The order is given.";
}

function Action({ queue, action }: { queue: Queue; action: keyof typeof ACTIONS }) {
  const { label, effect } = ACTIONS[action];
  const question = (): Question => ({
    title: `${label}?`,
    body: <Subject name={queue.name}>{effect}</Subject>,
    submit: label,
    run: () => order(queue, { action }),
  });
  return <Ask label={label} question={question} />;
}

interface NodeChoiceProps {
  offers?: (node: Node) => boolean;
  initial?: string;
}

export function NodeChoice({ offers = () => true, initial }: NodeChoiceProps) {
  const { data = [] } = useResource<Node[]>("nodes?columns=name,running&disable_stats=true");
  const options = data.filter(offers).map(({ name }) => name);
  return <Choice name="node" label="On the node" options={options} initial={initial} required />;
}

const forceLeader = (queue: Queue): Question => ({
  title: "Force a leader?",
  body: (
    <>
      <Subject name={queue.name}>
        It goes on with that node's copy, or empty if there is none. Messages that only the other
        replicas have are gone for good.
      </Subject>
      <NodeChoice
        offers={({ running }) => running}
        initial={queue.replicas?.find(({ online }) => online)?.node}
      />
    </>
  ),
  submit: "Force a leader",
  isDangerous: true,
  run: ({ text }) => order(queue, { action: "force_promote" }, text("node")),
});

const addReplica = (queue: Queue): Question => ({
  title: "Add a replica",
  body: <NodeChoice offers={({ name }) => !queue.replicas?.some(({ node }) => node === name)} />,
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
  const isDown = queue.state === "down";
  const action = !isDown && (queue.sync_progress ? "cancel_sync" : isBehind && "sync");
  const mayResize = administers && queue.type === "quorum" && queue.replicas !== undefined;
  const actions = (
    <>
      {administers && action && <Action queue={queue} action={action} />}
      {administers && isDown && (
        <Ask label="Force a leader" look="risky" question={() => forceLeader(queue)} />
      )}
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
