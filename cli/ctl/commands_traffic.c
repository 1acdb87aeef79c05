/* The commands for queues, exchanges, connections and what else clients use. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"

#define QUEUE "queues/{vhost}/{1}"
#define ARGUMENTS "arguments", .style = STYLE_AMQP_TABLE

static const struct column queue_columns[] = {
    {"name"},
    {"durable"},
    {"auto_delete"},
    {ARGUMENTS},
    {"policy"},
    {"operator_policy"},
    {"effective_policy_definition", .style = STYLE_POLICY},
    {"pid", "node", STYLE_PID},
    {"owner_pid", "owner_pid_details.name", STYLE_PID},
    {"exclusive"},
    {"exclusive_consumer_pid", "exclusive_consumer_channel", STYLE_PID},
    {"exclusive_consumer_tag"},
    {"messages_ready"},
    {"messages_unacknowledged"},
    {"messages"},
    {"messages_ram"},
    {"messages_persistent"},
    {"message_bytes"},
    {"message_bytes_ready"},
    {"message_bytes_unacknowledged"},
    {"message_bytes_persistent"},
    {"head_message_timestamp"},
    {"consumers"},
    {"consumer_utilisation"},
    {"consumer_capacity"},
    {"memory"},
    {"state"},
    {"type"},
    {"leader"},
    {"members"},
    {"online"},
    {"node"},
    {"slave_pids", "slave_nodes"},
    {"synchronised_slave_pids", "synchronised_slave_nodes"},
    {"mirror_pids", "slave_nodes"},
    {"synchronised_mirror_pids", "synchronised_slave_nodes"},
    {"slave_nodes"},
    {"synchronised_slave_nodes"},
    {"sync_messages"},
    {0},
};

static const struct column connection_columns[] = {
    {"pid", "name", STYLE_PID},
    {"name"},
    {"port"},
    {"host"},
    {"peer_port"},
    {"peer_host"},
    {"ssl"},
    {"ssl_protocol"},
    {"ssl_key_exchange"},
    {"ssl_cipher"},
    {"ssl_hash"},
    {"peer_cert_subject"},
    {"peer_cert_issuer"},
    {"peer_cert_validity"},
    {"state"},
    {"channels"},
    {"protocol", .style = STYLE_PROTOCOL},
    {"auth_mechanism"},
    {"user"},
    {"vhost"},
    {"container_id"}, /* AMQP 1.0's, so empty, as in RabbitMQ */
    {"timeout"},
    {"frame_max"},
    {"channel_max"},
    {"client_properties", .style = STYLE_AMQP_TABLE},
    {"recv_oct"},
    {"recv_cnt"},
    {"send_oct"},
    {"send_cnt"},
    {"send_pend"},
    {"connected_at"},
    {"node"},
    {0},
};

static const struct column channel_columns[] = {
    {"pid", "name", STYLE_PID},
    {"connection", "connection_details.name", STYLE_PID},
    {"name"},
    {"number"},
    {"user"},
    {"vhost"},
    {"transactional"},
    {"confirm"},
    {"consumer_count"},
    {"messages_unacknowledged"},
    {"messages_uncommitted"},
    {"acks_uncommitted"},
    {"messages_unconfirmed"},
    {"prefetch_count"},
    {0},
};

static bool is_wanted_queue(const struct ctl *ctl, const json_t *queue)
{
    if (ctl_flag(ctl, OPTION_LOCAL))
        return g_str_equal(member_text(queue, "node"), ctl->node);
    bool wants_offline = ctl_flag(ctl, OPTION_OFFLINE);
    return wants_offline == ctl_flag(ctl, OPTION_ONLINE) ||
           wants_offline == g_str_equal(member_text(queue, "state"), "down");
}

static bool is_unresponsive(const struct ctl *ctl, const json_t *queue)
{
    const char *state = member_text(queue, "state");
    return (g_str_equal(state, "down") || g_str_equal(state, "minority")) &&
           is_wanted_queue(ctl, queue);
}

static bool delete_queue(struct ctl *ctl)
{
    bool if_empty = ctl_flag(ctl, OPTION_IF_EMPTY);
    bool if_unused = ctl_flag(ctl, OPTION_IF_UNUSED);
    g_autofree char *conditions =
        g_strconcat(if_empty ? "if queue is empty " : "", if_empty && if_unused ? "and " : "",
                    if_unused ? "if queue is unused " : "", NULL);
    ctl->item = conditions;
    output_banner(ctl, "Deleting queue '{1}' on vhost '{vhost}' {item}...");

    const struct refusal absent = {404, EX_USAGE, "No such queue was found"};
    json_auto_t *queue =
        call_ask(ctl, &(struct call){.path = QUEUE "?columns=messages_ready", .refusal = absent});
    if (!queue || !command_call(ctl))
        return false;
    output_line(ctl, "Queue was successfully deleted with %" JSON_INTEGER_FORMAT " ready messages",
                member_number(queue, "messages_ready"));
    return true;
}

static bool close_connection(struct ctl *ctl)
{
    g_autofree char *name = cell_name_of_pid(ctl_argument(ctl, 1));
    ctl->item = name;
    return command_call(ctl);
}

struct own {
    const struct ctl *ctl;
    GPtrArray *names;
};

/* As in RabbitMQ, those of other nodes stay. A user who is not told the node's name gets all. */
static void keep_own(void *context, json_t *connection)
{
    const struct own *own = context;
    const char *node = own->ctl->node;
    if (!strchr(node, '@') || g_str_equal(member_text(connection, "node"), node))
        g_ptr_array_add(own->names, g_strdup(member_text(connection, "name")));
}

static bool close_all_connections(struct ctl *ctl)
{
    bool is_global = ctl_flag(ctl, OPTION_GLOBAL);
    unsigned limit = ctl_number(ctl, OPTION_LIMIT);
    if (is_global)
        output_banner(ctl,
                      "Closing all connections to node {node} (across all vhosts), reason: {1}...");
    else
        output_banner(ctl, limit ? "Closing {limit} connections in vhost {vhost}, reason: {1}..."
                                 : "Closing all connections in vhost {vhost}, reason: {1}...");
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    if (!call_each(ctl,
                   is_global ? "connections?columns=name,node"
                             : "vhosts/{vhost}/connections?columns=name,node",
                   keep_own, &(struct own){ctl, names}))
        return false;
    if (limit && limit < names->len)
        g_ptr_array_set_size(names, (int)limit);
    for (unsigned i = 0; i < names->len; i++) {
        if (i > 0)
            g_usleep(ctl_number(ctl, OPTION_PER_CONNECTION_DELAY) * 1000);
        ctl->item = g_ptr_array_index(names, i);
        if (!command_call(ctl))
            return false;
    }
    output_line(ctl, "Closed %u connections", names->len);
    return true;
}

static const struct command commands[] = {
    {
        "list_queues",
        "[<column>...]",
        "List a vhost's queues",
        .options = WITH(VHOST) | WITH(ONLINE) | WITH(OFFLINE) | WITH(LOCAL),
        .timeout_s = 60,
        .banner = "Timeout: {timeout}.0 seconds ...\nListing queues for vhost {vhost} ...",
        .listing = {"queues/{vhost}", queue_columns, "name messages", .shows = is_wanted_queue,
                    .deciding_members = "node,state"},
    },
    {
        "list_unresponsive_queues",
        "[<column>...]",
        "List a vhost's queues that lack their leader, or enough replicas",
        .options = WITH(VHOST) | WITH(LOCAL) | WITH(QUEUE_TIMEOUT),
        .banner = "Listing unresponsive queues for vhost {vhost} ...",
        .listing = {"queues/{vhost}",
                    COLUMNS({"name"}, {"durable"}, {"auto_delete"}, {ARGUMENTS},
                            {"pid", "node", STYLE_PID}, {"type"}, {"state"}),
                    "name", .shows = is_unresponsive, .deciding_members = "node,state"},
    },
    {
        "list_exchanges",
        "[<column>...]",
        "List a vhost's exchanges",
        .options = WITH(VHOST),
        .banner = "Listing exchanges for vhost {vhost} ...",
        .listing = {"exchanges/{vhost}",
                    COLUMNS({"name"}, {"type"}, {"durable"}, {"auto_delete"}, {"internal"},
                            {ARGUMENTS}, {"policy"}),
                    "name type"},
    },
    {
        "list_bindings",
        "[<column>...]",
        "List a vhost's bindings",
        .options = WITH(VHOST),
        .banner = "Listing bindings for vhost {vhost}...",
        .listing = {"bindings/{vhost}",
                    COLUMNS({"source_name", "source"}, {"source_kind", "exchange", STYLE_FIXED},
                            {"destination_name", "destination"},
                            {"destination_kind", "destination_type"}, {"routing_key"}, {ARGUMENTS}),
                    "source_name source_kind destination_name destination_kind routing_key "
                    "arguments"},
    },
    {
        "list_connections",
        "[<column>...]",
        "List the AMQP connections",
        .banner = "Listing connections ...",
        .listing = {"connections", connection_columns, "user peer_host peer_port state"},
    },
    {
        "list_channels",
        "[<column>...]",
        "List the channels",
        .banner = "Listing channels ...",
        .listing = {"channels", channel_columns, "pid user consumer_count messages_unacknowledged"},
    },
    {
        "list_consumers",
        "[<column>...]",
        "List a vhost's consumers",
        .options = WITH(VHOST),
        .banner = "Listing consumers in vhost {vhost} ...",
        .listing = {"consumers/{vhost}",
                    COLUMNS({"queue_name", "queue.name"},
                            {"channel_pid", "channel_details.name", STYLE_PID}, {"consumer_tag"},
                            {"ack_required"}, {"prefetch_count"}, {"active"}, {"activity_status"},
                            {ARGUMENTS}),
                    "queue_name channel_pid consumer_tag ack_required prefetch_count active "
                    "arguments"},
    },
    {
        "purge_queue",
        "<queue>",
        "Drop a queue's ready messages",
        .options = WITH(VHOST),
        .banner = "Purging queue '{1}' in vhost '{vhost}' ...",
        .call = {"DELETE", QUEUE "/contents",
                 .refusal = {404, EX_DATAERR,
                             "Object (queue, stream, exchange, etc) '{1}' was not found"}},
    },
    {
        "delete_queue",
        "<queue>",
        "Delete a queue",
        .options = WITH(VHOST) | WITH(IF_EMPTY) | WITH(IF_UNUSED) | WITH(FORCE),
        .run = delete_queue,
        .call = {"DELETE", QUEUE "?if-empty={if-empty}&if-unused={if-unused}"},
    },
    {
        "close_connection",
        "<pid> <explanation>",
        "Close the connection that has this pid or name in list_connections",
        .banner = "Closing connection {1}, reason: {2}...",
        .run = close_connection,
        .call = {"DELETE", "connections/{item}", .header = "X-Reason: {2}",
                 .refusal = {404, EX_DATAERR, "Connection {1} does not exist"}},
    },
    {
        "close_all_connections",
        "<explanation>",
        "Close this node's connections: those of a vhost, or all",
        .options = WITH(VHOST) | WITH(GLOBAL) | WITH(LIMIT) | WITH(PER_CONNECTION_DELAY),
        .run = close_all_connections,
        .call = {"DELETE", "connections/{item}", .header = "X-Reason: {1}", .refusal = {404}},
    },
    {
        "close_all_user_connections",
        "<username> <explanation>",
        "Close a user's connections",
        .banner = "Closing connections of user {1}, reason: {2}...",
        .call = {"DELETE", "connections/username/{1}", .header = "X-Reason: {2}", .refusal = {404}},
    },
    {0},
};

const struct command_group traffic_commands = {"Queues, exchanges and clients",
                                               TOOL_CTL | TOOL_DIAGNOSTICS, commands};
