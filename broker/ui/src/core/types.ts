// The API's objects, as far as the console reads them. Figures are absent while their node is.
export type Table = Record<string, unknown>;

export interface Page<T> {
  items: T[];
  page_count: number;
  filtered_count: number;
  total_count: number;
}

export interface Details {
  rate: number;
  /** The newest first. */
  samples?: { sample: number; timestamp: number }[];
}

/** Each of these numbers, beside its rate and its past. */
export type Measured<Name extends string> = { [N in Name]?: number } & {
  [N in Name as `${N}_details`]?: Details;
};

export type Backlog = Measured<"messages" | "messages_ready" | "messages_unacknowledged">;
export type Traffic = Measured<"recv_oct" | "send_oct">;
export type MessageStats = Measured<
  "publish" | "deliver_get" | "ack" | "redeliver" | "drop_unroutable" | "publish_in" | "publish_out"
>;

export interface Overview {
  cluster_name: string;
  product_version: string;
  rabbitmq_version: string;
  object_totals: Record<"queues" | "exchanges" | "connections" | "channels", number> & {
    consumers?: number;
  };
  queue_totals: Backlog;
  message_stats: MessageStats;
  exchange_types: { name: string }[];
}

export interface Node extends Measured<"mem_used" | "disk_free" | "fd_used" | "sockets_used"> {
  name: string;
  type: string;
  running: boolean;
  being_drained: boolean;
  partitions: string[];
  uptime?: number;
  mem_limit?: number;
  mem_alarm?: boolean;
  store_failed?: boolean;
  disk_free_limit?: number;
  disk_free_alarm?: boolean;
  fd_total?: number;
  processors?: number;
  os_pid?: string;
  db_dir?: string;
  config_files?: string[];
  log_files?: string[];
  enabled_plugins?: string[];
  memory?: { binary: number; mgmt_db: number; other_system: number };
}

export interface Cluster {
  cluster_name: string;
  partition_handling?: string;
  listeners: Record<string, { protocol: string; interface: string; port: number }[]>;
  disk_nodes: string[];
  etcd?: Record<string, { state: string; reason?: string; revision: number }>;
  out_of_service?: Record<string, string>;
}

export interface Named {
  vhost: string;
  name: string;
}

export interface Destination extends Named {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Table;
  policy?: string | null;
  message_stats?: MessageStats;
}

export interface Exchange extends Destination {
  internal: boolean;
}

export interface Queue extends Destination, Backlog {
  exclusive: boolean;
  node: string;
  state: string;
  consumers?: number;
  message_bytes?: number;
  messages_persistent?: number;
  messages_ram?: number;
  memory?: number;
  delivery_limit?: number | string;
  operator_policy?: string | null;
  effective_policy_definition: Table;
  consumer_details?: Consumer[];
  owner_pid_details?: { name: string };
  replicas?: { node: string; leader: boolean; online: boolean; in_sync: boolean }[];
  sync_progress?: { node: string; copied: number; remaining: number }[];
}

export interface TroubledQueue extends Named {
  node: string;
  trouble: "down" | "minority" | "short_of_replicas" | "growing";
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
  properties_key: string;
}

export interface Connection extends Named, Traffic {
  user: string;
  node: string;
  state: string;
  user_provided_name?: string;
  channels: number;
  connected_at: number;
  auth_mechanism: string;
  timeout: number;
  frame_max: number;
  channel_max: number;
  ssl: boolean;
  ssl_protocol: string | null;
  ssl_cipher: string | null;
  peer_cert_subject: string | null;
  client_properties: Table;
}

export interface Channel extends Named {
  user: string;
  node: string;
  state: string;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  message_stats?: MessageStats;
  connection_details: { name: string };
  consumer_details?: Consumer[];
}

export interface Consumer {
  consumer_tag: string;
  queue: Named;
  channel_details: { name: string; connection_name: string; user: string; node: string };
  consumer_timeout: number;
  ack_required: boolean;
  exclusive: boolean;
  prefetch_count: number;
  activity_status: string;
  active: boolean;
  arguments: Table;
}

export interface Message {
  exchange: string;
  routing_key: string;
  redelivered: boolean;
  properties: Table & { headers?: Table };
  payload: string;
  payload_bytes: number;
  payload_encoding: "string" | "base64";
}

export interface Vhost extends Backlog {
  name: string;
  description?: string;
  tags?: string[];
  default_queue_type: string;
  tracing?: boolean;
  protected_from_deletion?: boolean;
  message_stats?: MessageStats;
}

export interface User {
  name: string;
  tags: string[];
  password_hash: string;
}

export interface Permission {
  user: string;
  vhost: string;
  /** Of a topic permission, which has no `configure`. */
  exchange?: string;
  configure?: string;
  write: string;
  read: string;
}

export interface Policy extends Named {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
}

export interface Parameter<Value = unknown> extends Named {
  component: string;
  value: Value;
}

export interface ShovelStatus extends Named {
  node: string;
  state: string;
  reason?: string;
  forwarded: number;
  src_queue?: string;
  src_exchange?: string;
  dest_queue?: string;
  dest_exchange?: string;
}

export interface FederationLink {
  vhost: string;
  id: string;
  node: string;
  upstream: string;
  queue?: string;
  exchange?: string;
  status: string;
  error?: string;
  forwarded: number;
}
