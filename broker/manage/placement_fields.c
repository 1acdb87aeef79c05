/* placement_fields.c: where a queue lives, in the fields of RabbitMQ's quorum queues and of its
 * mirrored ones. On a standalone node, that is here. */
#include "broker/manage/canvass.h"
#include "broker/manage/destinations.h"
#include "broker/manage/running.h"

/* Which replicas a list names. */
enum choice {
    ONLINE = 1 << 0,
    OFFLINE = 1 << 1,
    IN_SYNC = 1 << 2,
    MIRRORS = 1 << 3, /* of a classic queue, without its leader */
};

void placement_describe(const struct manage *manage, const struct destination *destination,
                        struct home_status *home)
{
    if (manage->host.cluster && destination_is_active(destination)) {
        replication_describe(cluster_replication(manage->host.cluster), destination, home);
        return;
    }
    home->leader = manage->host.config->node_name;
    home->epoch = 1;
    home->is_led_here = home->is_running = home->is_available = true;
    home->replica_count = 1;
    home->replicas[0] =
        (struct replica_status){.node = home->leader, .is_online = true, .is_in_sync = true};
}

static bool is_leader(const struct home_status *home, const struct replica_status *replica)
{
    return g_str_equal(replica->node, home->leader);
}

static bool has_leader(const struct home_status *home)
{
    for (size_t i = 0; i < home->replica_count; i++) {
        if (is_leader(home, &home->replicas[i]))
            return home->replicas[i].is_online;
    }
    return false;
}

struct slice placement_state(const struct home_status *home)
{
    if (home->is_available)
        return SLICE("running");
    return has_leader(home) ? SLICE("minority") : SLICE("down");
}

bool placement_is_short(const struct home_status *home)
{
    for (size_t i = 0; i < home->replica_count; i++) {
        if (!home->replicas[i].is_online || !home->replicas[i].is_in_sync)
            return true;
    }
    return false;
}

bool placement_runs_here(const struct manage *manage, const struct destination *destination)
{
    struct home_status home;
    placement_describe(manage, destination, &home);
    return home.is_running;
}

bool placement_lacks_figures(const struct row *row)
{
    struct home_status home;
    if (!row->call->shares)
        return false;
    placement_describe(row->call->manage, row->object, &home);
    return home.is_led_here ? !home.is_running : !canvass_has_heard(row->call, home.leader);
}

static struct slice get_node(const struct row *row)
{
    struct home_status home;
    placement_describe(row->call->manage, row->object, &home);
    return slice_of_string(home.leader);
}

static json_t *get_leader(const struct row *row)
{
    return destination_is_quorum_queue(row->object) ? json_from_bytes(get_node(row)) : NULL;
}

static json_t *get_nodes(const struct row *row)
{
    enum choice choice = row->variant;
    struct home_status home;
    placement_describe(row->call->manage, row->object, &home);
    bool is_quorum = destination_is_quorum_queue(row->object);
    if (choice & MIRRORS ? is_quorum || home.replica_count <= 1 : !is_quorum)
        return NULL;
    json_t *nodes = json_array();
    for (size_t i = 0; i < home.replica_count; i++) {
        const struct replica_status *replica = &home.replicas[i];
        if (choice & (replica->is_online ? ONLINE : OFFLINE) &&
            (replica->is_in_sync || !(choice & IN_SYNC)) &&
            !(choice & MIRRORS && is_leader(&home, replica)))
            json_array_append_new(nodes, json_from_text(replica->node));
    }
    return nodes;
}

static json_t *get_replicas(const struct row *row)
{
    struct home_status home;
    if (!row->call->manage->host.cluster)
        return NULL;
    placement_describe(row->call->manage, row->object, &home);
    json_t *replicas = json_array();
    for (size_t i = 0; i < home.replica_count; i++) {
        const struct replica_status *replica = &home.replicas[i];
        json_array_append_new(
            replicas, json_pack("{so sb sb sb sI}", "node", json_from_text(replica->node), "leader",
                                is_leader(&home, replica), "online", replica->is_online, "in_sync",
                                replica->is_in_sync, "epoch", (json_int_t)home.epoch));
    }
    return replicas;
}

static json_t *get_sync_progress(const struct row *row)
{
    struct home_status home;
    placement_describe(row->call->manage, row->object, &home);
    json_t *progress = NULL;
    for (size_t i = 0; i < home.replica_count; i++) {
        const struct replica_status *replica = &home.replicas[i];
        if (!replica->is_syncing)
            continue;
        progress = progress ? progress : json_array();
        json_array_append_new(progress,
                              json_pack("{so sI sI}", "node", json_from_text(replica->node),
                                        "copied", (json_int_t)replica->copied_messages, "remaining",
                                        (json_int_t)replica->uncopied_messages));
    }
    return progress;
}

/* What the slowest mirror has been sent. */
static json_t *get_sync_messages(const struct row *row)
{
    json_auto_t *progress = get_sync_progress(row);
    json_int_t least = INT64_MAX;
    for (size_t i = 0; i < json_array_size(progress); i++)
        least =
            MIN(least, json_integer_value(json_object_get(json_array_get(progress, i), "copied")));
    return progress ? json_integer(least) : NULL;
}

static struct slice get_state(const struct row *row)
{
    struct home_status home;
    if (!row_is_active(row))
        return SLICE("terminated");
    placement_describe(row->call->manage, row->object, &home);
    return placement_state(&home);
}

const struct field placement_fields[] = {
    {"node", .text = get_node},
    {"state", .text = get_state},
    {"leader", .json = get_leader},
    {"members", .json = get_nodes, .variant = ONLINE | OFFLINE},
    {"online", .json = get_nodes, .variant = ONLINE | IN_SYNC},
    {"slave_nodes", .json = get_nodes, .variant = MIRRORS | ONLINE},
    {"synchronised_slave_nodes", .json = get_nodes, .variant = MIRRORS | ONLINE | IN_SYNC},
    {"recoverable_slaves", .json = get_nodes, .variant = MIRRORS | OFFLINE},
    {"sync_messages", .json = get_sync_messages, .flags = FIELD_POOLED},
    {"sync_progress", .json = get_sync_progress, .flags = FIELD_POOLED},
    {"replicas", .json = get_replicas, .flags = FIELD_DETAIL},
    {0},
};
