/* cluster_operate.c: what an operator sees of a running cluster, and does to it. */
#include "broker/cluster/cluster_internal.h"

/* A node that does not reach etcd cannot know better than that a silent member is cut off. */
static bool are_parted(const struct cluster *cluster, const struct member *a,
                       const struct member *b)
{
    if (!a->is_self && !b->is_self)
        return partition_is_between(a, b);
    const struct member *other = a->is_self ? b : a;
    bool is_blind = cluster->members->etcd_quiet_ms >= PARTITION_ETCD_LOST_MS;
    return !other->is_linked && (partition_is_between(a, b) ||
                                 (is_blind && member_is_running(other) && !other->is_refused));
}

static struct cluster_member_status describe(const struct cluster *cluster,
                                             const struct member *member)
{
    const struct members *members = cluster->members;
    const struct member_record *record = &member->record;
    bool is_self = member->is_self;
    struct cluster_member_status status = {
        .id = member->id,
        .name = record->name,
        .is_self = is_self,
        .is_disc = record->is_disc,
        .is_draining = is_self ? members->is_draining : record->is_draining,
        .is_fit = members_is_fit(members, member),
        .has_memory_alarm = is_self ? members->has_memory_alarm : member->has_memory_alarm,
        .has_disk_alarm = is_self ? members->has_disk_alarm : member->has_disk_alarm,
        .is_running = member->is_linked,
        .link = mesh_link_status(cluster->mesh, member->id)};
    for (size_t i = 0; i < members->roster.count; i++)
        status.parted_from |= (uint64_t)are_parted(cluster, member, &members->roster.items[i]) << i;
    return status;
}

void cluster_get_status(const struct cluster *cluster, struct cluster_status *status)
{
    const struct members *members = cluster->members;
    enum ledger_state state = ledger_state(cluster->ledger);
    *status = (struct cluster_status){
        .self = cluster->membership.id,
        .partition_handling = partition_mode_names[cluster->options.config->cluster.partition_mode],
        .is_admitted = cluster->is_admitted,
        .etcd_state = state,
        .etcd_fault = state == LEDGER_UP ? NULL : ledger_reason(cluster->ledger),
        .standing = cluster->standing,
        .member_count = members->roster.count};
    for (size_t i = 0; i < members->roster.count; i++)
        status->members[i] = describe(cluster, &members->roster.items[i]);
}

char *cluster_waiting_for(const struct cluster *cluster)
{
    if (cluster->is_admitted)
        return NULL;
    if (ledger_state(cluster->ledger) != LEDGER_UP)
        return g_strconcat("etcd: ", ledger_reason(cluster->ledger), NULL);
    return g_strdup(*cluster->members->note.text ? cluster->members->note.text : "etcd");
}

const char *cluster_member_name(const struct cluster *cluster, uint64_t id)
{
    const struct member *member = roster_find(&cluster->members->roster, id);
    return member ? member->record.name : NULL;
}

struct forgetting {
    struct cluster *cluster;
    uint64_t member;
    cluster_forgotten *done;
    void *context;
};

static void end_forgetting(struct forgetting *forgetting, const char *failure)
{
    g_queue_remove(&forgetting->cluster->forgettings, forgetting);
    forgetting->done(forgetting->context, failure);
    g_free(forgetting);
}

void cluster_end_forgettings(struct cluster *cluster)
{
    while (cluster->forgettings.head)
        end_forgetting(g_queue_peek_head(&cluster->forgettings), "this node is stopping");
}

static bool try_to_forget(struct forgetting *forgetting, const struct member *member,
                          struct error *error);

static void on_swap_ended(void *context, struct slice name G_GNUC_UNUSED, enum swap_outcome outcome)
{
    struct forgetting *forgetting = context;
    const struct member *member =
        roster_find(&forgetting->cluster->members->roster, forgetting->member);
    struct error error;
    if (outcome == SWAP_WON || !member)
        end_forgetting(forgetting, NULL);
    else if (outcome == SWAP_UNKNOWN)
        end_forgetting(forgetting, "etcd does not answer; the member may yet be forgotten");
    else if (!try_to_forget(forgetting, member, &error))
        end_forgetting(forgetting, error.text);
}

static bool try_to_forget(struct forgetting *forgetting, const struct member *member,
                          struct error *error)
{
    struct cluster *cluster = forgetting->cluster;
    const char *name = member->record.name;
    if (member->is_linked || member_has_lost(member, members_self(cluster->members)))
        return error_set(error, "node %s is running; stop it first", name);
    if (!roster_has_other_disc(&cluster->members->roster, member->id))
        return error_set(error, "node %s is the cluster's only disc node", name);
    if (ledger_state(cluster->ledger) != LEDGER_UP)
        return error_set(error, "%s", ledger_reason(cluster->ledger));
    struct id_name key = ledger_name_of_id(member->id);
    ledger_swap(cluster->ledger, &(struct ledger_swap){.family = LEDGER_MEMBERS,
                                                       .name = slice_of_string(key.text),
                                                       .revision = member->revision,
                                                       .ended = on_swap_ended,
                                                       .context = forgetting});
    return true;
}

bool cluster_forget(struct cluster *cluster, const char *name, cluster_forgotten *done,
                    void *context, struct error *error)
{
    if (cluster->members->phase != MEMBERS_REGISTERED)
        return error_set(error, "this node is not a running member");
    const struct member *member = roster_find_namesake(&cluster->members->roster, 0, name);
    if (!member)
        return error_set(error, "no member of the cluster is named %s", name);
    struct forgetting *forgetting = g_new(struct forgetting, 1);
    *forgetting = (struct forgetting){cluster, member->id, done, context};
    if (!try_to_forget(forgetting, member, error)) {
        g_free(forgetting);
        return false;
    }
    g_queue_push_tail(&cluster->forgettings, forgetting);
    return true;
}
