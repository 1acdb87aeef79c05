/* views.c: what a host believes about the members, from its links and, later, from etcd. */
#include "world.h"

enum {
    LEASE_MS = 1000,
    GIVEN_UP_MS = 3000
};

const struct member_view *views_members(struct fabric *fabric, size_t *count)
{
    const struct host *host = host_of_fabric(fabric);
    *count = host->world->host_count;
    return host->views;
}

bool views_holds_lease(struct fabric *fabric)
{
    return host_of_fabric(fabric)->holds_lease;
}

static struct member_view view_of(const struct host *host, const struct host *other,
                                  bool hears_from_etcd)
{
    const struct world *world = host->world;
    const struct wire *wire = &host->wires[other->index];
    struct member_view view = host->views[other->index];
    if (hears_from_etcd || other == host)
        view = (struct member_view){.id = other->member + 1,
                                    .boot = other->fabric.boot,
                                    .name = other->name,
                                    .is_fit = !lasts(world, other->draining_until_ms),
                                    .is_gone = other != host && !other->replication &&
                                               world->now_ms > other->stopped_ms + GIVEN_UP_MS};
    view.is_linked = other == host || wire->end == END_OPEN;
    if (wire->end == END_OPEN) {
        view.id = wire->member;
        view.boot = wire->boot;
    }
    view.is_behind = view.is_linked && world->now_ms > other->lease_end_ms + LEASE_MS;
    view.is_fit &= !view.is_behind;
    return view;
}

void views_refresh(struct host *host, bool hears_from_etcd)
{
    const struct world *world = host->world;
    bool has_changed = false;
    size_t linked = 0;
    for (size_t i = 0; i < world->host_count; i++) {
        const struct member_view before = host->views[i];
        const struct member_view view = view_of(host, &world->hosts[i], hears_from_etcd);
        has_changed |= view.id != before.id || view.boot != before.boot ||
                       view.is_fit != before.is_fit || view.is_behind != before.is_behind ||
                       view.is_gone != before.is_gone;
        linked += view.is_linked;
        host->views[i] = view;
    }
    bool held_lease = host->holds_lease;
    if (hears_from_etcd || 2 * linked > world->host_count)
        host->lease_end_ms = world->now_ms + LEASE_MS;
    host->holds_lease = world->now_ms < host->lease_end_ms;
    if (host->replication && (has_changed || host->holds_lease != held_lease))
        replication_on_members(host->replication);
}
