/* mirror.c: a replica that follows a leader, and the syncs that this node owes. */
#include "broker/replica/internal.h"

#include "broker/replica/marks.h"

struct owed_sync {
    uint64_t ticket;
    uint64_t member, queue, token, batch;
};

void mirror_summarize_lane(struct buffer *out, const struct spool *spool)
{
    buffer_append_u64(out, spool_lane(spool));
    buffer_append_u64(out, spool_next_seq(spool));
    buffer_append_u64(out, spool_delivered_end(spool));
    size_t start = buffer_begin_long_string(out);
    range_set_encode(out, spool_live_seqs(spool));
    buffer_end_long_string(out, start);
}

void mirror_start_again(struct home *home)
{
    home->source.token = 0;
    if (home->placement.leader != home->replication->self)
        frame_end(home_frame(home, home->placement.leader, FRAME_READY));
}

/* The placement comes along, since the mirror may not have heard of it yet. Once it has, it refuses
 * every earlier leader, which therefore can commit nothing more. */
bool mirror_take_hello(struct home *home, uint64_t member, struct reader *reader)
{
    uint64_t token = read_u64(reader);
    struct placement placement;
    if (!placement_decode(reader->rest, &placement) || placement.leader != member ||
        !destination_is_replicated(home->destination))
        return false;
    home_learn(home, &placement);
    home_review(home);
    if (placement.epoch != home->placement.epoch || !home->group || home->leader)
        return true;

    group_follow(home->group);
    home->source.member = member;
    home->source.token = token;
    home->source.has_begun = false;
    struct frame frame = home_frame(home, member, FRAME_SUMMARY);
    buffer_append_u64(frame.out, token);
    buffer_append_u8(frame.out, group_is_damaged(home->group));
    buffer_append_u8(frame.out, home->doubts_tail);
    marks_encode(frame.out, &home->marks);
    GROUP_EACH_SPOOL (spool, home->group)
        mirror_summarize_lane(frame.out, spool);
    frame_end(frame);
    return true;
}

bool mirror_take_batch(struct home *home, uint64_t member, struct reader *reader)
{
    uint64_t token = read_u64(reader);
    uint64_t batch = read_u64(reader);
    unsigned flags = read_u8(reader);
    struct slice marks = read_long_string(reader);
    if (reader->failed || token == 0)
        return false;
    if (token != home->source.token || member != home->source.member)
        return true;

    if (!home->source.has_begun)
        group_forget_deliveries(home->group);
    home->source.has_begun = true;
    if (flags & BATCH_DOUBTS)
        group_set_damaged(home->group, true);
    uint64_t seq_end = (home->placement.epoch + 1) << EPOCH_SHIFT;
    if (!operations_apply(reader->rest, home->group, seq_end, &home->replication->on_room))
        return false;
    marks_replace(&home->marks, marks);
    home->is_abandoned = flags & BATCH_ABANDONED && home->destination->auto_delete;
    if (flags & BATCH_MAKES_WHOLE) {
        group_set_damaged(home->group, false);
        home->doubts_tail = false;
    }
    if (flags & BATCH_WANTS_SYNC)
        mirror_owe_sync(home, member, token, batch);
    return true;
}

void mirror_owe_sync(struct home *home, uint64_t member, uint64_t token, uint64_t batch)
{
    struct replication *replication = home->replication;
    *BUFFER_PUSH(&replication->owed_syncs, struct owed_sync) =
        (struct owed_sync){store_request_sync(replication->store), member, home->id, token, batch};
    loop_defer(replication->loop, &replication->on_sync);
}

static void pay(struct replication *replication, const struct owed_sync *owed)
{
    if (owed->member == replication->self) {
        const struct home *home = replication_find_home(replication, owed->queue);
        if (home && home->leader && home->leader->epoch == owed->token)
            leader_on_own_sync(home->leader, owed->batch);
        return;
    }
    struct frame frame = frame_begin(&replication->peers, owed->member, FRAME_SYNCED, owed->queue);
    buffer_append_u64(frame.out, owed->token);
    buffer_append_u64(frame.out, owed->batch);
    frame_end(frame);
}

/* Holding them back while the disk is behind is what slows the publishers. */
void mirror_pay_syncs(struct replication *replication)
{
    struct buffer *owed_syncs = &replication->owed_syncs;
    while (buffer_len(owed_syncs) > 0 && !replication->on_room.list) {
        struct owed_sync owed = *BUFFER_ITEM(owed_syncs, struct owed_sync, 0);
        enum store_sync_state state = store_sync_state(replication->store, owed.ticket);
        if (state == STORE_SYNC_PENDING) {
            store_await_sync(replication->store, &replication->on_sync);
            return;
        }
        BUFFER_SHIFT(owed_syncs, struct owed_sync);
        if (state == STORE_SYNC_DONE)
            pay(replication, &owed);
    }
}
