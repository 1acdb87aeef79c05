/* steering.c: the changes that a leader makes to its placement: who is in sync, who holds replicas,
 * and when another should lead. */
#include "broker/replica/internal.h"

#include "broker/replica/wishes.h"
#include "lib/base/log.h"

#include <inttypes.h>

static bool is_in_sync(const struct follower *follower)
{
    return placement_is_in_sync(&follower->leader->home->placement, follower->peer->id);
}

static void pass_lead(struct home *home, struct placement *next, const struct peer *successor)
{
    placement_pass_lead(next, successor->id, successor->boot);
    if (!home_swap(home, next))
        return;
    if (home->doubts_tail && home->yielded_epoch == 0)
        home->yielded_epoch = home->leader->epoch;
    log_debug("handing %s over to %s", destination_describe(home->destination).text,
              successor->name);
}

/* A damaged leader serves nobody. It makes way for a healthy replica, or once it has heard that
 * there is none, for the most complete. */
static void review_damaged(struct leader *leader)
{
    struct home *home = leader->home;
    const struct follower *best = NULL;
    bool have_all_answered = true;
    struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (!is_in_sync(follower) || !follower->peer->is_member)
            continue;
        have_all_answered &= follower->has_answered;
        if (follower->has_answered &&
            (!best || (best->is_damaged &&
                       (!follower->is_damaged || follower->live_count > best->live_count))))
            best = follower;
    }
    uint64_t own_count = group_live_count(home->group);
    if (best && (!best->is_damaged || (have_all_answered && best->live_count > own_count))) {
        struct placement next = home->placement;
        pass_lead(home, &next, best->peer);
        return;
    }
    if (!have_all_answered)
        return;
    log_error("every replica of %s that is in sync is damaged, so messages may have been lost; "
              "going on with the %" PRIu64 " that this node has",
              destination_describe(home->destination).text, own_count);
    group_set_damaged(home->group, false);
    leader_begin_levelling(leader);
    TAILQ_FOREACH (follower, &leader->followers, link)
        follower_reset(follower);
    home_review_soon(home);
}

static bool has_stalled_disk(struct leader *leader)
{
    struct replication *replication = leader->home->replication;
    if (leader->owed_since_ms == 0)
        return false;
    if (store_has_failed(replication->store) ||
        replication_now_ms(replication) >= leader->owed_since_ms + STALL_MS)
        return true;
    home_review_by(leader->home, leader->owed_since_ms + STALL_MS);
    return false;
}

/* Queues that are handed over together go to different nodes, by their ids. */
static const struct peer *choose_successor(struct leader *leader, const struct placement *wished)
{
    struct replication *replication = leader->home->replication;
    const struct peer *candidates[MOST_REPLICAS];
    size_t count = 0;
    bool is_stalled = has_stalled_disk(leader);
    const struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        const struct peer *peer = follower->peer;
        if (follower->is_ahead && is_in_sync(follower))
            return peer;
        if (!is_in_sync(follower) || !follower_is_caught_up(follower) || !peer->is_fit ||
            !placement_has(wished, peer->id) || (is_stalled && follower->synced <= leader->synced))
            continue;
        if (peer->id == leader->successor)
            return peer;
        candidates[count++] = peer;
    }
    leader->successor = 0;
    /* One that is behind, and can swap all the same, is about to catch up. */
    const struct peer *self = replication_peer(replication, replication->self);
    bool should_go =
        is_stalled || !placement_has(wished, self->id) || (!self->is_fit && !self->is_behind);
    return should_go && count > 0 ? candidates[leader->home->id % count] : NULL;
}

static bool has_heard_all(const struct leader *leader, const struct placement *placement)
{
    const struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (!follower->has_answered && placement_is_in_sync(placement, follower->peer->id))
            return false;
    }
    return true;
}

static void follow_mirrors(const struct leader *leader, struct placement *next)
{
    const struct home *home = leader->home;
    const struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (!follower->peer->is_member)
            placement_remove(next, follower->peer->id);
        else if (follower_is_caught_up(follower))
            placement_set(next, follower->peer->id, REPLICA_IN_SYNC);
    }
    struct placement fewer = *next;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        /* One that has to copy again would hold up confirms for as long as that takes. */
        bool is_refilling =
            follower->state == FOLLOWER_COPYING && (follower->is_damaged || leader->is_levelled);
        if (follower->has_stalled || is_refilling ||
            replication_misses(home->replication, follower->peer))
            placement_demote(&fewer, follower->peer->id, wishes_need_majority(home->destination));
    }
    /* Any of them may have a tail that this one has lost, so they stay until that would help. */
    if (!home->doubts_tail || has_heard_all(leader, &fewer))
        *next = fewer;
}

/* A replica that is in sync stays until all that are wished for are in sync too. */
static void follow_wishes(const struct placement *wished, bool needs_majority,
                          struct placement *next)
{
    bool are_all_in_sync = true;
    for (size_t i = 0; i < wished->count; i++) {
        if (!placement_has(next, wished->members[i]))
            placement_set(next, wished->members[i], REPLICA_JOINING);
        are_all_in_sync &= placement_is_in_sync(next, wished->members[i]);
    }
    for (size_t i = next->count; i-- > 0;) {
        uint64_t member = next->members[i];
        struct placement without = *next;
        placement_remove(&without, member);
        bool is_spare = !placement_is_in_sync(next, member) ||
                        (are_all_in_sync && placement_has_minimum(&without, needs_majority));
        if (is_spare && member != next->leader && !placement_has(wished, member))
            *next = without;
    }
}

void steering_review(struct leader *leader)
{
    struct home *home = leader->home;
    if (group_is_damaged(home->group)) {
        review_damaged(leader);
        return;
    }
    struct placement next = home->placement;
    follow_mirrors(leader, &next);
    const struct placement wished =
        wishes_replicas(&home->replication->peers, home->destination, &next);
    /* A successor would not know that the queue has expired. */
    const struct peer *successor =
        leader->roll_call.token ? NULL : choose_successor(leader, &wished);
    if (successor) {
        next = home->placement;
        pass_lead(home, &next, successor);
        return;
    }
    follow_wishes(&wished, wishes_need_majority(home->destination), &next);

    /* While a proposal may yet land, even a swap that changes nothing is worth it: it ends that. */
    bool is_in_doubt = false;
    bool is_copying = false;
    struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        is_in_doubt |= follower->is_proposed;
        is_copying |= !follower_is_caught_up(follower);
    }
    if (!is_copying)
        leader->sync_order = SYNC_AS_POLICY_SAYS;
    if ((!is_in_doubt && placement_equal(&next, &home->placement)) || !home_swap(home, &next))
        return;
    TAILQ_FOREACH (follower, &leader->followers, link)
        follower->is_proposed |=
            placement_is_in_sync(&next, follower->peer->id) && !is_in_sync(follower);
}
