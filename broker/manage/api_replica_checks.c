/* api_replica_checks.c: the health checks that look at every queue's replicas. */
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
           replication_needs_this_node(cluster_replication(call->manage->host.cluster),
                                       destination);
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

#define CHECKS "/api/health/checks/"
#define LEADERS CHECKS "quorum-queues-without-elected-leaders/"

const struct route replica_check_routes[] = {
    {"GET", CHECKS "node-is-quorum-critical", ACCESS_MANAGEMENT, check, ROUTE_FOR_ANY_NODE,
     QUORUM_CRITICAL},
    {"GET", CHECKS "node-is-mirror-sync-critical", ACCESS_MANAGEMENT, check, ROUTE_FOR_ANY_NODE,
     MIRROR_SYNC_CRITICAL},
    {"GET", LEADERS "all-vhosts", ACCESS_MANAGEMENT, check, .variant = LEADERLESS},
    {"GET", LEADERS "vhost/{vhost}", ACCESS_MANAGEMENT, check, .variant = LEADERLESS},
    {0},
};
