/* cluster_fabric.c: struct fabric, made of the members, the mesh and the ledger. */
#include "broker/cluster/cluster_internal.h"

static struct cluster *cluster_of(struct fabric *fabric)
{
    return CONTAINER_OF(fabric, struct cluster, fabric);
}

static struct member_view view_of(const struct cluster *cluster, const struct member *member)
{
    return (struct member_view){.id = member->id,
                                .boot = member->record.boot,
                                .name = member->record.name,
                                .is_linked = member->is_linked,
                                .is_fit = members_is_fit(cluster->members, member),
                                .is_behind = members_is_behind(cluster->members, member),
                                .is_gone = !member->is_self && !member_is_running(member)};
}

static bool is_same_view(const struct member_view *a, const struct member_view *b)
{
    return a->id == b->id && a->boot == b->boot && a->is_linked == b->is_linked &&
           a->is_fit == b->is_fit && a->is_behind == b->is_behind && a->is_gone == b->is_gone;
}

static bool update_views(struct cluster *cluster)
{
    const struct members *members = cluster->members;
    bool has_changed = cluster->is_view_untold || cluster->view_count != members->roster.count ||
                       cluster->has_lease_in_view != members->holds_lease;
    cluster->is_view_untold = false;
    cluster->roster_edition = members->roster_edition;
    cluster->view_count = members->roster.count;
    cluster->has_lease_in_view = members->holds_lease;
    for (size_t i = 0; i < cluster->view_count; i++) {
        struct member_view view = view_of(cluster, &members->roster.items[i]);
        has_changed |= !is_same_view(&view, &cluster->views[i]);
        cluster->views[i] = view;
    }
    return has_changed;
}

void cluster_fabric_refresh(struct cluster *cluster)
{
    if (cluster->replication && update_views(cluster))
        replication_on_members(cluster->replication);
}

/* A member's start and its first queue may arrive in one turn, and must be seen in that order. */
static const struct member_view *list_members(struct fabric *fabric, size_t *count)
{
    struct cluster *cluster = cluster_of(fabric);
    if (cluster->roster_edition != cluster->members->roster_edition)
        cluster->is_view_untold = update_views(cluster);
    *count = cluster->view_count;
    return cluster->views;
}

static bool holds_lease(struct fabric *fabric)
{
    struct cluster *cluster = cluster_of(fabric);
    bool holds = members_holds_lease(cluster->members);
    cluster->is_view_untold |= holds != cluster->has_lease_in_view; /* it may be renewed unseen */
    return holds;
}

static struct buffer *output(struct fabric *fabric, uint64_t member)
{
    return mesh_output(cluster_of(fabric)->mesh, member);
}

static struct slice read_placement(struct fabric *fabric, uint64_t queue, uint64_t *revision)
{
    struct id_name name = ledger_name_of_id(queue);
    struct ledger_record record =
        ledger_read(cluster_of(fabric)->ledger, LEDGER_PLACEMENTS, slice_of_string(name.text));
    *revision = record.revision;
    return record.value;
}

static void on_swap_ended(void *context, struct slice name, enum swap_outcome outcome G_GNUC_UNUSED)
{
    const struct cluster *cluster = context;
    if (cluster->replication)
        replication_on_swap_ended(cluster->replication, ledger_id_of_name(name));
}

static void swap_placement(struct fabric *fabric, uint64_t queue, uint64_t revision,
                           struct slice value)
{
    struct cluster *cluster = cluster_of(fabric);
    struct id_name name = ledger_name_of_id(queue);
    ledger_swap(cluster->ledger, &(struct ledger_swap){.family = LEDGER_PLACEMENTS,
                                                       .name = slice_of_string(name.text),
                                                       .revision = revision,
                                                       .value = value,
                                                       .ended = on_swap_ended,
                                                       .context = cluster});
}

static void on_placement(struct ledger_observer *observer, const struct ledger_record *record,
                         struct slice previous_value G_GNUC_UNUSED)
{
    if (record->revision)
        replication_on_placement(CONTAINER_OF(observer, struct cluster, placements)->replication,
                                 ledger_id_of_name(record->name));
}

static bool on_frame(void *context, uint64_t member, uint8_t type, struct slice payload)
{
    return replication_on_frame(context, member, type, payload);
}

/* It runs before the members' observer, which then refreshes the views. */
static void on_link(struct mesh_observer *observer, uint64_t member, bool is_up)
{
    struct cluster *cluster = CONTAINER_OF(observer, struct cluster, links);
    if (is_up)
        return;
    for (size_t i = 0; i < cluster->view_count; i++)
        cluster->views[i].is_linked &= cluster->views[i].id != member;
    cluster->is_view_untold = true;
    replication_on_link_lost(cluster->replication, member);
}

static void choose_home(void *context, const struct destination *destination, struct buffer *home)
{
    replication_choose_home(context, destination, home);
}

struct dispatch_homes *cluster_replicate(struct cluster *cluster, const struct queue_host *host)
{
    cluster->fabric = (struct fabric){.self = cluster->membership.id,
                                      .boot = cluster->members->options.boot,
                                      .members = list_members,
                                      .holds_lease = holds_lease,
                                      .output = output,
                                      .read = read_placement,
                                      .swap = swap_placement};
    update_views(cluster);
    struct replication *replication = cluster->replication = replication_new(
        &(struct replication_options){.fabric = &cluster->fabric,
                                      .catalog = cluster_catalog(cluster),
                                      .host = host,
                                      .default_locator = cluster->options.config->cluster.locator});
    catalog_choose_homes(cluster_catalog(cluster), choose_home, replication);

    cluster->placements =
        (struct ledger_observer){.family = LEDGER_PLACEMENTS, .changed = on_placement};
    ledger_observe(cluster->ledger, &cluster->placements);
    cluster->links.on_link = on_link;
    mesh_observe(cluster->mesh, &cluster->links);
    mesh_handle(cluster->mesh, FRAME_FIRST_OF_REPLICATION, UINT8_MAX, on_frame, replication);
    mesh_start(cluster->mesh, ledger_cluster_id(cluster->ledger));
    return replication_homes(replication);
}

void cluster_fabric_close(struct cluster *cluster)
{
    if (!cluster->replication)
        return;
    catalog_choose_homes(cluster_catalog(cluster), NULL, NULL);
    ledger_stop_observing(cluster->ledger, &cluster->placements);
    mesh_stop_observing(&cluster->links);
    g_clear_pointer(&cluster->replication, replication_free);
}
