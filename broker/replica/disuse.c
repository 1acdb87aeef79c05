/* disuse.c: deleting a replicated queue that has expired or lost its last consumer, or that a
 * client wants deleted if it is empty or unused.
 *
 * Its leader cannot decide that alone: a consumer may be between two attachments, and another
 * replica may have taken over. So it asks every member for consumers, and then writes the verdict
 * to the register, which fails if the lead has moved. The gates hold requests meanwhile.
 *
 * A client's conditions are judged by a count instead of a roll call. A verdict cannot be taken
 * back and stops the queue, so it is reached only just after the register has proved to work. */
#include "broker/replica/proxy.h"

enum {
    ASK_AGAIN_MS = 1000,
    CLIENTS_TURN_MS = 1000 /* only its own deletion tells the event exchange who it was */
};

static bool reaches_every_client(const struct peers *peers)
{
    for (guint i = 0; i < peers->all->len; i++) {
        if (!peers_at(peers, i)->is_linked && !peers_at(peers, i)->is_gone)
            return false;
    }
    return true;
}

static void call_roll(struct leader *leader)
{
    struct home *home = leader->home;
    struct replication *replication = home->replication;
    leader->roll_call = (struct roll_call){.token = ++replication->last_token};
    for (guint i = 0; i < replication->peers.all->len; i++) {
        const struct peer *peer = peers_at(&replication->peers, i);
        if (!peer->is_linked)
            continue;
        leader->roll_call.unanswered++;
        struct frame frame = home_frame(home, peer->id, FRAME_ROLL_CALL);
        buffer_append_u64(frame.out, leader->roll_call.token);
        frame_end(frame);
    }
}

void disuse_review(struct leader *leader)
{
    struct home *home = leader->home;
    struct replication *replication = home->replication;
    const struct roll_call *call = &leader->roll_call;
    if (home->placement.verdict || call->unanswered > 0)
        return;
    if (leader->verdict || home->placement.version < leader->probed_version) {
        struct placement next = home->placement;
        next.verdict = leader->verdict;
        home_swap(home, &next);
    } else if (home->local && (home->is_abandoned ||
                               dispatch_is_unused(replication->dispatch, home->destination))) {
        if (replication_now_ms(replication) < call->again_ms)
            home_review_by(home, call->again_ms);
        else if (reaches_every_client(&replication->peers) && replication_holds_lease(replication))
            call_roll(leader);
    }
}

/* Mirrors hear of it with a batch, so that whichever leads next goes on with the roll call. */
void disuse_note_consumer(struct leader *leader)
{
    struct home *home = leader->home;
    bool is_abandoned = home->destination->auto_delete &&
                        dispatch_is_unused(home->replication->dispatch, home->destination);
    if (is_abandoned != home->is_abandoned)
        group_request_commit(home->group);
    home->is_abandoned = is_abandoned;
}

bool disuse_is_in_question(const struct leader *leader)
{
    return leader->roll_call.token || leader->verdict || leader->home->placement.verdict;
}

bool disuse_refuses_publishes(const struct leader *leader)
{
    return leader->verdict == VERDICT_EMPTY || leader->home->placement.verdict == VERDICT_EMPTY;
}

bool disuse_is_due(struct leader *leader)
{
    struct home *home = leader->home;
    if (!home->placement.verdict)
        return false;
    if (replication_now_ms(home->replication) >= leader->deletion_ms)
        return true;
    home_review_by(home, leader->deletion_ms);
    return false;
}

uint64_t disuse_probe(struct leader *leader)
{
    leader->probed_version = leader->home->placement.version + 1;
    home_review_soon(leader->home);
    return leader->probed_version;
}

void disuse_condemn(struct leader *leader, enum verdict verdict)
{
    leader->verdict = verdict;
    leader->deletion_ms = replication_now_ms(leader->home->replication) + CLIENTS_TURN_MS;
    home_review_soon(leader->home);
}

void disuse_call_off(struct leader *leader)
{
    if (leader->roll_call.unanswered == 0)
        return;
    uint64_t now_ms = replication_now_ms(leader->home->replication);
    leader->roll_call = (struct roll_call){.again_ms = now_ms + ASK_AGAIN_MS};
    home_review_soon(leader->home);
}

bool disuse_take_roll_call(struct replication *replication, uint64_t member, uint64_t queue,
                           struct reader *reader)
{
    const struct home *home = replication_find_home(replication, queue);
    struct frame frame = frame_begin(&replication->peers, member, FRAME_PRESENT, queue);
    buffer_append_u64(frame.out, read_u64(reader));
    buffer_append_u8(frame.out, home && home->proxy && feeds_use_queue(home->proxy));
    frame_end(frame);
    return reader_finished(reader);
}

bool disuse_take_answer(struct leader *leader, struct reader *reader)
{
    struct roll_call *call = &leader->roll_call;
    bool is_current = read_u64(reader) == call->token && call->unanswered > 0;
    bool is_in_use = read_u8(reader);
    if (is_current && is_in_use) {
        disuse_call_off(leader);
    } else if (is_current && --call->unanswered == 0) {
        leader->verdict = VERDICT_UNUSED;
        home_review_soon(leader->home);
    }
    return reader_finished(reader);
}
