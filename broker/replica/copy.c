/* copy.c: takes a mirror from what its summary says that it has to all that the leader has, while
 * the queue goes on serving. Bodies go in order, so each lane has a cursor. Whatever is settled
 * meanwhile is found by comparing ranges, so the mirror needs no records until it is whole. */
#include "broker/replica/internal.h"

#include "broker/replica/wishes.h"
#include "lib/base/order.h"

#define PIECE_BYTES (256 * KIB)
enum {
    PIECES_IN_FLIGHT = 8, /* to one node, of all queues: this is the limit on the rate */
    PIECES_PER_COMPARISON = 64,
    PAUSED_CHECK_MS = 250
};

struct mirrored_lane {
    uint64_t lane;
    struct range_set held;
    uint64_t cursor; /* it can take nothing before this */
    uint64_t delivered_end;
    uint64_t backlog_end; /* the leader's end when the copy began */
};

struct copy {
    struct follower *follower;
    struct spool_group *group;
    GTree *lanes;
    struct task step;
    struct operations piece;
    bool doubts;
    size_t in_flight;
    uint64_t pieces, messages;
};

static void free_lane(gpointer pointer)
{
    struct mirrored_lane *lane = pointer;
    range_set_free(&lane->held);
    g_free(lane);
}

static struct mirrored_lane *find_lane(const struct copy *copy, uint64_t number)
{
    return g_tree_lookup(copy->lanes, &number);
}

static struct mirrored_lane *open_lane(struct copy *copy, uint64_t number)
{
    struct mirrored_lane *lane = find_lane(copy, number);
    if (!lane) {
        lane = g_new0(struct mirrored_lane, 1);
        lane->lane = number;
        g_tree_insert(copy->lanes, &lane->lane, lane);
    }
    return lane;
}

bool copy_read_lane(struct copy *copy, struct reader *summary)
{
    struct mirrored_lane *lane = open_lane(copy, read_u64(summary));
    lane->cursor = read_u64(summary);
    lane->delivered_end = read_u64(summary);
    struct reader ranges = reader_of(read_long_string(summary));
    while (ranges.rest.len > 0 && !ranges.failed)
        range_set_add(&lane->held, read_range(&ranges));
    return !ranges.failed;
}

uint64_t copy_held_count(const struct copy *copy)
{
    uint64_t count = 0;
    for (GTreeNode *node = g_tree_node_first(copy->lanes); node; node = g_tree_node_next(node))
        count += ((const struct mirrored_lane *)g_tree_node_value(node))->held.count;
    return count;
}

static bool mirror_has_more(const struct copy *copy)
{
    for (GTreeNode *node = g_tree_node_first(copy->lanes); node; node = g_tree_node_next(node)) {
        const struct mirrored_lane *lane = g_tree_node_value(node);
        const struct spool *spool = group_find(copy->group, lane->lane);
        if (range_set_end(&lane->held) > (spool ? range_set_end(spool_live_seqs(spool)) : 0))
            return true;
    }
    return false;
}

/* How surely a lane's last message is one that the other replica has never seen; 0 if it has. If it
 * lacks the lane it may also have ended that, but a lane starts past every earlier message. */
static uint64_t novelty(uint64_t live_end, uint64_t others_cursor, bool other_has_lane)
{
    return live_end > others_cursor ? 1 + 2 * (live_end >> EPOCH_SHIFT) + other_has_lane : 0;
}

static bool mirror_is_staler(const struct copy *copy)
{
    uint64_t own_cursor = 0;
    GROUP_EACH_SPOOL (spool, copy->group)
        own_cursor = MAX(own_cursor, spool_next_seq(spool));

    uint64_t mirrors_cursor = 0;
    uint64_t mirrors = 0;
    for (GTreeNode *node = g_tree_node_first(copy->lanes); node; node = g_tree_node_next(node)) {
        const struct mirrored_lane *lane = g_tree_node_value(node);
        const struct spool *spool = group_find(copy->group, lane->lane);
        mirrors_cursor = MAX(mirrors_cursor, lane->cursor);
        mirrors = MAX(mirrors, novelty(range_set_end(&lane->held),
                                       spool ? spool_next_seq(spool) : own_cursor, spool));
    }

    uint64_t own = 0;
    GROUP_EACH_SPOOL (spool, copy->group) {
        const struct mirrored_lane *lane = find_lane(copy, spool_lane(spool));
        own = MAX(own, novelty(range_set_end(spool_live_seqs(spool)),
                               lane ? lane->cursor : mirrors_cursor, lane));
    }
    return own > mirrors;
}

/* A mirror that has lost its tail can seem to have more, by messages that were settled there. */
bool copy_is_ahead(const struct copy *copy, bool doubts_tail)
{
    return mirror_has_more(copy) && !(doubts_tail && mirror_is_staler(copy));
}

/* What the mirror lacks was never confirmed, or has been settled for good. So one that is in sync
 * and whole is never emptied to be filled again, which would leave only this copy of its messages.
 */
void copy_level_leader(const struct copy *copy, bool keeps_tail)
{
    static const struct mirrored_lane nothing = {.delivered_end = UINT64_MAX};
    GROUP_EACH_SPOOL (spool, copy->group) {
        const struct mirrored_lane *found = find_lane(copy, spool_lane(spool));
        const struct mirrored_lane *lane = found ? found : &nothing;
        for (struct range rest = {0, keeps_tail ? lane->cursor : UINT64_MAX}, run;
             range_set_next_not_in(spool_live_seqs(spool), &lane->held, &rest, &run);)
            spool_discard(spool, run);
        if (!keeps_tail) /* or else the mirror cannot speak for all that stays */
            spool_lower_delivered_end(spool, lane->delivered_end);
    }
}

static void add_settlement(struct copy *copy, const struct spool *spool, struct range seqs)
{
    operations_add_record(&copy->piece, spool_lane(spool),
                          &(struct record){.type = RECORD_SETTLE,
                                           .seqs = seqs,
                                           .body_bytes = spool_live_bytes(spool)});
}

static void end_lane(struct copy *copy, uint64_t number)
{
    operations_add_lane_end(&copy->piece, number);
    g_tree_remove(copy->lanes, &number);
}

static void settle_what_has_gone(struct copy *copy)
{
    GTreeNode *node = g_tree_node_first(copy->lanes);
    while (node) {
        struct mirrored_lane *lane = g_tree_node_value(node);
        uint64_t number = lane->lane;
        const struct spool *spool = group_find(copy->group, number);
        for (struct range rest = RANGE_ALL, run;
             spool && range_set_next_not_in(&lane->held, spool_live_seqs(spool), &rest, &run);) {
            add_settlement(copy, spool, run);
            range_set_remove(&lane->held, run);
        }
        if (!spool)
            end_lane(copy, number);
        node = g_tree_upper_bound(copy->lanes, &number);
    }
}

static uint64_t count_uncopied(const struct copy *copy, bool of_backlog_only)
{
    uint64_t count = 0;
    GROUP_EACH_SPOOL (spool, copy->group) {
        const struct mirrored_lane *lane = find_lane(copy, spool_lane(spool));
        struct range uncopied = {lane ? lane->cursor : 0, UINT64_MAX};
        if (of_backlog_only)
            uncopied.end = lane ? lane->backlog_end : 0;
        count += range_set_count(spool_live_seqs(spool), uncopied);
    }
    return count;
}

/* A queue that cannot confirm without this mirror waits for no operator. */
static bool is_needed(const struct follower *candidate)
{
    const struct leader *leader = candidate->leader;
    const struct follower *follower;
    TAILQ_FOREACH (follower, &leader->followers, link) {
        if (follower->state != FOLLOWER_STREAMING &&
            placement_is_in_sync(&leader->home->placement, follower->peer->id))
            return true;
    }
    return !placement_has_minimum(&leader->home->placement,
                                  wishes_need_majority(leader->home->destination));
}

static bool is_paused(const struct copy *copy)
{
    const struct leader *leader = copy->follower->leader;
    bool waits = leader->sync_order == SYNC_AS_POLICY_SAYS
                     ? wishes_sync_by_hand(leader->home->destination)
                     : leader->sync_order == SYNC_CANCELLED;
    return waits && !is_needed(copy->follower) && count_uncopied(copy, true) > 0;
}

bool copy_get_progress(const struct copy *copy, uint64_t *copied, uint64_t *remaining)
{
    *copied = copy->messages;
    *remaining = count_uncopied(copy, false);
    return !is_paused(copy);
}

/* False if the piece is full, or has to wait for the disk. */
static bool add_bodies(struct copy *copy, struct spool *spool)
{
    struct mirrored_lane *lane = open_lane(copy, spool_lane(spool));
    for (struct range rest = {lane->cursor, UINT64_MAX}, run;
         range_set_next(spool_live_seqs(spool), &rest, &run);) {
        for (uint64_t seq = run.first; seq < run.end; seq++) {
            struct record record = {.type = RECORD_ENQUEUE, .seqs = range_of_one(seq)};
            if (buffer_len(&copy->piece.bytes) >= PIECE_BYTES ||
                !(record.message = spool_get_for_copy(spool, seq, &copy->step)))
                return false;
            operations_add_record(&copy->piece, lane->lane, &record);
            range_set_add(&lane->held, record.seqs);
            lane->cursor = seq + 1;
            copy->messages++;
        }
    }
    return true;
}

static bool add_all_bodies(struct copy *copy)
{
    GROUP_EACH_SPOOL (spool, copy->group) {
        if (!add_bodies(copy, spool))
            return false;
    }
    return true;
}

static void send_piece(struct copy *copy, uint64_t batch, unsigned flags)
{
    flags |= BATCH_WANTS_SYNC | (copy->doubts ? BATCH_DOUBTS : 0);
    follower_send(copy->follower, batch, flags, buffer_slice(&copy->piece.bytes));
    operations_clear(&copy->piece);
    copy->doubts = false;
}

static void add_returned(void *context, const struct record *record)
{
    struct copy *copy = context;
    operations_add_record(&copy->piece, spool_key_lane(record->key), record);
}

/* Frees the copy. */
static void finish(struct copy *copy)
{
    struct follower *follower = copy->follower;
    leader_flush(follower->leader); /* whose records this mirror has just been given anyway */
    settle_what_has_gone(copy);
    GROUP_EACH_SPOOL (spool, copy->group) {
        add_settlement(copy, spool, (struct range){0}); /* for the size of what remains */
        spool_each_returned(spool, add_returned, copy);
    }
    follower->state = FOLLOWER_STREAMING;
    follower->whole_batch = follower->leader->last_batch;
    send_piece(copy, follower->whole_batch, BATCH_MAKES_WHOLE);
    g_clear_pointer(&follower->copy, copy_free);
}

static void step(struct task *task)
{
    struct copy *copy = CONTAINER_OF(task, struct copy, step);
    struct home *home = copy->follower->leader->home;
    struct peer *peer = copy->follower->peer;
    if (is_paused(copy)) {
        home_review_by(home, replication_now_ms(home->replication) + PAUSED_CHECK_MS);
        return;
    }
    if (peer->copies_in_flight >= PIECES_IN_FLIGHT && count_uncopied(copy, false) > 0) {
        task_schedule(task, &peer->copy_waiters);
        return;
    }
    if (copy->pieces++ % PIECES_PER_COMPARISON == 0)
        settle_what_has_gone(copy);
    if (add_all_bodies(copy)) {
        finish(copy);
        return;
    }
    if (buffer_len(&copy->piece.bytes) > 0) {
        send_piece(copy, 0, 0);
        copy->in_flight++;
        peer->copies_in_flight++;
    }
    loop_yield(home->replication->loop, task); /* unless it already waits for the disk */
}

/* A spool takes messages only in order, so a lane that lacks an early one is filled again. */
void copy_start(struct copy *copy)
{
    GROUP_EACH_SPOOL (spool, copy->group) {
        const struct mirrored_lane *lane = open_lane(copy, spool_lane(spool));
        struct range gap;
        if (range_set_next_not_in(spool_live_seqs(spool), &lane->held,
                                  &(struct range){0, lane->cursor}, &gap)) {
            copy->doubts = true;
            end_lane(copy, spool_lane(spool));
        }
        open_lane(copy, spool_lane(spool))->backlog_end = spool_next_seq(spool);
    }
    copy_resume(copy);
}

void copy_resume(struct copy *copy)
{
    loop_defer(copy->follower->leader->home->replication->loop, &copy->step);
}

static void give_back_room(struct copy *copy, size_t pieces)
{
    struct peer *peer = copy->follower->peer;
    copy->in_flight -= pieces;
    peer->copies_in_flight -= pieces;
    if (pieces > 0)
        loop_defer_all(copy->follower->leader->home->replication->loop, &peer->copy_waiters);
}

void copy_on_synced(struct copy *copy)
{
    give_back_room(copy, MIN(copy->in_flight, 1));
}

struct copy *copy_new(struct follower *follower)
{
    struct copy *copy = g_new(struct copy, 1);
    *copy = (struct copy){.follower = follower,
                          .group = follower->leader->home->group,
                          .lanes = g_tree_new_full(order_u64_keys, NULL, NULL, free_lane),
                          .step.run = step};
    return copy;
}

void copy_free(struct copy *copy)
{
    task_cancel(&copy->step);
    give_back_room(copy, copy->in_flight);
    operations_clear(&copy->piece);
    g_tree_destroy(copy->lanes);
    g_free(copy);
}
