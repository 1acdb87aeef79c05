/* leader.c: one leadership: batching records for the mirrors, and committing them. */
#include "broker/replica/internal.h"

#include "broker/queue/lane.h"
#include "broker/replica/wishes.h"
#include "lib/base/log.h"

#include <inttypes.h>

#define FULL_BATCH_BYTES (256 * KIB)
enum {
    UNHURRIED_MS = 2
};

static struct leader *leader_of(struct group_observer *observer)
{
    return CONTAINER_OF(observer, struct home, observer)->leader;
}

struct follower *leader_find_follower(const struct leader *leader, uint64_t member)
{
    struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (follower->peer->id == member)
            break;
    }
    return follower;
}

static bool has_listener(const struct leader *leader)
{
    const struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (follower->state == FOLLOWER_STREAMING)
            return true;
    }
    return false;
}

void leader_flush(struct leader *leader)
{
    struct home *home = leader->home;
    if (!leader->wants_commit && buffer_len(&leader->batch.bytes) == 0)
        return;
    uint64_t batch = 0;
    if (leader->wants_commit) {
        batch = leader->last_batch = group_close_batch(home->group);
        leader->last_batch_ms = replication_now_ms(home->replication);
        mirror_owe_sync(home, home->replication->self, leader->epoch, batch);
        if (leader->owed_since_ms == 0)
            leader->owed_since_ms = leader->last_batch_ms;
        home_review_by(home, leader->owed_since_ms + STALL_MS);
    }
    struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (follower->state == FOLLOWER_STREAMING)
            follower_send(follower, batch, batch ? BATCH_WANTS_SYNC : 0,
                          buffer_slice(&leader->batch.bytes));
    }
    leader->wants_commit = false;
    operations_clear(&leader->batch);
}

static void on_flush(struct task *task)
{
    leader_flush(CONTAINER_OF(task, struct leader, flush));
}

static void flush_this_turn(struct leader *leader)
{
    struct replication *replication = leader->home->replication;
    if (leader->flush.list == &replication->unhurried_flushes)
        task_cancel(&leader->flush);
    loop_defer_output(replication->loop, &leader->flush);
}

/* Nobody waits for records that want no commit, so while commits are frequent they ride with the
 * next, and wake no mirror by themselves. */
static void flush_soon(struct leader *leader)
{
    struct replication *replication = leader->home->replication;
    if (leader->flush.list)
        return;
    uint64_t due_ms = leader->last_batch_ms + UNHURRIED_MS;
    if (replication_now_ms(replication) >= due_ms) {
        flush_this_turn(leader);
        return;
    }
    task_schedule(&leader->flush, &replication->unhurried_flushes);
    timer_set_by(replication->timetable, &replication->flush_unhurried, due_ms);
}

static void on_record(struct group_observer *observer, uint64_t lane, const struct record *record)
{
    struct leader *leader = leader_of(observer);
    /* Halfway through its numbers, which takes months, it makes way for a new epoch. */
    if (G_UNLIKELY(record->seqs.first >> (EPOCH_SHIFT - 1) == leader->epoch * 2 + 1)) {
        leader->is_spoilt = true;
        home_review_soon(leader->home);
    }
    if (!has_listener(leader))
        return;
    /* A mirror gets a message and its id together, or a failover could repeat the message. */
    if (buffer_len(&leader->batch.bytes) >= FULL_BATCH_BYTES && lane >> 1 != LANE_MESSAGE_IDS)
        leader_flush(leader);
    operations_add_record(&leader->batch, lane, record);
    flush_soon(leader);
}

static void on_lane_ended(struct group_observer *observer, uint64_t lane)
{
    struct leader *leader = leader_of(observer);
    operations_add_lane_end(&leader->batch, lane);
    flush_soon(leader);
}

static void on_commit_wanted(struct group_observer *observer)
{
    struct leader *leader = leader_of(observer);
    leader->wants_commit = true;
    flush_this_turn(leader);
}

static void on_damage(struct group_observer *observer)
{
    struct leader *leader = leader_of(observer);
    if (!leader) {
        mirror_start_again(CONTAINER_OF(observer, struct home, observer));
        return;
    }
    /* At once: a copy that went on would settle on its mirror what has been lost here, and later
     * marks would vouch for messages that are no longer sent. */
    leader_flush(leader);
    struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link)
        follower_reset(follower);
    leader->is_spoilt = true;
    home_review_soon(leader->home);
}

const struct group_observer leader_observer = {on_record, on_lane_ended, on_commit_wanted,
                                               on_damage};

/* A mirror counts from when it has everything, so that it still has when it is proposed. */
static bool must_wait_for(const struct follower *follower)
{
    return follower->is_proposed || follower->state == FOLLOWER_STREAMING ||
           placement_is_in_sync(&follower->leader->home->placement, follower->peer->id);
}

void leader_advance(struct leader *leader)
{
    struct home *home = leader->home;
    if (!placement_has_minimum(&home->placement, wishes_need_majority(home->destination)))
        return;
    uint64_t batch = leader->synced;
    const struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (must_wait_for(follower))
            batch = MIN(batch, follower->synced);
    }
    group_commit(home->group, batch);
    if (!leader->is_levelled && leader->levelling_batch && batch >= leader->levelling_batch) {
        leader->is_levelled = true;
        home->doubts_tail = false;
        home_review_soon(home);
    }
}

void leader_on_own_sync(struct leader *leader, uint64_t batch)
{
    leader->synced = batch;
    leader->owed_since_ms =
        batch < leader->last_batch ? replication_now_ms(leader->home->replication) : 0;
    leader_advance(leader);
}

void leader_begin_levelling(struct leader *leader)
{
    leader->levelling_batch = group_request_commit(leader->home->group);
}

void leader_follow_placement(struct leader *leader)
{
    const struct placement *placement = &leader->home->placement;
    struct follower *next;
    for (struct follower *follower = TAILQ_FIRST(&leader->followers); follower; follower = next) {
        next = TAILQ_NEXT(follower, link);
        follower->is_proposed = false; /* the register has moved, so no earlier swap can land */
        if (!placement_has(placement, follower->peer->id))
            follower_free(follower);
    }
    for (size_t i = 0; i < placement->count; i++) {
        if (placement->members[i] != placement->leader &&
            !leader_find_follower(leader, placement->members[i]))
            follower_new(leader, placement->members[i]);
    }
}

void leader_start(struct home *home)
{
    struct leader *leader = home->leader = g_new(struct leader, 1);
    *leader = (struct leader){.home = home, .epoch = home->placement.epoch, .flush.run = on_flush};
    TAILQ_INIT(&leader->followers);
    home->led_epoch = leader->epoch;
    home->source.token = 0;
    group_follow(home->group);
    group_lead(home->group);
    leader_follow_placement(leader);
    if (!group_is_damaged(home->group))
        leader_begin_levelling(leader);
}

void leader_review(struct leader *leader)
{
    struct home *home = leader->home;
    struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link)
        follower_review(follower);
    leader_advance(leader);
    if (leader->is_levelled && !home->local) {
        log_debug("leading %s in epoch %" PRIu64, destination_describe(home->destination).text,
                  leader->epoch);
        /* Only now: one that makes way must be able to take the tail that it lacks. */
        group_number_from(home->group, leader->epoch << EPOCH_SHIFT);
        home->local =
            dispatch_start_here(home->replication->dispatch, home->destination, home->group);
    }
    steering_review(leader);
}

void leader_step_down(struct home *home, bool is_deleted)
{
    struct leader *leader = home->leader;
    leader_flush(leader);
    while (!TAILQ_EMPTY(&leader->followers))
        follower_free(TAILQ_FIRST(&leader->followers));
    if (home->local && is_deleted)
        group_dissolve(home->group);
    if (home->local)
        dispatch_stop_here(home->replication->dispatch, home->destination, is_deleted);
    home->local = NULL;
    /* Before they can pass on the refusals that stopping has caused. */
    gates_close(home, is_deleted);
    group_follow(home->group);

    task_cancel(&leader->flush);
    operations_clear(&leader->batch);
    g_clear_pointer(&home->leader, g_free);
}
