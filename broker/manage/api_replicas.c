/* api_replicas.c: checks on the queues' replicas, and the orders that move them. */
#include "broker/catalog/pattern.h"
#include "broker/manage/destinations.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

enum {
    MOST_NAMED = 1000 /* in a check's answer */
};

enum check {
    QUORUM_CRITICAL,
    MIRROR_SYNC_CRITICAL,
    LEADERLESS,
};

static struct replication *replication_of(const struct call *call)
{
    return cluster_replication(call->manage->host.cluster);
}

struct checking {
    struct call *call;
    struct walk walk;
    bool only_replicated, has_failed;
    json_t *named;
};

static bool fails_check(const struct checking *checking, const struct destination *destination)
{
    const struct call *call = checking->call;
    enum check check = call->route->variant;
    struct home_status home;
    placement_describe(call->manage, destination, &home);
    if (check == LEADERLESS)
        return destination_is_quorum_queue(destination) && !home.is_available &&
               (!call_param(call, "vhost").data || destination->vhost == call_vhost(call));
    if (check == MIRROR_SYNC_CRITICAL && destination_is_quorum_queue(destination))
        return false;
    return (home.replica_count > 1 || !checking->only_replicated) &&
           replication_needs_this_node(replication_of(call), destination);
}

static void check_one(struct checking *checking, const struct destination *destination)
{
    if (!definition_holds_messages(&destination->definition) || !fails_check(checking, destination))
        return;
    checking->has_failed = true;
    if (json_array_size(checking->named) == MOST_NAMED ||
        !caller_may_enter(&checking->call->caller, destination->vhost))
        return;
    json_array_append_new(checking->named,
                          json_pack("{so so so ss}", "name", json_from_bytes(destination->name),
                                    "virtual_host", json_from_bytes(destination->vhost->name),
                                    "readable_name",
                                    json_from_text(destination_describe(destination).text), "type",
                                    destination_is_queue(destination)
                                        ? queue_type_name(AS_QUEUE(destination)->settings.type)
                                        : EXCHANGE_DELAYED_TYPE));
}

static bool check_some(void *state, struct buffer *out G_GNUC_UNUSED)
{
    static const char *const reasons[] = {
        [QUORUM_CRITICAL] =
            "There are queues that would lose their quorum if the target node is shut down",
        [MIRROR_SYNC_CRITICAL] =
            "There are classic mirrored queues without online synchronised mirrors",
        [LEADERLESS] = "Detected quorum queues without an elected leader"};
    struct checking *checking = state;
    struct call *call = checking->call;
    while (!call_should_yield(call)) {
        void *destination = NULL;
        if (walk_step(&checking->walk, &destination)) {
            if (destination)
                check_one(checking, destination);
        } else if (checking->walk.subject == SUBJECT_QUEUE) {
            walk_free(&checking->walk);
            walk_start(&checking->walk, call->manage, SUBJECT_EXCHANGE);
        } else if (checking->has_failed) {
            health_fail(call, reasons[call->route->variant],
                        json_pack("{sO}", "queues", checking->named));
        } else {
            health_pass(call, NULL);
        }
    }
    return false;
}

static void free_checking(void *state)
{
    struct checking *checking = state;
    walk_free(&checking->walk);
    json_decref(checking->named);
    g_free(checking);
}

static void check(struct call *call)
{
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    if (!status || status->member_count == 1) {
        health_pass(call, json_pack("{ss}", "reason", "single node cluster"));
        return;
    }
    struct checking *checking = call_keep(call, g_new(struct checking, 1), free_checking);
    *checking = (struct checking){.call = call,
                                  .only_replicated = call->route->variant == MIRROR_SYNC_CRITICAL ||
                                                     call_query_is_true(call, "only_replicated"),
                                  .named = json_array()};
    walk_start(&checking->walk, call->manage, SUBJECT_QUEUE);
    call_stream(call, JSON_TYPE, check_some, checking);
}

static bool promote(struct call *call, const struct destination *queue)
{
    if (!call->manage->host.cluster)
        return call_fail(call, MHD_HTTP_CONFLICT, "this node is not in a cluster");
    return replication_force_promote(replication_of(call), queue, &call->error) ||
           call_fail(call, MHD_HTTP_CONFLICT, "%s", call->error.text);
}

static bool order_member(struct call *call, const struct destination *queue, bool is_wanted)
{
    struct slice node = {0};
    if (!input_require(&call->body, "node", NULL) || !input_name(&call->body, "node", &node))
        return call_fail(call, MHD_HTTP_BAD_REQUEST, "%s", call->error.text);
    if (!destination_is_quorum_queue(queue))
        return call_fail(call, MHD_HTTP_BAD_REQUEST, "policies place a classic queue's replicas");
    if (!call->manage->host.cluster)
        return (is_wanted &&
                slice_equal(node, slice_of_string(call->manage->host.config->node_name))) ||
               call_fail(call, MHD_HTTP_BAD_REQUEST, "this node is not in a cluster");
    enum member_order order =
        replication_order_member(replication_of(call), queue, node, is_wanted, &call->error);
    return order == ORDER_TAKEN ||
           call_fail(call, order == ORDER_TOO_SOON ? MHD_HTTP_CONFLICT : MHD_HTTP_BAD_REQUEST, "%s",
                     call->error.text);
}

/* Answers before the effect, which the queue's fields show. */
static void act(struct call *call)
{
    struct slice action = {0};
    if (!input_require(&call->body, "action", NULL) ||
        !input_name(&call->body, "action", &action)) {
        call_reject_body(call);
        return;
    }
    const struct queue_definition *queue = queue_in_path(call);
    if (!queue)
        return;
    bool adds = slice_equal(action, SLICE("add_member"));
    bool starts = slice_equal(action, SLICE("sync"));
    if (slice_equal(action, SLICE("force_promote")))
        promote(call, &queue->base);
    else if (adds || slice_equal(action, SLICE("delete_member")))
        order_member(call, &queue->base, adds);
    else if (!starts && !slice_equal(action, SLICE("cancel_sync")))
        call_fail(
            call, MHD_HTTP_BAD_REQUEST,
            "the action must be sync, cancel_sync, force_promote, add_member or delete_member");
    else if (call->manage->host.cluster)
        replication_order_sync(replication_of(call), &queue->base, starts);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

struct rebalancing {
    struct call *call;
    struct slice type;
    struct pattern *vhosts, *queues; /* NULL for all */
    struct walk walk;
    struct snapshot chosen;
};

static void free_rebalancing(void *state)
{
    struct rebalancing *rebalancing = state;
    pattern_free(rebalancing->vhosts);
    pattern_free(rebalancing->queues);
    walk_free(&rebalancing->walk);
    snapshot_free(&rebalancing->chosen);
    g_free(rebalancing);
}

static bool is_chosen(const struct rebalancing *rebalancing, const struct destination *queue)
{
    return queue->durable &&
           (slice_equal(rebalancing->type, SLICE("all")) ||
            slice_equal(rebalancing->type,
                        slice_of_string(queue_type_name(AS_QUEUE(queue)->settings.type)))) &&
           (!rebalancing->vhosts || pattern_matches(rebalancing->vhosts, queue->vhost->name)) &&
           (!rebalancing->queues || pattern_matches(rebalancing->queues, queue->name));
}

/* The variant asks how many queues each node is to lead. */
static void move_leaders(struct rebalancing *rebalancing)
{
    struct call *call = rebalancing->call;
    g_autoptr(GPtrArray) queues = g_ptr_array_new();
    for (void *queue = NULL; (queue = snapshot_next(&rebalancing->chosen));)
        g_ptr_array_add(queues, queue);
    const char **leaders = g_new0(const char *, queues->len);
    if (call->manage->host.cluster)
        replication_rebalance(replication_of(call), (struct destination **)queues->pdata,
                              queues->len, leaders);

    json_auto_t *counts = json_object();
    for (size_t i = 0; i < queues->len && call->route->variant; i++) {
        const char *leader = leaders[i] ? leaders[i] : call->manage->host.config->node_name;
        json_object_set_new(counts, leader,
                            json_integer(json_integer_value(json_object_get(counts, leader)) + 1));
    }
    g_free(leaders);
    if (call->route->variant)
        call_reply(call, MHD_HTTP_OK, json_incref(counts));
    else
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

static bool choose_some(void *state, struct buffer *out G_GNUC_UNUSED)
{
    struct rebalancing *rebalancing = state;
    while (!call_should_yield(rebalancing->call)) {
        void *queue = NULL;
        if (!walk_step(&rebalancing->walk, &queue))
            move_leaders(rebalancing);
        else if (queue && is_chosen(rebalancing, queue))
            snapshot_add(&rebalancing->chosen, queue);
    }
    return false;
}

static bool read_pattern(const struct input *body, const char *name, struct pattern **pattern)
{
    struct slice text = {0};
    if (!input_string(body, name, &text))
        return false;
    *pattern = text.data ? pattern_new_checked(text, body->error) : NULL;
    return !text.data || *pattern || error_wrap(body->error, "%s", name);
}

static bool read_choice(const struct input *body, struct rebalancing *rebalancing)
{
    static const char *const types[] = {"all", "classic", "quorum", NULL};
    unsigned index = 0;
    return input_name(body, "type", &rebalancing->type) &&
           (slice_find_among(rebalancing->type, types, &index) ||
            error_set(body->error, "the type must be all, classic or quorum")) &&
           read_pattern(body, "vhost_pattern", &rebalancing->vhosts) &&
           read_pattern(body, "queue_pattern", &rebalancing->queues);
}

static void rebalance(struct call *call)
{
    struct rebalancing *rebalancing =
        call_keep(call, g_new(struct rebalancing, 1), free_rebalancing);
    *rebalancing = (struct rebalancing){.call = call, .type = SLICE("all")};
    walk_start(&rebalancing->walk, call->manage, SUBJECT_QUEUE);
    snapshot_init(&rebalancing->chosen, &call->manage->snapshots);
    if (read_choice(&call->body, rebalancing))
        call_stream(call, JSON_TYPE, choose_some, rebalancing);
    else
        call_reject_body(call);
}

#define CHECKS "/api/health/checks/"
#define LEADERS CHECKS "quorum-queues-without-elected-leaders/"

const struct route replica_routes[] = {
    {"GET", CHECKS "node-is-quorum-critical", ACCESS_MANAGEMENT, check, ROUTE_FOR_ANY_NODE,
     QUORUM_CRITICAL},
    {"GET", CHECKS "node-is-mirror-sync-critical", ACCESS_MANAGEMENT, check, ROUTE_FOR_ANY_NODE,
     MIRROR_SYNC_CRITICAL},
    {"GET", LEADERS "all-vhosts", ACCESS_MANAGEMENT, check, .variant = LEADERLESS},
    {"GET", LEADERS "vhost/{vhost}", ACCESS_MANAGEMENT, check, .variant = LEADERLESS},
    {"POST", "/api/queues/{vhost}/{queue}/actions", ACCESS_ADMINISTRATOR, act,
     .flags = ROUTE_FOR_ANY_NODE},
    {"POST", "/api/rebalance/queues", ACCESS_ADMINISTRATOR, .handle = rebalance},
    {"POST", "/api/cluster/rebalance", ACCESS_ADMINISTRATOR, rebalance, .variant = true},
    {0},
};
