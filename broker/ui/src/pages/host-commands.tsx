// What only warrenctl may do, as commands that are ready to run.
import type { ComponentChildren } from "preact";
import type { Cluster } from "../core/types";
import { Command } from "../parts/command";
import { Check, Text, useValues } from "../parts/fields";
import { Draft } from "../parts/form";
import { Card } from "../parts/layout";
import { Name } from "../parts/text";

function Step({ does, children }: { does: string; children: ComponentChildren }) {
  return (
    <div class="field">
      <span>{does}</span>
      {children}
    </div>
  );
}

function Joining({ node }: { node: string }) {
  const { text, flag } = useValues();
  return (
    <>
      <Text name="member" label="A member of the cluster to join" placeholder="name@host" />
      <Check name="ram" label="As a ram node" hint="It keeps no copy of the definitions." />
      <Step does="Delete this node's data, and join">
        <Command
          node={node}
          words={["join_cluster", flag("ram") && "--ram", text("member") || "name@host"]}
        />
      </Step>
    </>
  );
}

export function HostCommands({ node, type }: { node: string; type: string }) {
  const step = (does: string, ...words: string[]) => (
    <Step does={does}>
      <Command node={node} words={words} />
    </Step>
  );
  const otherType = type === "ram" ? "disc" : "ram";
  return (
    <>
      <p class="note plain">
        These cannot be done from a browser: a stopped node has no web port, and only its own user
        may delete its data. Run them on the node's host, as that user, or with sudo for the Debian
        package.
      </p>
      <div class="columns">
        <Card title="Stop and start">
          {step("Close its ports and data, but keep its process", "stop_app")}
          {step("Open them again, with the config file read anew", "start_app")}
          {step("End its process", "stop")}
          {step("Wait until it runs", "await_startup")}
        </Card>
        <Card title="After stop_app">
          {step("Leave any cluster, and delete all definitions and messages", "reset")}
          {step("The same, if its cluster is gone", "force_reset")}
          {step(`In a cluster, become a ${otherType} node`, "change_cluster_node_type", otherType)}
        </Card>
        <Card title="Join a cluster">
          <Draft>
            <Joining node={node} />
          </Draft>
        </Card>
        <Card title="Its ports and files">
          {step("Try a connection to each of its ports", "check_port_connectivity")}
          {step("Read further back in its log file", "log_tail", "--number", "10000")}
          {step("List all plugins as enabled, for tools that compare the list", "enable", "--all")}
        </Card>
      </div>
    </>
  );
}

/** Nothing, unless etcd has lost what the nodes remember. */
export function Reseeding({ of: { etcd = {}, disk_nodes } }: { of: Cluster }) {
  if (!Object.values(etcd).some(({ state }) => state === "contradicted")) return null;
  const revision = (node: string) => etcd[node]?.revision ?? -1;
  const [best = ""] = disk_nodes.toSorted((a, b) => revision(b) - revision(a));
  const silent = disk_nodes.filter((node) => !etcd[node]);
  return (
    <Card title="Reseed etcd">
      <p>
        etcd has been wiped or restored. Refill it from the disc node that has seen the most, on the
        host of <Name of={best} />. What that node's copy lacks is undone.
      </p>
      {silent.length > 0 && (
        <p class="note warn">
          <Name of={`Start ${silent.join(" and ")} first: what does not answer may know more.`} />
        </p>
      )}
      <Command node={best} words={["reseed_etcd"]} />
    </Card>
  );
}

function Migrating() {
  const { text, flag } = useValues();
  const source = [text("management") || "http://admin@old:15672", text("amqp") || "amqp://old"];
  return (
    <>
      <Text name="management" label="Its management URL" placeholder="http://admin@old:15672" />
      <Text name="amqp" label="Its AMQP URL" placeholder="amqp://old" />

      <Check name="follow" label="Go on forwarding" hint="Until the command is interrupted." />
      <Step does="See what would move, and what cannot">
        <Command words={["migrate", "--dry-run", ...source]} />
      </Step>
      <Step does="Move it">
        <Command words={["migrate", flag("follow") && "--follow", ...source]} />
      </Step>
    </>
  );
}

export function Migration() {
  return (
    <Card title="Migrate from another broker">
      <p>
        Copies its definitions and moves its messages here. This page may talk to no other broker,
        so run it on a node's host. It asks for the password.
      </p>
      <Draft>
        <Migrating />
      </Draft>
    </Card>
  );
}
