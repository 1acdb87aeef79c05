/* api_replicas.c: the orders that move the queues' replicas and leaders. */
#include "broker/catalog/pattern.h"
#include "broker/manage/destinations.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

static struct replication *replication_of(const struct call *call)
{
    return cluster_replication(call->manage->host.cluster);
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
    if (!input_required_name(&call->body, "node", &node))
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
    if (!input_required_name(&call->body, "action", &action)) {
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

const struct route replica_routes[] = {
    {"POST", "/api/queues/{vhost}/{queue}/actions", ACCESS_ADMINISTRATOR, act,
     .flags = ROUTE_FOR_ANY_NODE},
    {"POST", "/api/rebalance/queues", ACCESS_ADMINISTRATOR, .handle = rebalance},
    {"POST", "/api/cluster/rebalance", ACCESS_ADMINISTRATOR, rebalance, .variant = true},
    {0},
};
