#include "broker/dispatch/forwarder.h"

#include "lib/base/order.h"

#define WINDOW_BYTES (4 * MIB)
#define RETRIED_BYTES_PER_MS (64 * KIB)
enum {
    WINDOW_MESSAGES = 4096,
    RETRY_MS = 25,
    LONGEST_TURN_MS = 60000 /* also bounds the harm of a clock that is set back */
};

/* It holds no message: the spool can page out what waits, however many forwarders are stuck. */
struct transfer {
    struct spool *spool;
    struct spool_receipt receipt;
    uint64_t ordinal;
    size_t bytes, unfinished_legs;
    size_t *under_way;
};

/* One message on its way to one queue. */
struct leg {
    struct transfer *transfer;
    struct queue_handle *queue;
};

/* For a queue that has refused. One whose answers come later is offered a single leg, and then
 * twice as many each time that it takes them. */
struct wait {
    GQueue legs; /* by ordinal */
    uint64_t due_ms;
    size_t burst;
    const struct leg *awaited; /* the last of a burst that is under way */
};

struct forwarder {
    struct confirmer confirmer; /* a tag is the address of a leg */
    struct dispatch *dispatch;
    struct task *on_progress; /* NULL once released */
    struct task on_room;
    GHashTable *waits; /* by queue */
    struct timer retry;
    uint64_t last_ordinal;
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
static void put_off(struct forwarder *forwarder, struct wait *wait, const struct leg *refused)
{
    uint64_t cost_ms = refused->transfer->bytes / RETRIED_BYTES_PER_MS;
    uint64_t *last_ms = &forwarder->dispatch->last_large_retry_ms;
    wait->burst = 1;
    wait->due_ms = now_ms(forwarder) + RETRY_MS;
    if (cost_ms > 0)
        wait->due_ms = *last_ms =
            CLAMP(*last_ms, wait->due_ms, wait->due_ms + LONGEST_TURN_MS) + cost_ms;
    wake_by(forwarder, wait->due_ms);
}

static int compare_legs(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return order_u64(((const struct leg *)a)->transfer->ordinal,
                     ((const struct leg *)b)->transfer->ordinal);
}

static void make_wait(struct forwarder *forwarder, struct leg *leg)
{
    struct wait *wait = g_hash_table_lookup(forwarder->waits, leg->queue);
    if (!wait) {
        wait = g_new0(struct wait, 1);
        g_hash_table_insert(forwarder->waits, leg->queue, wait);
    }
    const struct leg *last = g_queue_peek_tail(&wait->legs);
    if (last && compare_legs(last, leg, NULL) < 0) {
        g_queue_push_tail(&wait->legs, leg);
        return;
    }
    g_queue_insert_sorted(&wait->legs, leg, compare_legs, NULL);
    put_off(forwarder, wait, leg);
}

static void resolve(struct confirmer *confirmer, uint64_t tag, bool accepted)
{
    struct forwarder *forwarder = CONTAINER_OF(confirmer, struct forwarder, confirmer);
    struct leg *leg = GSIZE_TO_POINTER(tag);
    forwarder->dispatch->unanswered_offers--;
    if (forwarder->on_progress) {
        struct wait *wait = g_hash_table_lookup(forwarder->waits, leg->queue);
        if (wait && wait->awaited == leg)
            wait->awaited = NULL;
        note_progress(forwarder);
        if (!accepted) {
            make_wait(forwarder, leg);
            return;
        }
    }
    finish_leg(forwarder, leg);
    free_if_done(forwarder);
}

static enum publish_outcome offer(struct forwarder *forwarder, struct leg *leg,
                                  struct message *message)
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
    return outcome;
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

/* Of the first leg. It also counts as refused while its message is being read. */
static enum publish_outcome offer_again(struct forwarder *forwarder, struct wait *wait)
{
    struct leg *leg = g_queue_peek_head(&wait->legs);
    const struct transfer *transfer = leg->transfer;
    if (!spool_is_live(transfer->spool, transfer->receipt.seq)) {
        finish_leg(forwarder, leg); /* the store has reported it as lost */
        return PUBLISH_ACCEPTED;
    }
    const struct message *held = spool_get(transfer->spool, transfer->receipt.seq);
    if (!held)
        return PUBLISH_REFUSED;
    struct message *copy = forwarder_copy(forwarder, held);
    stamp(forwarder, transfer, copy);
    enum publish_outcome outcome = offer(forwarder, leg, copy);
    message_unref(copy);
    if (outcome == PUBLISH_REFUSED)
        put_off(forwarder, wait, leg);
    return outcome;
}

static gboolean retry_queue(gpointer queue G_GNUC_UNUSED, gpointer value, gpointer forwarder)
{
    struct wait *wait = value;
    if (wait->awaited)
        return FALSE;
    if (wait->due_ms > now_ms(forwarder)) {
        wake_by(forwarder, wait->due_ms);
        return FALSE;
    }
    size_t room = wait->burst;
    while (room > 0 && !g_queue_is_empty(&wait->legs)) {
        enum publish_outcome outcome = offer_again(forwarder, wait);
        if (outcome == PUBLISH_REFUSED)
            break;
        const struct leg *leg = g_queue_pop_head(&wait->legs);
        if (outcome == PUBLISH_PENDING) {
            wait->awaited = leg;
            room--;
        }
    }
    if (room == 0)
        wait->burst *= 2;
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

static gboolean was_just_refused(gpointer queue G_GNUC_UNUSED, gpointer wait,
                                 gpointer unused G_GNUC_UNUSED)
{
    return ((const struct wait *)wait)->burst == 1;
}

bool forwarder_is_refused(const struct forwarder *forwarder)
{
    return g_hash_table_find(forwarder->waits, was_just_refused, NULL);
}

void forwarder_send(struct forwarder *forwarder, const struct forwarding *forwarding)
{
    struct queue_list queues = forwarding->queues;
    struct message *copy =
        forwarding->copy ? forwarding->copy : forwarder_copy(forwarder, forwarding->head);
    struct transfer *transfer = g_new(struct transfer, 1);
    *transfer = (struct transfer){.spool = forwarding->spool,
                                  .receipt = spool_take(forwarding->spool, forwarding->head),
                                  .ordinal = ++forwarder->last_ordinal,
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
        if (g_hash_table_contains(forwarder->waits, leg->queue) ||
            offer(forwarder, leg, copy) == PUBLISH_REFUSED)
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
