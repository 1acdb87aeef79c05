// The pages, in the order of the menu.
import type { ComponentChildren } from "preact";
import type { Role } from "./core/session";
import { Appliance } from "./pages/appliance";
import { BindingPage, Bindings } from "./pages/bindings";
import { ChannelPage, Channels } from "./pages/channels";
import { ConnectionPage, Connections } from "./pages/connections";
import { ConsumerPage, Consumers } from "./pages/consumers";
import { Definitions } from "./pages/definitions";
import { ExchangePage } from "./pages/exchange";
import { Exchanges } from "./pages/exchanges";
import { Federation } from "./pages/federation";
import { Firehose } from "./pages/firehose";
import { Limits } from "./pages/limits";
import { NodePage } from "./pages/node";
import { Nodes } from "./pages/nodes";
import { OverviewPage } from "./pages/overview";
import { Parameters } from "./pages/parameters";
import { Permissions } from "./pages/permissions";
import { Policies } from "./pages/policies";
import { QueuePage } from "./pages/queue";
import { Queues } from "./pages/queues";
import { Shovels } from "./pages/shovels";
import { UserPage, Users } from "./pages/users";
import { VhostPage, Vhosts } from "./pages/vhosts";

export interface Route {
  /** The first segment of its URL. */
  word: string;
  title: string;
  /** Any of them admits; without, everyone. */
  roles?: Role[];
  /** Whether the vhost filter applies to its list. */
  isFiltered?: boolean;
  list: (props: { vhost?: string }) => ComponentChildren;
  /** Gets the other segments. */
  detail?: (...segments: string[]) => ComponentChildren;
}

const isFiltered = true;

export const MENU: Record<string, Route[]> = {
  Health: [
    { word: "", title: "Overview", list: OverviewPage },
    { word: "appliance", title: "Appliance", roles: ["monitoring"], list: Appliance },
    {
      word: "nodes",
      title: "Nodes",
      roles: ["monitoring"],
      list: Nodes,
      detail: (name) => <NodePage name={name} />,
    },
  ],
  Messaging: [
    {
      word: "queues",
      title: "Queues",
      isFiltered,
      list: Queues,
      detail: (vhost, name = "") => <QueuePage vhost={vhost} name={name} />,
    },
    {
      word: "exchanges",
      title: "Exchanges",
      isFiltered,
      list: Exchanges,
      detail: (vhost, name = "") => <ExchangePage vhost={vhost} name={name} />,
    },
    {
      word: "bindings",
      title: "Bindings",
      isFiltered,
      list: Bindings,
      detail: (...segments) => <BindingPage segments={segments} />,
    },
    { word: "firehose", title: "Firehose", isFiltered, list: Firehose },
  ],
  Clients: [
    {
      word: "connections",
      title: "Connections",
      isFiltered,
      list: Connections,
      detail: (name) => <ConnectionPage name={name} />,
    },
    {
      word: "channels",
      title: "Channels",
      isFiltered,
      list: Channels,
      detail: (name) => <ChannelPage name={name} />,
    },
    {
      word: "consumers",
      title: "Consumers",
      isFiltered,
      list: Consumers,
      detail: (channel, tag = "") => <ConsumerPage channel={channel} tag={tag} />,
    },
  ],
  Rules: [
    { word: "policies", title: "Policies", isFiltered, list: Policies },
    { word: "limits", title: "Limits", isFiltered, list: Limits },
    {
      word: "shovels",
      title: "Shovels",
      isFiltered,
      roles: ["policymaker", "monitoring"],
      list: Shovels,
    },
    {
      word: "federation",
      title: "Federation",
      isFiltered,
      roles: ["policymaker", "monitoring"],
      list: Federation,
    },
    { word: "parameters", title: "Parameters", roles: ["policymaker"], list: Parameters },
  ],
  Administration: [
    {
      word: "users",
      title: "Users",
      roles: ["administrator"],
      list: Users,
      detail: (name) => <UserPage name={name} />,
    },
    {
      word: "vhosts",
      title: "Vhosts",
      roles: ["administrator"],
      list: Vhosts,
      detail: (name) => <VhostPage name={name} />,
    },
    {
      word: "permissions",
      title: "Permissions",
      isFiltered,
      roles: ["administrator"],
      list: Permissions,
    },
    {
      word: "definitions",
      title: "Definitions",
      isFiltered,
      roles: ["administrator"],
      list: Definitions,
    },
  ],
};
