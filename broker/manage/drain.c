#include "broker/manage/drain.h"

#include "broker/replica/operate.h"

#define REASON "Node was put into maintenance mode"

enum {
    TICK_MS = 50,
    STALLED_TICKS = 100, /* without one more queue handed over, after which the clients go anyway */
    CLOSING_TICKS = 100,
    FEWEST_CLOSED_PER_TICK = 5
};

struct drain {
    struct call *call;
    ev_timer tick;
    size_t movable;
    unsigned stalled_ticks;
    struct snapshot clients;
    size_t closed_per_tick; /* 0 until the queues have been handed over */
};

static void free_drain(void *state)
{
    struct drain *drain = state;
    ev_timer_stop(drain->call->manage->host.loop->ev, &drain->tick);
    snapshot_free(&drain->clients);
    g_free(drain);
}

static bool has_handed_over(struct drain *drain)
{
    size_t movable =
        replication_count_movable(cluster_replication(drain->call->manage->host.cluster));
    drain->stalled_ticks = movable < drain->movable ? 0 : drain->stalled_ticks + 1;
    drain->movable = movable;
    return movable == 0 || drain->stalled_ticks > STALLED_TICKS;
}

static void finish(struct drain *drain)
{
    server_close_clients(drain->call->manage->app.server, REASON);
    if (drain->movable)
        call_fail(drain->call, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "the clients are closed, but %zu queues are still led here; they move as soon as "
                  "etcd and their mirrors allow",
                  drain->movable);
    else
        call_reply(drain->call, MHD_HTTP_NO_CONTENT, NULL);
}

static void close_some(struct drain *drain)
{
    for (size_t i = 0; i < drain->closed_per_tick; i++) {
        struct connection *connection = snapshot_next(&drain->clients);
        if (!connection) {
            finish(drain);
            return;
        }
        connection_force_close(connection, REASON);
    }
}

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *tick, int events G_GNUC_UNUSED)
{
    struct drain *drain = CONTAINER_OF(tick, struct drain, tick);
    const struct manage *manage = drain->call->manage;
    if (!server_is_drained(manage->app.server)) {
        call_fail(drain->call, MHD_HTTP_CONFLICT, "the node has been revived meanwhile");
        return;
    }
    if (!drain->closed_per_tick && has_handed_over(drain)) {
        GHashTable *connections = manage->subjects.connections;
        snapshot_add_values(&drain->clients, connections);
        drain->closed_per_tick =
            MAX(g_hash_table_size(connections) / CLOSING_TICKS, FEWEST_CLOSED_PER_TICK);
    }
    close_some(drain);
}

void drain_start(struct call *call)
{
    struct manage *manage = call->manage;
    struct drain *drain = call_keep(call, g_new(struct drain, 1), free_drain);
    *drain = (struct drain){.call = call};
    snapshot_init(&drain->clients, &manage->snapshots);
    ev_timer_init(&drain->tick, on_tick, 0, TICK_MS / 1000.0);
    server_drain(manage->app.server);
    if (manage->host.cluster)
        ev_timer_again(manage->host.loop->ev, &drain->tick);
    else
        finish(drain);
}
