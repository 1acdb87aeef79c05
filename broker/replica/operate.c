#include "broker/replica/operate.h"

#include "broker/replica/internal.h"
#include "broker/replica/wishes.h"
#include "lib/base/log.h"

static struct home *home_of(const struct replication *replication,
                            const struct destination *destination)
{
    return replication_find_home(replication, destination->definition.id);
}

/* Whether the replicas that are online, apart from one, could serve as they are. */
static bool can_serve_without(const struct home *home, uint64_t excluded)
{
    const struct placement *placement = &home->placement;
    size_t in_sync = 0;
    for (size_t i = 0; i < placement->count; i++)
        in_sync += placement->states[i] == REPLICA_IN_SYNC && placement->members[i] != excluded &&
                   replication_peer(home->replication, placement->members[i])->is_linked;
    return in_sync > 0 &&
           in_sync >= placement_minimum(placement, wishes_need_majority(home->destination));
}

void replication_describe(struct replication *replication, const struct destination *destination,
                          struct home_status *status)
{
    const struct home *home = home_of(replication, destination);
    const struct placement *placement = &home->placement;
    const struct peer *leader = replication_peer(replication, placement->leader);
    *status = (struct home_status){.leader = leader->name,
                                   .epoch = placement->epoch,
                                   .is_led_here = leader->id == replication->self,
                                   .is_running = home->local,
                                   .is_available = leader->is_linked && can_serve_without(home, 0),
                                   .replica_count = placement->count};
    for (size_t i = 0; i < placement->count; i++) {
        const struct peer *peer = replication_peer(replication, placement->members[i]);
        struct replica_status *replica = &status->replicas[i];
        *replica = (struct replica_status){.node = peer->name,
                                           .is_online = peer->is_linked,
                                           .is_in_sync = placement->states[i] == REPLICA_IN_SYNC};
        const struct follower *follower =
            home->leader ? leader_find_follower(home->leader, peer->id) : NULL;
        if (follower && follower->state == FOLLOWER_COPYING)
            replica->is_syncing = copy_get_progress(follower->copy, &replica->copied_messages,
                                                    &replica->uncopied_messages);
    }
}

bool replication_needs_this_node(struct replication *replication,
                                 const struct destination *destination)
{
    const struct home *home = home_of(replication, destination);
    return destination_is_replicated(destination) && can_serve_without(home, 0) &&
           !can_serve_without(home, replication->self);
}

static bool could_lead(const struct home *home, size_t index)
{
    const struct peer *peer = replication_peer(home->replication, home->placement.members[index]);
    return home->placement.states[index] == REPLICA_IN_SYNC && peer->is_linked && peer->is_fit;
}

size_t replication_count_movable(struct replication *replication)
{
    size_t count = 0;
    GHashTableIter homes;
    const struct home *home;
    g_hash_table_iter_init(&homes, replication->homes_by_id);
    while (g_hash_table_iter_next(&homes, NULL, (gpointer *)&home)) {
        bool has_successor = false;
        for (size_t i = 0; i < home->placement.count; i++)
            has_successor |= home->placement.members[i] != replication->self && could_lead(home, i);
        count += has_successor && home->placement.leader == replication->self;
    }
    return count;
}

static void command_leader(const struct home *home, enum command command, uint64_t member)
{
    struct frame frame = home_frame(home, home->placement.leader, FRAME_COMMAND);
    buffer_append_u8(frame.out, command);
    buffer_append_u64(frame.out, member);
    frame_end(frame);
}

void replication_order_sync(struct replication *replication, const struct destination *destination,
                            bool start)
{
    command_leader(home_of(replication, destination), start ? COMMAND_SYNC : COMMAND_CANCEL_SYNC,
                   0);
}

static size_t load_of(GHashTable *loads, uint64_t member)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(loads, GSIZE_TO_POINTER(member)));
}

static void add_load(GHashTable *loads, uint64_t member, int change)
{
    g_hash_table_insert(loads, GSIZE_TO_POINTER(member),
                        GSIZE_TO_POINTER(load_of(loads, member) + (size_t)change));
}

/* Returns true if it has found a replica with at least two fewer. */
static bool improve(const struct home *home, GHashTable *loads, uint64_t *planned)
{
    uint64_t best = *planned;
    for (size_t i = 0; i < home->placement.count; i++) {
        uint64_t member = home->placement.members[i];
        if (could_lead(home, i) && load_of(loads, member) < load_of(loads, best))
            best = member;
    }
    if (load_of(loads, best) + 2 > load_of(loads, *planned))
        return false;
    add_load(loads, *planned, -1);
    add_load(loads, best, 1);
    *planned = best;
    return true;
}

void replication_rebalance(struct replication *replication, struct destination *const *queues,
                           size_t count, const char **leaders)
{
    g_autoptr(GHashTable) loads = g_hash_table_new(NULL, NULL);
    uint64_t *planned = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        planned[i] = home_of(replication, queues[i])->placement.leader;
        add_load(loads, planned[i], 1);
    }
    for (bool has_improved = true; has_improved;) {
        has_improved = false;
        for (size_t i = 0; i < count; i++)
            has_improved |= improve(home_of(replication, queues[i]), loads, &planned[i]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct home *home = home_of(replication, queues[i]);
        if (planned[i] != home->placement.leader)
            command_leader(home, COMMAND_MOVE, planned[i]);
        if (leaders)
            leaders[i] = replication_peer(replication, planned[i])->name;
    }
    g_free(planned);
}

bool replication_force_promote(struct replication *replication,
                               const struct destination *destination, struct error *error)
{
    struct home *home = home_of(replication, destination);
    struct resource_text resource = destination_describe(destination);
    if (!destination_is_replicated(destination))
        return error_set(error, "%s is transient, and ends with its node", resource.text);
    struct placement next = home->placement;
    for (size_t i = 0; i < next.count; i++) {
        const struct peer *peer = replication_peer(replication, next.members[i]);
        if (next.states[i] == REPLICA_IN_SYNC && peer->is_linked && peer->id != replication->self)
            return error_set(error, "%s has a replica in sync on %s, which is running",
                             resource.text, peer->name);
        next.states[i] = REPLICA_JOINING;
    }
    if (can_serve_without(home, 0) && !(home->group && group_is_damaged(home->group)))
        return error_set(error, "%s has enough replicas in sync", resource.text);

    next.count -= next.count == MOST_REPLICAS && !placement_has(&next, replication->self);
    placement_set(&next, replication->self, REPLICA_IN_SYNC);
    placement_pass_lead(&next, replication->self, replication->options.fabric->boot);
    if (!home_swap(home, &next))
        return error_set(error, "the placement of %s is changing; try again", resource.text);
    log_warning("forcing this node to lead %s; confirmed messages may be lost", resource.text);
    return true;
}

static const struct peer *find_member(const struct peers *peers, struct slice name)
{
    for (guint i = 0; i < peers->all->len; i++) {
        const struct peer *peer = peers_at(peers, i);
        if (peer->is_member && slice_equal(slice_of_string(peer->name), name))
            return peer;
    }
    return NULL;
}

/* Why the order cannot be carried out, or NULL. */
static const char *plan_order(struct home *home, const struct peer *peer, size_t count,
                              bool is_wanted, struct placement *next)
{
    if (is_wanted && !peer->is_linked)
        return "that node is not running";
    if (count == (is_wanted ? MOST_REPLICAS : 1))
        return is_wanted ? "a queue cannot have more replicas" : "the last node cannot be removed";
    next->ordered_count = (uint8_t)(is_wanted ? count + 1 : count - 1);
    next->leaving = is_wanted ? 0 : peer->id;
    if (is_wanted && !placement_has(next, peer->id))
        placement_set(next, peer->id, REPLICA_JOINING);
    bool is_undone = !is_wanted && wishes_count(home->destination, next) >= count;
    return is_undone ? "its target group size asks for that many" : NULL;
}

enum member_order replication_order_member(struct replication *replication,
                                           const struct destination *destination, struct slice node,
                                           bool is_wanted, struct error *error)
{
    struct home *home = home_of(replication, destination);
    const struct peer *peer = find_member(&replication->peers, node);
    if (!peer) {
        error_set(error, "no member of the cluster is named %.*s", SLICE_ARG(node));
        return ORDER_REFUSED;
    }
    struct placement next = home->placement;
    const struct placement wished = wishes_replicas(&replication->peers, destination, &next);
    if (placement_has(&wished, peer->id) == is_wanted)
        return ORDER_TAKEN;

    error_set(error, "the replicas of %s are changing; try again",
              destination_describe(destination).text);
    for (size_t i = 0; i < next.count; i++) {
        if (next.members[i] != peer->id && !placement_has(&wished, next.members[i]))
            return ORDER_TOO_SOON;
    }
    const char *obstacle = plan_order(home, peer, wished.count, is_wanted, &next);
    if (!obstacle)
        return home_swap(home, &next) ? ORDER_TAKEN : ORDER_TOO_SOON;
    error_set(error, "%s", obstacle);
    return ORDER_REFUSED;
}
