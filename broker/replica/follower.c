/* follower.c: a leader's dealings with one mirror: greeting it, and hearing what it has synced. */
#include "broker/replica/internal.h"

#include "broker/replica/marks.h"
#include "lib/base/log.h"

enum {
    GREET_AGAIN_MS = 1000
};

static struct home *home_of(const struct follower *follower)
{
    return follower->leader->home;
}

static uint64_t now_ms(const struct follower *follower)
{
    return replication_now_ms(home_of(follower)->replication);
}

struct follower *follower_new(struct leader *leader, uint64_t member)
{
    struct follower *follower = g_new(struct follower, 1);
    *follower = (struct follower){.leader = leader,
                                  .peer = replication_peer(leader->home->replication, member)};
    TAILQ_INSERT_TAIL(&leader->followers, follower, link);
    return follower;
}

void follower_reset(struct follower *follower)
{
    g_clear_pointer(&follower->copy, copy_free);
    follower->state = FOLLOWER_IDLE;
    follower->token = follower->synced = follower->owed_since_ms = follower->greet_ms = 0;
    follower->has_answered = follower->is_ahead = false;
}

void follower_free(struct follower *follower)
{
    follower_reset(follower);
    TAILQ_REMOVE(&follower->leader->followers, follower, link);
    g_free(follower);
}

static void note_owed(struct follower *follower)
{
    if (follower->owed_since_ms == 0)
        follower->owed_since_ms = now_ms(follower);
    home_review_by(home_of(follower), follower->owed_since_ms + STALL_MS);
}

static void greet(struct follower *follower)
{
    struct home *home = home_of(follower);
    follower_reset(follower);
    follower->state = FOLLOWER_GREETED;
    follower->token = ++home->replication->last_token;
    struct frame frame = home_frame(home, follower->peer->id, FRAME_HELLO);
    buffer_append_u64(frame.out, follower->token);
    placement_encode(frame.out, &home->placement);
    frame_end(frame);
    note_owed(follower);
}

void follower_review(struct follower *follower)
{
    struct home *home = home_of(follower);
    if (follower->owed_since_ms && now_ms(follower) >= follower->owed_since_ms + STALL_MS) {
        log_debug("the replica of %s on %s has stalled",
                  destination_describe(home->destination).text, follower->peer->name);
        follower_reset(follower);
        follower->has_stalled = true;
        follower->greet_ms = now_ms(follower) + GREET_AGAIN_MS;
    }
    /* A swap that was already on its way may have taken it out of sync, and then it cannot lead. */
    if (follower->is_ahead && !placement_is_in_sync(&home->placement, follower->peer->id))
        follower_reset(follower);
    if (follower->owed_since_ms)
        note_owed(follower);
    if (follower->state == FOLLOWER_COPYING)
        copy_resume(follower->copy);
    if (follower->state != FOLLOWER_IDLE || !follower->peer->is_linked)
        return;
    if (now_ms(follower) < follower->greet_ms)
        home_review_by(home, follower->greet_ms);
    else
        greet(follower);
}

void follower_send(struct follower *follower, uint64_t batch, unsigned flags, struct slice body)
{
    struct home *home = home_of(follower);
    struct frame frame = home_frame(home, follower->peer->id, FRAME_BATCH);
    buffer_append_u64(frame.out, follower->token);
    buffer_append_u64(frame.out, batch);
    buffer_append_u8(frame.out, (uint8_t)(flags | (home->is_abandoned ? BATCH_ABANDONED : 0)));
    /* Marks vouch for messages, so only a mirror that has them all gets any. */
    marks_encode(frame.out,
                 follower->state == FOLLOWER_STREAMING ? &home->marks : &(struct buffer){0});
    buffer_append(frame.out, body);
    frame_end(frame);
    if (flags & BATCH_WANTS_SYNC)
        note_owed(follower);
}

bool follower_is_caught_up(const struct follower *follower)
{
    return follower->state == FOLLOWER_STREAMING && follower->synced >= follower->whole_batch;
}

static bool take_summary(struct follower *follower, struct reader *reader)
{
    struct leader *leader = follower->leader;
    struct home *home = leader->home;
    follower->is_damaged = read_u8(reader);
    bool doubts_tail = read_u8(reader);
    struct slice marks = read_long_string(reader);
    follower->copy = copy_new(follower);
    while (reader->rest.len > 0 && !reader->failed) {
        if (!copy_read_lane(follower->copy, reader))
            return false;
    }
    if (reader->failed)
        return false;
    follower->has_answered = true;
    follower->live_count = copy_held_count(follower->copy);
    follower->owed_since_ms = 0;
    bool levels = !leader->is_levelled && !follower->is_damaged &&
                  placement_is_in_sync(&home->placement, follower->peer->id);
    bool may_yield = home->yielded_epoch == 0 || home->yielded_epoch == leader->epoch;
    follower->is_ahead =
        levels && home->doubts_tail && may_yield && copy_is_ahead(follower->copy, doubts_tail);
    if (group_is_damaged(home->group) || follower->is_ahead) {
        home_review_soon(home); /* it is for steering to say who should lead */
        return true;
    }

    if (levels) {
        copy_level_leader(follower->copy, doubts_tail);
        /* It has all that a sure mirror has. To keep a longer tail now would leave a gap in it. */
        home->doubts_tail &= doubts_tail;
        marks_intersect(&home->marks, marks);
        leader_begin_levelling(leader);
    }
    follower->state = FOLLOWER_COPYING;
    copy_start(follower->copy);
    return true;
}

static bool take_synced(struct follower *follower, uint64_t batch)
{
    struct leader *leader = follower->leader;
    bool was_caught_up = follower_is_caught_up(follower);
    if (batch > leader->last_batch || (batch && follower->state != FOLLOWER_STREAMING))
        return false;
    follower->synced = MAX(follower->synced, batch);
    follower->owed_since_ms = 0;
    if (follower->state == FOLLOWER_COPYING)
        copy_on_synced(follower->copy);
    else if (follower->synced < leader->last_batch)
        note_owed(follower);
    if (!was_caught_up && follower_is_caught_up(follower)) {
        follower->has_stalled = false;
        home_review_soon(leader->home);
    }
    leader_advance(leader);
    return true;
}

bool follower_take_frame(struct follower *follower, enum frame_type type, struct reader *reader)
{
    if (type == FRAME_READY) {
        if (follower->state != FOLLOWER_IDLE)
            greet(follower);
        return true;
    }
    if (read_u64(reader) != follower->token || follower->state == FOLLOWER_IDLE)
        return !reader->failed;
    if (type == FRAME_SUMMARY)
        return !follower->copy && follower->state == FOLLOWER_GREETED &&
               take_summary(follower, reader);
    uint64_t batch = read_u64(reader);
    return reader_finished(reader) && take_synced(follower, batch);
}
