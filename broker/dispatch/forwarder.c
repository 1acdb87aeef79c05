#include "broker/dispatch/forwarder.h"

#define WINDOW_BYTES (4 * MIB)
#define RETRIED_BYTES_PER_MS (64 * KIB)
enum {
    WINDOW_MESSAGES = 4096,
    RETRY_MS = 25
};

/* It holds no message: the spool can page out what waits, however many forwarders are stuck. */
struct transfer {
    struct spool *spool;
    struct spool_receipt receipt;
    size_t bytes, unfinished_legs;
    size_t *under_way;
};

/* One message on its way to one queue. */
struct leg {
    struct transfer *transfer;
    struct queue_handle *queue;
};

/* For a queue that has refused. */
struct wait {
    GQueue legs;
    uint64_t due_ms;
};

struct forwarder {
    struct confirmer confirmer; /* a tag is the address of a leg */
    struct dispatch *dispatch;
    struct task *on_progress; /* NULL once released */
    struct task on_room;
    GHashTable *waits; /* by queue */
    struct timer retry;
    size_t transfers, bytes;
    bool sends_due;
};

static void free_if_done(struct forwarder *forwarder)
{
    if (!forwarder->on_progress && forwarder->transfers == 0)
        g_free(forwarder);
}

static void note_progress(const struct forwarder *forwarder)
{
    loop_defer(forwarder->dispatch->host.loop, forwarder->on_progress);
}

static void finish_transfer(struct forwarder *forwarder, struct transfer *transfer)
{
    if (--transfer->unfinished_legs > 0)
        return;
    if (forwarder->on_progress) {
        spool_settle(transfer->spool, transfer->receipt);
        if (transfer->under_way)
            --*transfer->under_way;
        note_progress(forwarder);
    }
    forwarder->transfers--;
    forwarder->bytes -= transfer->bytes;
    g_free(transfer);
}

static void finish_leg(struct forwarder *forwarder, struct leg *leg)
{
    finish_transfer(forwarder, leg->transfer);
    queue_handle_unref(leg->queue);
    g_free(leg);
}

static uint64_t now_ms(const struct forwarder *forwarder)
{
    return timetable_now_ms(forwarder->dispatch->host.timetable);
}

static void wake_by(struct forwarder *forwarder, uint64_t due_ms)
{
    timer_set_by(forwarder->dispatch->host.timetable, &forwarder->retry, due_ms);
}

/* An offer copies its message and may read it from disk, so the node's large ones take turns. */
static void put_off(struct forwarder *forwarder, struct wait *wait)
{
    const struct leg *first = g_queue_peek_head(&wait->legs);
    uint64_t cost_ms = first->transfer->bytes / RETRIED_BYTES_PER_MS;
    uint64_t *last_ms = &forwarder->dispatch->last_large_retry_ms;
    wait->due_ms = now_ms(forwarder) + RETRY_MS;
    if (cost_ms > 0)
        wait->due_ms = *last_ms = MAX(wait->due_ms, *last_ms) + cost_ms;
    wake_by(forwarder, wait->due_ms);
}

static void make_wait(struct forwarder *forwarder, struct leg *leg)
{
    struct wait *wait = g_hash_table_lookup(forwarder->waits, leg->queue);
    if (!wait) {
        wait = g_new0(struct wait, 1);
        g_hash_table_insert(forwarder->waits, leg->queue, wait);
    }
    g_queue_push_tail(&wait->legs, leg);
    if (wait->legs.length == 1)
        put_off(forwarder, wait);
}

static void resolve(struct confirmer *confirmer, uint64_t tag, bool accepted)
{
    struct forwarder *forwarder = CONTAINER_OF(confirmer, struct forwarder, confirmer);
    struct leg *leg = GSIZE_TO_POINTER(tag);
    forwarder->dispatch->unanswered_offers--;
    if (!accepted && forwarder->on_progress) {
        make_wait(forwarder, leg);
        note_progress(forwarder);
        return;
    }
    finish_leg(forwarder, leg);
    free_if_done(forwarder);
}

/* False if the queue refuses. */
static bool offer(struct forwarder *forwarder, struct leg *leg, struct message *message)
{
    const struct publication publication = {.message = message,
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

/* A negative delay tells the consumer how long it was, and the exchange not to wait again. */
struct message *forwarder_copy(const struct forwarder *forwarder, const struct message *held)
{
    return forwarder->sends_due
               ? message_with_header(held, "x-delay", -(int64_t)message_delay_ms(held))
               : message_copy(held);
}

/* It arrives now: its TTL in the target has not started yet. */
static void stamp(const struct forwarder *forwarder, const struct transfer *transfer,
                  struct message *copy)
{
    copy->may_repeat |= spool_was_taken_earlier(transfer->spool, transfer->receipt.seq);
    dispatch_stamp(forwarder->dispatch, copy);
}

/* False if the first leg has to go on waiting. */
static bool offer_again(struct forwarder *forwarder, struct wait *wait)
{
    struct leg *leg = g_queue_peek_head(&wait->legs);
    const struct transfer *transfer = leg->transfer;
    if (!spool_is_live(transfer->spool, transfer->receipt.seq)) {
        finish_leg(forwarder, leg); /* the store has reported it as lost */
        return true;
    }
    const struct message *held = spool_get(transfer->spool, transfer->receipt.seq);
    if (!held)
        return false;
    struct message *copy = forwarder_copy(forwarder, held);
    stamp(forwarder, transfer, copy);
    bool is_taken = offer(forwarder, leg, copy);
    message_unref(copy);
    if (!is_taken)
        put_off(forwarder, wait);
    return is_taken;
}

static gboolean retry_queue(gpointer queue G_GNUC_UNUSED, gpointer value, gpointer forwarder)
{
    struct wait *wait = value;
    if (wait->due_ms > now_ms(forwarder)) {
        wake_by(forwarder, wait->due_ms);
        return FALSE;
    }
    while (!g_queue_is_empty(&wait->legs) && offer_again(forwarder, wait))
        g_queue_pop_head(&wait->legs);
    return g_queue_is_empty(&wait->legs);
}

void forwarder_retry(struct forwarder *forwarder)
{
    /* A failed store refuses a message but keeps it, so every retry would add a copy. */
    if (forwarder_is_stuck(forwarder) && !store_has_failed(forwarder->dispatch->host.store) &&
        !forwarder->dispatch->has_stopped_forwarding)
        g_hash_table_foreach_remove(forwarder->waits, retry_queue, forwarder);
}

static void on_retry(struct task *task)
{
    note_progress(CONTAINER_OF(task, struct forwarder, retry.task));
}

static void on_room(struct task *task)
{
    note_progress(CONTAINER_OF(task, struct forwarder, on_room));
}

struct forwarder *forwarder_new(struct dispatch *dispatch, struct task *on_progress, bool sends_due)
{
    struct forwarder *forwarder = g_new(struct forwarder, 1);
    *forwarder = (struct forwarder){.confirmer.resolve = resolve,
                                    .dispatch = dispatch,
                                    .on_progress = on_progress,
                                    .sends_due = sends_due,
                                    .on_room.run = on_room,
                                    .waits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                    .retry.task.run = on_retry};
    return forwarder;
}

static void abandon_legs(gpointer queue G_GNUC_UNUSED, gpointer value, gpointer forwarder)
{
    struct wait *wait = value;
    while (!g_queue_is_empty(&wait->legs))
        finish_leg(forwarder, g_queue_pop_head(&wait->legs));
}

void forwarder_release(struct forwarder *forwarder)
{
    forwarder->on_progress = NULL;
    task_cancel(&forwarder->on_room);
    timer_cancel(&forwarder->retry);
    g_hash_table_foreach(forwarder->waits, abandon_legs, forwarder);
    g_hash_table_destroy(forwarder->waits);
    free_if_done(forwarder);
}

bool forwarder_has_room(struct forwarder *forwarder)
{
    struct dispatch_homes *homes = forwarder->dispatch->homes;
    if (homes && !homes->may_route(homes)) {
        wake_by(forwarder, now_ms(forwarder) + RETRY_MS);
        return false;
    }
    return forwarder->transfers < WINDOW_MESSAGES && forwarder->bytes < WINDOW_BYTES &&
           !forwarder->on_room.list && !forwarder->dispatch->has_stopped_forwarding;
}

bool forwarder_is_stuck(const struct forwarder *forwarder)
{
    return g_hash_table_size(forwarder->waits) > 0;
}

void forwarder_send(struct forwarder *forwarder, const struct forwarding *forwarding)
{
    struct queue_list queues = forwarding->queues;
    struct message *copy =
        forwarding->copy ? forwarding->copy : forwarder_copy(forwarder, forwarding->head);
    struct transfer *transfer = g_new(struct transfer, 1);
    *transfer = (struct transfer){.spool = forwarding->spool,
                                  .receipt = spool_take(forwarding->spool, forwarding->head),
                                  .bytes = message_footprint(copy),
                                  .unfinished_legs = queues.count + 1,
                                  .under_way = forwarding->under_way};
    forwarder->transfers++;
    forwarder->bytes += transfer->bytes;
    if (transfer->under_way)
        ++*transfer->under_way;
    stamp(forwarder, transfer, copy);

    for (size_t i = 0; i < queues.count; i++) {
        struct leg *leg = g_new(struct leg, 1);
        *leg = (struct leg){transfer, queue_handle_ref(queues.handles[i])};
        if (g_hash_table_contains(forwarder->waits, leg->queue) || !offer(forwarder, leg, copy))
            make_wait(forwarder, leg);
    }
    message_unref(copy);
    finish_transfer(forwarder, transfer);
}

const struct message *forwarder_peek(struct forwarder *forwarder, struct lane *lane,
                                     struct spool **spool)
{
    return lane_ready_count(lane) > 0 && forwarder_has_room(forwarder) ? lane_peek(lane, spool)
                                                                       : NULL;
}
