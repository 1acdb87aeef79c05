/* queue.c: a queue's life, and what publishers and consumers do to it. */
#include "broker/queue/internal.h"

enum {
    QUORUM_HIGH_PRIORITY = 5
};

/* How long an expired queue may stay for the sake of its dead letters, and how often it looks. */
enum {
    LONGEST_REPRIEVE_MS = 60000,
    REPRIEVE_STEP_MS = 10
};

static struct queue *queue_of(struct queue_handle *handle)
{
    return CONTAINER_OF(handle, struct queue, handle);
}

uint64_t queue_sum(const struct queue *queue, uint64_t (*measure)(const struct lane *))
{
    uint64_t total = 0;
    for (size_t i = 0; i < queue->lane_count; i++)
        total += measure(&queue->lanes[i]);
    return total;
}

uint64_t queue_taken_count(const struct queue *queue)
{
    return queue_sum(queue, lane_live_count) - queue_sum(queue, lane_ready_count) -
           queue_sum(queue, lane_hidden_count);
}

static size_t lane_index_for(const struct queue *queue, const struct message *message)
{
    if (queue->settings.type == QUEUE_QUORUM)
        return message->priority >= QUORUM_HIGH_PRIORITY;
    return MIN(message->priority, queue->settings.max_priority);
}

static bool would_overflow(const struct queue *queue, const struct message *message)
{
    uint64_t count = queue_sum(queue, lane_ready_count) + queue_sum(queue, lane_hidden_count);
    uint64_t bytes = queue_sum(queue, lane_ready_bytes) + queue_sum(queue, lane_hidden_bytes);
    return count >= queue->settings.max_length ||
           bytes + message->body_size > queue->settings.max_length_bytes;
}

static bool is_full(struct queue *queue, const struct message *message)
{
    if (queue->settings.overflow == OVERFLOW_DROP_HEAD || !would_overflow(queue, message))
        return false;
    queue_run(queue); /* consumers may not have had their turn yet */
    return would_overflow(queue, message);
}

static enum publish_outcome confirm_when_safe(struct queue *queue,
                                              const struct publication *publication, uint64_t seq)
{
    if (!lane_owner_stores(&queue->owner, publication->message))
        return PUBLISH_ACCEPTED;
    return unconfirmed_add(&queue->unconfirmed, publication->confirmer, publication->tag, seq);
}

static enum publish_outcome overflow(struct queue *queue, const struct publication *publication)
{
    if (queue->settings.overflow != OVERFLOW_REJECT_PUBLISH_DLX || !queue->settings.dead_letters)
        return PUBLISH_REFUSED;
    queue->observer->on_dead_letter(queue->observer, publication->message, DEATH_MAXLEN, false,
                                    publication->on_room);
    /* The broker would send a refused message again, and make another dead letter each time. */
    return publication->is_forwarded ? confirm_when_safe(queue, publication, UNCONFIRMED_NO_SEQ)
                                     : PUBLISH_REFUSED;
}

/* As in RabbitMQ, a policy's TTL is the one in force on arrival: a new policy destroys no backlog.
 */
G_NO_INLINE static uint64_t append_with_ttl(struct spool *spool,
                                            const struct publication *publication, uint64_t ttl_ms)
{
    const struct message *original = publication->message;
    struct message *own = NULL;
    struct message **stamped = publication->stamped ? publication->stamped : &own;
    if (!*stamped || (*stamped)->ttl_ms != ttl_ms) {
        g_clear_pointer(stamped, message_unref);
        *stamped = message_copy(original);
        (*stamped)->serial = original->serial;
        (*stamped)->received_ms = original->received_ms;
        (*stamped)->ttl_ms = ttl_ms;
    }
    uint64_t seq = spool_append(spool, *stamped);
    g_clear_pointer(&own, message_unref);
    return seq;
}

static enum publish_outcome publish(struct queue_handle *handle,
                                    const struct publication *publication)
{
    struct queue *queue = queue_of(handle);
    struct message *message = publication->message;
    if (queue_has_ended(queue))
        return PUBLISH_ACCEPTED;

    bool deduplicates = queue->recent_ids && !message->has_died;
    struct slice id = deduplicates ? message_property(message, AMQP_MESSAGE_ID) : (struct slice){0};
    if (id.len > 0 && queue_is_recovering(queue))
        return PUBLISH_REFUSED; /* a delayed message, which will be offered again */
    if (id.len > 0 && recent_ids_contains(queue->recent_ids, id))
        return confirm_when_safe(queue, publication, UNCONFIRMED_NO_SEQ);
    /* Dead letters are let in regardless: two queues that feed each other must not deadlock. */
    if (queue->settings.dead_letters && !publication->is_forwarded &&
        queue->observer->is_backed_up(queue->observer))
        return PUBLISH_REFUSED;
    if (is_full(queue, message))
        return overflow(queue, publication);

    size_t index = lane_index_for(queue, message);
    struct lane *lane = &queue->lanes[index];
    if (lane_ready_count(lane) == 0)
        queue->head_is_fresh = false;
    struct spool *spool = lane_spool_for(lane, &queue->owner, index, message);
    uint64_t seq = G_UNLIKELY(queue->settings.policy_ttl_ms < message->ttl_ms)
                       ? append_with_ttl(spool, publication, queue->settings.policy_ttl_ms)
                       : spool_append(spool, message);
    queue->traffic.counts[TRAFFIC_PUBLISH]++;
    /* After the message: a crash between the two may repeat it, but cannot lose it. */
    if (id.len > 0)
        recent_ids_add(queue->recent_ids, id, lane_owner_stores(&queue->owner, message));

    if (publication->on_room)
        spool_await_room(spool, publication->on_room);
    queue->arrivals++;
    queue->serial_end = message->serial + 1;
    queue_schedule(queue);
    return confirm_when_safe(queue, publication,
                             index == 0 && id.len == 0 ? seq : UNCONFIRMED_NO_SEQ);
}

static enum publish_outcome sync_settlements(struct queue_handle *handle,
                                             struct confirmer *confirmer, uint64_t tag)
{
    struct queue *queue = queue_of(handle);
    if (queue_has_ended(queue) || !queue->owner.stored)
        return PUBLISH_ACCEPTED;
    queue_run(queue); /* to record its rejections */
    if (!confirmer || buffer_len(&queue->doomed) == 0)
        return unconfirmed_add(&queue->unconfirmed, confirmer, tag, UNCONFIRMED_NO_SEQ);
    *BUFFER_PUSH(&queue->doomed, struct doomed) =
        (struct doomed){.confirmer = confirmer, .tag = tag};
    return PUBLISH_PENDING;
}

static void condemn(struct queue *queue, struct receipt receipt, enum death_reason reason)
{
    if (!queue->settings.dead_letters) {
        queue_acknowledge(queue, receipt);
        return;
    }
    *BUFFER_PUSH(&queue->doomed, struct doomed) =
        (struct doomed){.receipt = receipt, .reason = reason};
    queue->arrivals++;
    queue_schedule(queue);
}

static void requeue(struct queue *queue, struct receipt receipt, bool was_seen)
{
    struct spool *spool = queue_spool_of(queue, receipt);
    if (queue->settings.type == QUEUE_QUORUM && was_seen) {
        uint32_t returns = spool_returns(spool, receipt.seq);
        if (returns >= queue->settings.delivery_limit) {
            condemn(queue, receipt, DEATH_DELIVERY_LIMIT);
            return;
        }
        spool_set_returns(spool, receipt.seq, returns + 1);
    }
    spool_requeue(spool, receipt_for_spool(receipt));
    if (!was_seen && !receipt.was_delivered_before)
        spool_forget_delivery(spool, receipt.seq);
    queue->head_is_fresh = false;
    queue_schedule(queue);
}

static void settle(struct queue_handle *handle, struct receipt receipt, enum settlement settlement)
{
    struct queue *queue = queue_of(handle);
    if (queue_has_ended(queue))
        return;
    queue->unacknowledged_bytes -= receipt.body_size;
    queue_tally_later(queue);
    queue->traffic.counts[TRAFFIC_ACK] += settlement == SETTLE_ACK;
    if (settlement == SETTLE_ACK || settlement == SETTLE_HANDED_ON)
        queue_acknowledge(queue, receipt);
    else if (settlement == SETTLE_REJECT)
        condemn(queue, receipt, DEATH_REJECTED);
    else
        requeue(queue, receipt, settlement == SETTLE_REQUEUE);
    if (queue->consumers.successor)
        queue_schedule(queue);
}

static void resume(struct queue_handle *handle, struct queue_consumer *consumer)
{
    struct queue *queue = queue_of(handle);
    if (!consumer->is_attached)
        return;
    consumers_resume(&queue->consumers, consumer);
    queue_schedule(queue);
}

static void cancel(struct queue_handle *handle, struct queue_consumer *consumer)
{
    struct queue *queue = queue_of(handle);
    if (!consumer->is_attached)
        return;
    consumers_remove(&queue->consumers, consumer);
    queue_note_use(queue);
    queue_schedule(queue);
    queue->was_consumed = true;
    if (queue_is_unused(queue)) {
        queue_run(queue); /* to pass on its last dead letters */
        queue->observer->on_unused(queue->observer);
    }
}

static void free_queue(struct queue_handle *handle)
{
    g_free(queue_of(handle));
}

static const struct queue_operations operations = {
    .publish = publish,
    .sync = sync_settlements,
    .request = queue_take_request,
    .withdraw = queue_withdraw_request,
    .resume = resume,
    .cancel = cancel,
    .settle = settle,
    .read = queue_read,
    .read_storage = queue_read_storage,
    .free = free_queue,
};

static void on_run(struct task *task)
{
    queue_run(CONTAINER_OF(task, struct queue, run));
}

/* A commit may have given it a new head. */
static void on_loaded(struct task *task)
{
    struct queue *queue = CONTAINER_OF(task, struct queue, on_loaded);
    queue->head_is_fresh = false;
    queue->commit_overdue_ms = 0;
    queue_run(queue);
}

static void on_room(struct task *task)
{
    queue_run(CONTAINER_OF(task, struct queue, on_room));
}

static bool is_passing_dead_letters(struct queue *queue)
{
    bool head_may_be_dead = !queue->head_is_fresh && queue_sum(queue, lane_ready_count) > 0;
    return queue->settings.dead_letters && (head_may_be_dead || buffer_len(&queue->doomed) > 0 ||
                                            queue->observer->holds_dead_letters(queue->observer));
}

static void on_wake(struct task *task)
{
    struct queue *queue = CONTAINER_OF(task, struct queue, wake.task);
    struct timetable *timetable = queue->host->timetable;
    queue->head_is_fresh = false;
    queue_run(queue);

    if (queue->settings.expires_ms == QUEUE_UNLIMITED || queue->consumers.count > 0)
        return;
    uint64_t expiry_ms = queue->last_used_ms + queue->settings.expires_ms + 1;
    uint64_t now_ms = timetable_now_ms(timetable);
    if (now_ms < expiry_ms) {
        timer_set_by(timetable, &queue->wake, expiry_ms);
    } else if (now_ms < expiry_ms + LONGEST_REPRIEVE_MS && is_passing_dead_letters(queue)) {
        timer_set_by(timetable, &queue->wake, now_ms + REPRIEVE_STEP_MS);
    } else {
        queue->has_expired = true;
        queue->observer->on_unused(queue->observer);
    }
}

struct queue *queue_new(struct queue_host *host, const struct queue_options *options)
{
    const struct queue_settings *settings = options->settings;
    bool is_quorum = settings->type == QUEUE_QUORUM;
    size_t lane_count = is_quorum ? 2 : settings->max_priority + 1;
    struct queue *queue = g_malloc0(sizeof(*queue) + lane_count * sizeof(struct lane));
    *queue = (struct queue){.handle = {&operations, 1},
                            .host = host,
                            .observer = options->observer,
                            .settings = *settings,
                            .auto_delete = options->auto_delete,
                            .owner = {.store = host->store,
                                      .group = options->group,
                                      .id = options->id,
                                      .stored = options->stored,
                                      .stores_all = is_quorum,
                                      .lazy = settings->lazy,
                                      .on_loaded = &queue->on_loaded},
                            .on_loaded.run = on_loaded,
                            .total = options->total,
                            .tally.run = queue_tally,
                            .run.run = on_run,
                            .on_room.run = on_room,
                            .wake.task.run = on_wake,
                            .lane_count = lane_count};
    unconfirmed_init(&queue->unconfirmed, &queue->owner);
    consumers_init(&queue->consumers, settings->single_active_consumer, is_quorum);
    TAILQ_INIT(&queue->requests);
    if (settings->deduplication_window > 0)
        queue->recent_ids = recent_ids_new(&queue->owner, settings->deduplication_window);
    queue_note_use(queue);
    return queue;
}

struct queue_handle *queue_get_handle(struct queue *queue)
{
    return &queue->handle;
}

void queue_reconfigure(struct queue *queue, const struct queue_settings *settings)
{
    bool has_new_lease = settings->expires_ms != queue->settings.expires_ms;
    queue->settings = *settings;
    queue->owner.lazy = settings->lazy;
    for (size_t i = 0; i < queue->lane_count; i++)
        lane_follow_owner(&queue->lanes[i], &queue->owner);
    if (has_new_lease)
        queue_note_use(queue);
    queue_schedule(queue);
}

bool queue_adopt(struct queue *queue, struct spool *recovered)
{
    uint64_t number = lane_number_of(recovered);
    if (number == LANE_MESSAGE_IDS && queue->recent_ids) {
        recent_ids_adopt(queue->recent_ids, recovered);
        return true;
    }
    if (number >= queue->lane_count)
        return false;
    lane_adopt(&queue->lanes[number], &queue->owner, recovered);
    queue_schedule(queue);
    return true;
}

bool queue_is_recovering(const struct queue *queue)
{
    return queue->recent_ids && recent_ids_is_loading(queue->recent_ids);
}

bool queue_is_unused(const struct queue *queue)
{
    return queue->consumers.count == 0 &&
           (queue->has_expired || (queue->auto_delete && queue->was_consumed));
}

void queue_condemn(struct queue *queue)
{
    queue->is_condemned = true;
}

static void end(struct queue *queue, bool deleting)
{
    queue->observer = NULL;
    queue_tally(&queue->tally);
    task_cancel(&queue->tally);
    task_cancel(&queue->run);
    task_cancel(&queue->on_loaded);
    task_cancel(&queue->on_room);
    timer_cancel(&queue->wake);
    unconfirmed_free(&queue->unconfirmed, deleting);
    for (size_t i = 0; i < BUFFER_COUNT(&queue->doomed, struct doomed); i++) {
        const struct doomed *doomed = BUFFER_ITEM(&queue->doomed, struct doomed, i);
        if (doomed->confirmer)
            doomed->confirmer->resolve(doomed->confirmer, doomed->tag, deleting);
    }
    buffer_free(&queue->doomed);
    if (queue->recent_ids)
        recent_ids_free(queue->recent_ids, deleting);
    queue->recent_ids = NULL;
}

void queue_delete(struct queue *queue)
{
    end(queue, true);
    for (size_t i = 0; i < queue->lane_count; i++)
        lane_delete(&queue->lanes[i]);

    struct queue_consumer *consumer;
    while ((consumer = TAILQ_FIRST(&queue->consumers.all))) {
        consumers_remove(&queue->consumers, consumer);
        consumer->on_ended(consumer);
    }
    struct queue_request *request;
    while ((request = TAILQ_FIRST(&queue->requests))) {
        TAILQ_REMOVE(&queue->requests, request, link);
        queue_answer(queue, request, REQUEST_QUEUE_GONE);
    }
    queue_handle_unref(&queue->handle);
}

void queue_close(struct queue *queue)
{
    end(queue, false);
    queue->consumers.single_active = false; /* or each in turn would be told that it is active */
    while (!TAILQ_EMPTY(&queue->consumers.all))
        consumers_remove(&queue->consumers, TAILQ_FIRST(&queue->consumers.all));
    queue_handle_unref(&queue->handle);
}
