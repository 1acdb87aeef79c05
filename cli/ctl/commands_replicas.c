/* The commands for the replicas of queues, and for taking a node out for maintenance. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/status.h"

#define QUEUE "queues/{vhost}/{1}"
#define NO_QUEUE .refusal = {404, EX_DATAERR, "queue '{1}' in vhost '{vhost}' was not found"}
#define ACTION(name) .call = {"POST", QUEUE "/actions", "action=" name, NO_QUEUE}
#define QUORUM_CHECK "health/checks/node-is-quorum-critical"
#define MIRROR_CHECK "health/checks/node-is-mirror-sync-critical"
#define DOES_NOT_APPLY                                                                             \
    "Target node seems to be the only one in a single node cluster, the command does not apply"

enum {
    HTTP_UNAVAILABLE = 503,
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
        if (json_is_true(json_object_get(replica, "online")) &&
            json_is_false(json_object_get(replica, "in_sync")))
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
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (const struct column *column = columns; column->name; column++)
        g_ptr_array_add(chosen, (void *)column);
    if (!ctl->given[OPTION_FORMATTER])
        ctl->format = FORMAT_PRETTY_TABLE;
    struct table *table = table_open(ctl, chosen, true);
    for (size_t i = 0; table && i < json_array_size(rows); i++)
        table_add(table, json_array_get(rows, i));
    if (table)
        table_close(table, true);
    json_decref(rows);
    return table;
}

static const char *role_of(const json_t *replica)
{
    if (!json_is_true(json_object_get(replica, "online")))
        return "noproc";
    return json_is_true(json_object_get(replica, "leader")) ? "leader" : "follower";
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

/* Returns a reference to the check's answer, also if it has failed for some queues. */
static json_t *run_check(struct ctl *ctl)
{
    json_t *answer = call_ask(
        ctl, &(struct call){.path = ctl->command->call.path, .refusal = {HTTP_UNAVAILABLE}});
    if (!answer || json_object_get(answer, "status"))
        return answer;
    ctl_fail(ctl, EX_UNAVAILABLE, "%s", member_text(answer, "reason"));
    json_decref(answer);
    return NULL;
}

static bool has_passed(const json_t *answer)
{
    return g_str_equal(member_text(answer, "status"), "ok");
}

static bool check_critical(struct ctl *ctl)
{
    json_auto_t *answer = run_check(ctl);
    if (!answer)
        return false;
    if (has_passed(answer)) {
        if (!ctl_flag(ctl, OPTION_SILENT))
            output_template(ctl,
                            *member_text(answer, "reason") ? DOES_NOT_APPLY : ctl->command->done);
        return true;
    }
    json_t *queues = json_object_get(answer, "queues");
    g_autofree char *names = status_join(queues, "readable_name");
    output_member(ctl, "queues", json_incref(queues));
    return ctl_fail(ctl, EX_UNAVAILABLE, "%s would be offline if node %s is stopped",
                    *names ? names : "some queues", ctl->node);
}

static bool await_spare(struct ctl *ctl)
{
    do {
        json_auto_t *answer = run_check(ctl);
        if (has_passed(answer) && *member_text(answer, "reason"))
            output_banner(ctl, DOES_NOT_APPLY);
        if (!answer || has_passed(answer))
            return answer;
    } while (ctl_pause_long(ctl));
    return false;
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
    {
        "check_if_node_is_quorum_critical",
        NULL,
        "Fail if stopping this node would take a durable queue offline",
        .banner = "Checking if node {node} is critical for quorum of any queues ...",
        .run = check_critical,
        .call = {.path = QUORUM_CHECK},
        .done = "Node {node} reported no queues with minimum quorum",
    },
    {
        "check_if_node_is_mirror_sync_critical",
        NULL,
        "The same for mirrored classic queues alone",
        .banner = "Checking if node {node} is critical for data safety of any classic mirrored "
                  "queues ...",
        .run = check_critical,
        .call = {.path = MIRROR_CHECK},
        .done = "Node {node} reported no classic mirrored queues without online synchronised "
                "mirrors",
    },
    {0},
};

const struct command_group replica_commands = {"Replicas",
                                               TOOL_CTL | TOOL_DIAGNOSTICS | TOOL_QUEUES, commands};

static const struct command upgrade[] = {
    {
        "drain",
        NULL,
        "Hand over the queues, and close the AMQP ports and connections, for maintenance",
        .banner = "Will put node {node} into maintenance mode. The node will no longer serve any "
                  "client traffic!",
        .call = {"POST", "node/drain"},
    },
    {
        "revive",
        NULL,
        "Serve clients again",
        .banner =
            "Will put node {node} back into regular operating mode. The node will again serve "
            "client traffic.",
        .call = {"POST", "node/revive"},
    },
    {
        "await_online_quorum_plus_one",
        NULL,
        "Wait until every queue with several replicas can spare this node",
        .timeout_s = 120,
        .run = await_spare,
        .call = {.path = QUORUM_CHECK "?only_replicated=true"},
    },
    {
        "await_online_synchronized_mirror",
        NULL,
        "The same for mirrored classic queues alone",
        .timeout_s = 120,
        .run = await_spare,
        .call = {.path = MIRROR_CHECK},
    },
    {
        "post_upgrade",
        NULL,
        "Spread the queues' leaders over the nodes",
        .banner = "Executing post upgrade tasks...\nRebalancing queue masters...",
        .call = {"POST", "rebalance/queues"},
    },
    {0},
};

const struct command_group upgrade_commands = {"Maintenance", TOOL_UPGRADE, upgrade};
