/* inspection.c: what must hold of leaders and replicas, judged by looking inside the nodes. */
#include "world.h"

#include "broker/queue/lane.h"
#include "broker/replica/wishes.h"

#include <inttypes.h>

static const struct leader *leader_on(const struct host *host, enum target target)
{
    const struct home *home = host_home(host, target);
    return home ? home->leader : NULL;
}

static void fence(struct host *host, enum target target)
{
    struct target_state *state = &host->world->targets[target];
    struct leadership *leadership = &state->leaderships[host->index];
    const struct leader *leader = leader_on(host, target);
    if (!leader || leader->epoch >= state->committing_epoch || leadership->epoch == leader->epoch)
        return;
    *leadership = (struct leadership){leader->epoch, leader->last_batch};
}

/* C3: at most one leader confirms. Once a later one has committed, an earlier one may still hear of
 * batches that it had sent before, but never commits another. */
static void inspect_leader(struct host *host, enum target target, const struct leader *leader)
{
    struct world *world = host->world;
    struct target_state *state = &world->targets[target];
    if (leader->is_levelled && leader->epoch > state->committing_epoch) {
        state->committing_epoch = leader->epoch;
        EACH_HOST (other, world)
            fence(other, target);
    }
    fence(host, target);
    const struct leadership *fenced = &state->leaderships[host->index];
    REQUIRE(fenced->epoch != leader->epoch || state->may_lose || !leader->is_levelled ||
                group_committed(leader->home->group) <= fenced->last_batch,
            "%s has two leaders that commit, in epochs %" PRIu64 " and %" PRIu64,
            target_names[target], leader->epoch, state->committing_epoch);
}

void inspection_on_turn(struct host *host)
{
    EACH_TARGET (target, host->world) {
        const struct leader *leader = leader_on(host, target);
        if (leader)
            inspect_leader(host, target, leader);
    }
}

/* A mirror that is given a piece of a copy, other than the last, forgets which publishes it has. */
void inspection_on_batch(struct host *host, struct reader batch)
{
    struct world *world = host->world;
    uint64_t id = read_u64(&batch);
    read_u64(&batch); /* the token */
    uint64_t number = read_u64(&batch);
    uint8_t flags = read_u8(&batch);
    if (number > 0 || !(flags & BATCH_WANTS_SYNC) || flags & BATCH_MAKES_WHOLE ||
        world->climate == CLIMATE_OUTAGES)
        return;
    EACH_TARGET (target, world) {
        const struct home *home = host_home(host, target);
        struct target_state *state = &world->targets[target];
        state->may_repeat |= home && home->id == id &&
                             placement_is_in_sync(&state->stored.placement, host->fabric.self);
    }
}

static const char *why_unrecovered(struct world *world, enum target target)
{
    const struct placement *placement = &world->targets[target].stored.placement;
    const struct host *leading = world_find_host(world, placement->leader);
    const struct home *home = leading ? host_home(leading, target) : NULL;
    if (!home || !home->leader || !home->local)
        return "has no leader";
    const struct placement wished =
        wishes_replicas(&leading->replication->peers, home->destination, placement);
    if (wished.count != placement->count)
        return "has the wrong number of replicas";
    const struct follower *follower;
    TAILQ_FOREACH (follower, &home->leader->followers, link) {
        if (!placement_is_in_sync(placement, follower->peer->id) ||
            !follower_is_caught_up(follower))
            return "has a replica that is not in sync";
    }
    EACH_HOST (host, world) {
        home = host_home(host, target);
        if (!home || !placement_equal(&home->placement, placement))
            return "has a placement that some node does not know";
        if (!home->group != !placement_has(placement, host->fabric.self))
            return "has a replica where it should not";
        if (home->group && group_is_damaged(home->group))
            return "has a damaged replica";
    }
    return NULL;
}

static const char *why_undrained(struct world *world, enum target target)
{
    EACH_HOST (host, world) {
        const struct spool_group *group = host_home(host, target)->group;
        if (!group)
            continue;
        GROUP_EACH_SPOOL (spool, group) {
            if (spool_live_count(spool) > 0 && lane_number_of(spool) != LANE_MESSAGE_IDS)
                return "still has messages on some replica";
        }
    }
    return NULL;
}

static const char *first_complaint(struct world *world,
                                   const char *(*why)(struct world *, enum target))
{
    static char text[100];
    EACH_TARGET (target, world) {
        const char *reason = why(world, target);
        if (reason) {
            *g_stpcpy(text, target_names[target]) = ' ';
            g_stpcpy(text + strlen(target_names[target]) + 1, reason);
            return text;
        }
    }
    return NULL;
}

const char *inspection_why_unlinked(struct world *world)
{
    EACH_HOST (host, world) {
        const struct fake_disk *disk = host->rig->disk;
        if (!host->replication || disk->write_error || disk->sync_error)
            return "a node is down";
        EACH_HOST (other, world) {
            if (other != host && (host->wires[other->index].end != END_OPEN ||
                                  host->wires[other->index].boot != other->fabric.boot))
                return "a link is down";
        }
    }
    return NULL;
}

const char *inspection_why_unserved(struct world *world)
{
    EACH_HOST (host, world) {
        if (host != world->absentee && !publishers_are_answered(host))
            return "a publish has not been answered";
    }
    return NULL;
}

const char *inspection_why_unrecovered(struct world *world)
{
    const char *complaint = inspection_why_unlinked(world);
    if (!complaint)
        complaint = first_complaint(world, why_unrecovered);
    return complaint ? complaint : inspection_why_unserved(world);
}

static bool has_files(struct world *world, enum target target)
{
    g_autofree char *prefix = g_strdup_printf("spool/%016" PRIx64, world->targets[target].id);
    EACH_HOST (host, world) {
        if (fake_disk_used_bytes(host->rig->disk, prefix) > 0)
            return true;
    }
    return false;
}

const char *inspection_why_undrained(struct world *world)
{
    const char *complaint = inspection_why_unrecovered(world);
    if (!complaint)
        complaint = first_complaint(world, why_undrained);
    for (enum target target = 0; target < TARGETS && !complaint; target++) {
        if (world->targets[target].is_deleted && has_files(world, target))
            return "a deleted queue still has files";
    }
    return complaint;
}
