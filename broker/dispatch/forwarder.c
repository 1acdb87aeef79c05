#include "broker/dispatch/forwarder.h"

#define WINDOW_BYTES (4 * MIB)
enum {
    WINDOW_MESSAGES = 4096,
    RETRY_MS = 25
};

struct transfer {
    struct spool *spool;
    struct spool_receipt receipt;
    struct message *message;
    size_t unfinished_legs;
};

/* One message on its way to one queue. */
struct leg {
    struct transfer *transfer;
    struct queue_handle *queue;
};

struct forwarder {
    struct confirmer confirmer; /* a tag is the address of a leg */
    struct dispatch *dispatch;
    struct task *on_progress; /* NULL once released */
    struct task on_room;
    GHashTable *waiting; /* from each queue that has refused to a GQueue of its legs */
    struct timer retry;
    size_t transfers, bytes;
    bool sends_due;
};

static void free_if_done(struct forwarder *forwarder)
{
    if (!forwarder->on_progress && forwarder->transfers == 0)
        g_free(forwarder);
}

static void finish_transfer(struct forwarder *forwarder, struct transfer *transfer)
{
    if (--transfer->unfinished_legs > 0)
        return;
    if (forwarder->on_progress) {
        spool_settle(transfer->spool, transfer->receipt);
        loop_defer(forwarder->dispatch->host.loop, forwarder->on_progress);
    }
    forwarder->transfers--;
    forwarder->bytes -= message_footprint(transfer->message);
    message_unref(transfer->message);
    g_free(transfer);
}

static void finish_leg(struct forwarder *forwarder, struct leg *leg)
{
    finish_transfer(forwarder, leg->transfer);
    queue_handle_unref(leg->queue);
    g_free(leg);
}

static void retry_later(struct forwarder *forwarder)
{
    struct timetable *timetable = forwarder->dispatch->host.timetable;
    timer_set_by(timetable, &forwarder->retry, timetable_now_ms(timetable) + RETRY_MS);
}

static void make_wait(struct forwarder *forwarder, struct leg *leg)
{
    GQueue *legs = g_hash_table_lookup(forwarder->waiting, leg->queue);
    if (!legs) {
        legs = g_queue_new();
        g_hash_table_insert(forwarder->waiting, leg->queue, legs);
    }
    g_queue_push_tail(legs, leg);
    retry_later(forwarder);
}

static void resolve(struct confirmer *confirmer, uint64_t tag, bool accepted)
{
    struct forwarder *forwarder = CONTAINER_OF(confirmer, struct forwarder, confirmer);
    struct leg *leg = GSIZE_TO_POINTER(tag);
    forwarder->dispatch->unanswered_offers--;
    if (!accepted && forwarder->on_progress) {
        make_wait(forwarder, leg);
        loop_defer(forwarder->dispatch->host.loop, forwarder->on_progress);
        return;
    }
    finish_leg(forwarder, leg);
    free_if_done(forwarder);
}

/* False if the queue refuses. */
static bool offer(struct forwarder *forwarder, struct leg *leg)
{
    const struct publication publication = {.message = leg->transfer->message,
                                            .confirmer = &forwarder->confirmer,
                                            .tag = GPOINTER_TO_SIZE(leg),
                                            .on_room = &forwarder->on_room,
                                            .is_forwarded = true,
                                            .is_due = forwarder->sends_due};
    enum publish_outcome outcome = leg->queue->operations->publish(leg->queue, &publication);
    forwarder->dispatch->unanswered_offers += outcome == PUBLISH_PENDING;
    if (outcome == PUBLISH_ACCEPTED)
        finish_leg(forwarder, leg);
    return outcome != PUBLISH_REFUSED;
}

static gboolean retry_queue(gpointer queue G_GNUC_UNUSED, gpointer legs, gpointer context)
{
    struct forwarder *forwarder = context;
    struct leg *leg;
    while ((leg = g_queue_peek_head(legs))) {
        /* It arrives now: its TTL in the target has not started yet. */
        message_unshare(&leg->transfer->message);
        dispatch_stamp(forwarder->dispatch, leg->transfer->message);
        if (!offer(forwarder, leg))
            return FALSE;
        g_queue_pop_head(legs);
    }
    return TRUE;
}

static void on_retry(struct task *task)
{
    struct forwarder *forwarder = CONTAINER_OF(task, struct forwarder, retry.task);
    /* A failed store refuses a message but keeps it, so every retry would add a copy. */
    if (store_has_failed(forwarder->dispatch->host.store) ||
        forwarder->dispatch->has_stopped_forwarding)
        return;
    g_hash_table_foreach_remove(forwarder->waiting, retry_queue, forwarder);
    if (forwarder_is_stuck(forwarder))
        retry_later(forwarder);
    loop_defer(forwarder->dispatch->host.loop, forwarder->on_progress);
}

static void on_room(struct task *task)
{
    struct forwarder *forwarder = CONTAINER_OF(task, struct forwarder, on_room);
    loop_defer(forwarder->dispatch->host.loop, forwarder->on_progress);
}

struct forwarder *forwarder_new(struct dispatch *dispatch, struct task *on_progress, bool sends_due)
{
    struct forwarder *forwarder = g_new(struct forwarder, 1);
    *forwarder = (struct forwarder){
        .confirmer.resolve = resolve,
        .dispatch = dispatch,
        .on_progress = on_progress,
        .sends_due = sends_due,
        .on_room.run = on_room,
        .waiting = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free),
        .retry.task.run = on_retry};
    return forwarder;
}

static void abandon_legs(gpointer queue G_GNUC_UNUSED, gpointer legs, gpointer forwarder)
{
    while (!g_queue_is_empty(legs))
        finish_leg(forwarder, g_queue_pop_head(legs));
}

void forwarder_release(struct forwarder *forwarder)
{
    forwarder->on_progress = NULL;
    task_cancel(&forwarder->on_room);
    timer_cancel(&forwarder->retry);
    g_hash_table_foreach(forwarder->waiting, abandon_legs, forwarder);
    g_hash_table_destroy(forwarder->waiting);
    free_if_done(forwarder);
}

bool forwarder_has_room(struct forwarder *forwarder)
{
    struct dispatch_homes *homes = forwarder->dispatch->homes;
    if (homes && !homes->may_route(homes)) {
        retry_later(forwarder);
        return false;
    }
    return forwarder->transfers < WINDOW_MESSAGES && forwarder->bytes < WINDOW_BYTES &&
           !forwarder->on_room.list && !forwarder->dispatch->has_stopped_forwarding;
}

bool forwarder_is_stuck(const struct forwarder *forwarder)
{
    return g_hash_table_size(forwarder->waiting) > 0;
}

void forwarder_send(struct forwarder *forwarder, struct spool *spool, struct spool_receipt receipt,
                    struct message *message, struct queue_list queues)
{
    struct transfer *transfer = g_new(struct transfer, 1);
    *transfer = (struct transfer){spool, receipt, message, queues.count + 1};
    forwarder->transfers++;
    forwarder->bytes += message_footprint(message);
    message->may_repeat |= spool_was_taken_earlier(spool, receipt.seq);
    dispatch_stamp(forwarder->dispatch, message);

    for (size_t i = 0; i < queues.count; i++) {
        struct leg *leg = g_new(struct leg, 1);
        *leg = (struct leg){transfer, queue_handle_ref(queues.handles[i])};
        if (g_hash_table_contains(forwarder->waiting, queues.handles[i]) || !offer(forwarder, leg))
            make_wait(forwarder, leg);
    }
    finish_transfer(forwarder, transfer);
}

const struct message *forwarder_peek(struct forwarder *forwarder, struct lane *lane,
                                     struct spool **spool)
{
    return lane_ready_count(lane) > 0 && forwarder_has_room(forwarder) ? lane_peek(lane, spool)
                                                                       : NULL;
}

void forwarder_send_head(struct forwarder *forwarder, struct spool *spool,
                         const struct message *head, struct queue_list queues)
{
    struct message *copy = message_copy(head);
    forwarder_send(forwarder, spool, spool_take(spool, head), copy, queues);
}
