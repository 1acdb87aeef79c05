/* election.c: when a replica that does not lead asks to. The fabric's register decides who wins, so
 * the delays here only spare it a crowd; no message depends on them. */
#include "broker/replica/internal.h"

#include "broker/replica/wishes.h"

enum {
    DELAY_PER_RANK_MS = 250,
    CATCH_UP_MS = 1000 /* after an outage of all, the first to recover must not take every queue */
};

/* How many linked mirrors have a better claim: the fit before the unfit, and then the older. */
static size_t rank_of_self(const struct home *home)
{
    struct replication *replication = home->replication;
    const struct placement *placement = &home->placement;
    bool is_fit = replication_peer(replication, replication->self)->is_fit;
    bool is_older = true;
    size_t rank = 0;
    for (size_t i = 0; i < placement->count; i++) {
        const struct peer *peer = replication_peer(replication, placement->members[i]);
        if (peer->id == replication->self)
            is_older = false;
        else if (placement->states[i] == REPLICA_IN_SYNC && peer->is_linked)
            rank += peer->is_fit != is_fit ? peer->is_fit : is_older;
    }
    return rank;
}

/* A node that is cut off from the other replicas would only take the queue from those who can serve
 * it. */
static bool reaches_enough(const struct home *home)
{
    const struct placement *placement = &home->placement;
    struct placement remembered = *placement;
    size_t linked = 0;
    for (size_t i = 0; i < placement->count; i++) {
        const struct peer *peer = replication_peer(home->replication, placement->members[i]);
        linked += peer->is_linked;
        if (!peer->is_member)
            placement_remove(&remembered, peer->id);
    }
    return linked >= placement_minimum(&remembered, false);
}

static bool should_take_over(struct home *home)
{
    struct replication *replication = home->replication;
    const struct peer *leader = replication_peer(replication, home->placement.leader);
    if (leader->id == replication->self)
        return true; /* in an earlier boot or epoch */
    if (!replication_misses(replication, leader) && !leader->is_behind) {
        home->leader_missed_ms = 0;
        return false;
    }
    bool is_fit = replication_peer(replication, replication->self)->is_fit;
    if (store_has_failed(replication->store) || !reaches_enough(home) ||
        (!is_fit && !leader->is_gone)) {
        home->leader_missed_ms = 0;
        return false;
    }

    uint64_t now_ms = replication_now_ms(replication);
    if (home->leader_missed_ms == 0)
        home->leader_missed_ms = now_ms;
    size_t rank = rank_of_self(home) + (group_is_damaged(home->group) ? home->placement.count : 0);
    uint64_t due_ms =
        home->leader_missed_ms + rank * DELAY_PER_RANK_MS + (leader->is_linked ? CATCH_UP_MS : 0);
    if (now_ms < due_ms)
        home_review_by(home, due_ms);
    return now_ms >= due_ms;
}

void election_consider(struct home *home)
{
    struct replication *replication = home->replication;
    if (!placement_is_in_sync(&home->placement, replication->self) || !should_take_over(home))
        return;
    struct placement next = home->placement;
    placement_pass_lead(&next, replication->self, replication->options.fabric->boot);
    /* In the same swap, to save a second. One that may lack messages must not shed those it needs.
     */
    bool is_whole = !home->doubts_tail && !group_is_damaged(home->group);
    for (size_t i = 0; i < next.count && is_whole; i++) {
        if (replication_misses(replication, replication_peer(replication, next.members[i])))
            placement_demote(&next, next.members[i], wishes_need_majority(home->destination));
    }
    home_swap(home, &next);
}
