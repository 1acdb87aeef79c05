/* The commands for the replicas of queues. */
#include "cli/ctl/command.h"

#define QUEUE "queues/{vhost}/{1}"
#define NO_QUEUE .refusal = {404, EX_DATAERR, "queue '{1}' in vhost '{vhost}' was not found"}
#define ACTION(name) .call = {"POST", QUEUE "/actions", "action=" name, NO_QUEUE}

enum {
    ORDER_PATIENCE_US = 2 * G_USEC_PER_SEC /* for an order to show an effect */
};

static json_t *get_placement(struct ctl *ctl)
{
    return call_ask(
        ctl, &(struct call){.path = QUEUE "?columns=node,state,replicas,sync_progress", NO_QUEUE});
}

static bool has_mirror_behind(const json_t *queue)
{
    const json_t *replicas = json_object_get(queue, "replicas");
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);
        if (member_flag(replica, "online") && json_is_false(json_object_get(replica, "in_sync")))
            return true;
    }
    return false;
}

static bool sync_queue(struct ctl *ctl)
{
    bool ok = command_call(ctl);
    for (int64_t seen_us = g_get_monotonic_time(); ok; ok = ctl_pause_long(ctl)) {
        json_auto_t *queue = get_placement(ctl);
        if (!queue || !has_mirror_behind(queue))
            return queue;
        if (json_object_get(queue, "sync_progress"))
            seen_us = g_get_monotonic_time();
        if (g_get_monotonic_time() - seen_us > ORDER_PATIENCE_US)
            return ctl_fail(ctl, EX_UNAVAILABLE,
                            "the queue's mirrors are not in sync: the copying was cancelled, its "
                            "leader has changed, or etcd is down");
    }
    return false;
}

static bool force_promote(struct ctl *ctl)
{
    for (bool ok = command_call(ctl); ok; ok = ctl_pause_long(ctl)) {
        json_auto_t *queue = get_placement(ctl);
        if (!queue || (g_str_equal(member_text(queue, "node"), ctl->node) &&
                       g_str_equal(member_text(queue, "state"), "running")))
            return queue;
    }
    return false;
}

/* Takes the rows. */
static bool print_table(struct ctl *ctl, const struct column *columns, json_t *rows)
{
    json_auto_t *held = rows;
    if (!ctl->given[OPTION_FORMATTER])
        ctl->format = FORMAT_PRETTY_TABLE;
    return table_print(ctl, columns, held, true);
}

static const char *role_of(const json_t *replica)
{
    if (!member_flag(replica, "online"))
        return "noproc";
    return member_flag(replica, "leader") ? "leader" : "follower";
}

static bool quorum_status(struct ctl *ctl)
{
    json_auto_t *queue = get_placement(ctl);
    if (!queue)
        return false;
    json_t *rows = json_incref(json_object_get(queue, "replicas"));
    if (!rows)
        rows = json_pack("[{ss sb sb sb}]", "node", ctl->node, "leader", true, "online", true,
                         "in_sync", true);
    const json_t *progress = json_object_get(queue, "sync_progress");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_set_new(row, "role", json_string(role_of(row)));
        for (size_t j = 0; j < json_array_size(progress); j++) {
            json_t *copy = json_array_get(progress, j);
            if (g_str_equal(member_text(copy, "node"), member_text(row, "node")))
                json_object_update(row, copy);
        }
    }
    return print_table(ctl,
                       COLUMNS({"Node Name", "node"}, {"Raft State", "role"},
                               {"In Sync", "in_sync"}, {"Copied", "copied"},
                               {"Remaining", "remaining"}, {"Term", "epoch"}),
                       rows);
}

static bool rebalance(struct ctl *ctl)
{
    json_auto_t *counts = call_ask(ctl, &ctl->command->call);
    if (!counts)
        return false;
    json_t *rows = json_array();
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        json_array_append_new(rows, json_pack("{ss sO}", "node", json_object_iter_key(at), "count",
                                              json_object_iter_value(at)));
    return print_table(ctl, COLUMNS({"Node name", "node"}, {"Number of queues", "count"}), rows);
}

static const struct command commands[] = {
    {
        "quorum_status",
        "<queue>",
        "Show a queue's replicas, whatever its type",
        .options = WITH(VHOST),
        .banner = "Status of queue {1} on node {node} ...",
        .run = quorum_status,
    },
    {
        "sync_queue",
        "<queue>",
        "Copy a queue to its mirrors that are behind, and wait for that",
        .options = WITH(VHOST),
        .banner = "Synchronising queue '{1}' in vhost '{vhost}' ...",
        .run = sync_queue,
        ACTION("sync"),
    },
    {
        "cancel_sync_queue",
        "<queue>",
        "Stop that copying",
        .options = WITH(VHOST),
        .banner = "Stopping synchronising queue '{1}' in vhost '{vhost}' ...",
        ACTION("cancel_sync"),
    },
    {
        "force_promote",
        "<queue>",
        "Let this node lead a queue whose replicas in sync are gone, and accept the loss",
        .options = WITH(VHOST),
        .timeout_s = 60,
        .banner = "Forcing node {node} to lead queue '{1}' in vhost '{vhost}'. Confirmed messages "
                  "may be lost ...",
        .run = force_promote,
        ACTION("force_promote"),
    },
    {
        "rebalance",
        "<type>",
        "Spread the leaders of all, classic or quorum queues, and show how many each node gets",
        .options = WITH(VHOST_PATTERN) | WITH(QUEUE_PATTERN),
        .banner = "Re-balancing leaders of {1} queues...",
        .run = rebalance,
        .call = {"POST", "cluster/rebalance",
                 "type={1} vhost_pattern={vhost-pattern} queue_pattern={queue-pattern}",
                 .refusal = {400, EX_USAGE}},
    },
    {0},
};

const struct command_group replica_commands = {"Replicas",
                                               TOOL_CTL | TOOL_DIAGNOSTICS | TOOL_QUEUES, commands};
