/* delivery.c: everything that leaves a queue, to a consumer or as a dead letter. */
#include "broker/queue/internal.h"

enum {
    STEPS_PER_RUN = 16384,
    DROPS_PER_TURN = 512, /* for all queues together */
    DROPS_PER_RUN = 4,    /* that a queue may make even so, lest a busier one starve it */
    QUORUM_HIGH_PER_NORMAL = 2,
    LONGEST_WAIT_FOR_COMMIT_MS = 1000,
};

enum step {
    STEP_IDLE,
    STEP_DELIVERED,
    STEP_DROPPED,
    STEP_CONSUMER_WAITS, /* for the disk */
    STEP_HEAD_WAITS, /* for the disk, a commit, or room for dead letters: counts may be too high */
};

struct head {
    struct message *message;
    struct spool *spool;
    size_t lane;
};

void queue_acknowledge(struct queue *queue, struct receipt receipt)
{
    spool_settle(queue_spool_of(queue, receipt), receipt_for_spool(receipt));
    if (receipt.durable && receipt.lane == 0)
        unconfirmed_release(&queue->unconfirmed, receipt.seq);
}

/* False if the queue is empty. */
static bool choose_lane(const struct queue *queue, size_t *lane)
{
    /* A quorum queue lets a normal message through after every two of high priority. */
    if (queue->high_priority_streak >= QUORUM_HIGH_PER_NORMAL &&
        lane_ready_count(&queue->lanes[0]) > 0) {
        *lane = 0;
        return true;
    }
    for (*lane = queue->lane_count; *lane > 0;) {
        if (lane_ready_count(&queue->lanes[--*lane]) > 0)
            return true;
    }
    return false;
}

static struct receipt take(struct queue *queue, const struct head *head)
{
    struct spool_receipt taken = spool_take(head->spool, head->message);
    queue->head_is_fresh = false;
    if (queue->settings.type == QUEUE_QUORUM)
        queue->high_priority_streak = head->lane ? queue->high_priority_streak + 1 : 0;
    return (struct receipt){.seq = taken.seq,
                            .body_size = taken.body_size,
                            .lane = (uint8_t)head->lane,
                            .durable = head->spool == queue->lanes[head->lane].spools[true]};
}

static void deliver(struct queue *queue, const struct head *head, struct queue_consumer *consumer,
                    bool is_get)
{
    uint64_t seq = spool_head(head->spool);
    uint32_t returns = spool_returns(head->spool, seq);
    struct delivery delivery = {.message = head->message,
                                .redelivered = spool_was_delivered(head->spool, seq) ||
                                               head->message->may_repeat,
                                .remaining = is_get ? queue_sum(queue, lane_ready_count) - 1 : 0};
    delivery.receipt = take(queue, head);
    delivery.receipt.was_delivered_before = delivery.redelivered;
    if (returns > 0)
        delivery.message = message_with_header(head->message, "x-delivery-count", returns);

    bool no_ack = consumer->no_ack;
    queue->traffic.counts[traffic_of_delivery(is_get, no_ack)]++;
    if (G_UNLIKELY(delivery.redelivered))
        queue->traffic.counts[TRAFFIC_REDELIVER]++;
    bool awaits_settlement = !no_ack || consumer->is_relay;
    if (awaits_settlement)
        queue->unacknowledged_bytes += delivery.receipt.body_size;
    consumer->deliver(consumer, &delivery);
    if (returns > 0)
        message_unref(delivery.message);
    if (!awaits_settlement)
        queue_acknowledge(queue, delivery.receipt);
}

/* The dead letter is journaled before the settlement, so no crash falls between them. The publisher
 * is not confirmed early, as it would be for an acknowledgement: the message lives on. */
static void bury(struct queue *queue, const struct message *message, struct receipt receipt,
                 enum death_reason reason)
{
    struct spool *spool = queue_spool_of(queue, receipt);
    if (!queue->settings.dead_letters || !message) {
        spool_settle(spool, receipt_for_spool(receipt));
        return;
    }
    queue->observer->on_dead_letter(queue->observer, message, reason,
                                    spool_was_taken_earlier(spool, receipt.seq), &queue->on_room);
    spool_settle_moved(spool, receipt_for_spool(receipt));
}

static enum step drop_head(struct queue *queue, const struct head *head, enum death_reason reason)
{
    if (queue->on_room.list)
        return STEP_HEAD_WAITS;
    bury(queue, head->message, take(queue, head), reason);
    return STEP_DROPPED;
}

static void start_sync(struct queue *queue, struct confirmer *confirmer, uint64_t tag)
{
    enum publish_outcome outcome =
        unconfirmed_add(&queue->unconfirmed, confirmer, tag, UNCONFIRMED_NO_SEQ);
    if (outcome != PUBLISH_PENDING)
        confirmer->resolve(confirmer, tag, outcome == PUBLISH_ACCEPTED);
}

static bool bury_next_doomed(struct queue *queue)
{
    if (buffer_len(&queue->doomed) == 0 || queue->on_room.list)
        return false;
    struct doomed doomed = *BUFFER_ITEM(&queue->doomed, struct doomed, 0);
    struct spool *spool = queue_spool_of(queue, doomed.receipt);
    const struct message *message = NULL; /* unless it has been lost to damage */
    if (!doomed.confirmer && spool_is_live(spool, doomed.receipt.seq) &&
        !(message = spool_get(spool, doomed.receipt.seq)))
        return false;
    BUFFER_SHIFT(&queue->doomed, struct doomed);
    if (buffer_len(&queue->doomed) == 0)
        buffer_free(&queue->doomed);
    if (doomed.confirmer)
        start_sync(queue, doomed.confirmer, doomed.tag);
    else
        bury(queue, message, doomed.receipt, doomed.reason);
    return true;
}

static bool is_over_limit(const struct queue *queue)
{
    const struct queue_settings *settings = &queue->settings;
    return settings->overflow == OVERFLOW_DROP_HEAD &&
           ((settings->max_length != QUEUE_UNLIMITED &&
             queue_sum(queue, lane_ready_count) > settings->max_length) ||
            (settings->max_length_bytes != QUEUE_UNLIMITED &&
             queue_sum(queue, lane_ready_bytes) > settings->max_length_bytes));
}

static struct queue_consumer *next_consumer(struct queue *queue)
{
    if (queue->consumers.successor && queue_taken_count(queue) == 0)
        consumers_hand_over(&queue->consumers);
    return consumers_next(&queue->consumers);
}

/* Whatever has arrived so far is behind a message that nobody takes. */
static enum step leave_waiting(struct queue *queue)
{
    queue->waiting_serial_end = queue->serial_end;
    return STEP_IDLE;
}

/* A TTL of 0 asks for a consumer that is ready, not for a race with the clock. */
static bool has_not_waited(const struct queue *queue, const struct head *head)
{
    uint64_t seq = spool_head(head->spool);
    return head->message->serial >= queue->waiting_serial_end &&
           !spool_was_delivered(head->spool, seq) && !spool_was_recovered(head->spool, seq);
}

/* A message that has reached a replicated queue counts as there, so a get waits for the commit of
 * one in these lanes, unless that is held up for want of replicas. */
static bool get_awaits_commit(struct queue *queue, size_t lane, uint64_t now_ms)
{
    while (lane < queue->lane_count && lane_hidden_count(&queue->lanes[lane]) == 0)
        lane++;
    if (lane == queue->lane_count)
        return false;
    if (queue->commit_overdue_ms == 0)
        queue->commit_overdue_ms = now_ms + LONGEST_WAIT_FOR_COMMIT_MS;
    if (now_ms < queue->commit_overdue_ms)
        timer_set_by(queue->host->timetable, &queue->wake, queue->commit_overdue_ms);
    return now_ms < queue->commit_overdue_ms;
}

static bool fits_alone(const struct queue *queue, const struct message *message)
{
    return queue->settings.max_length > 0 && message->body_size <= queue->settings.max_length_bytes;
}

/* With nobody to take it: drops the head if it must go, or else notes when it will expire. */
static enum step review_head(struct queue *queue, const struct head *head, uint64_t ttl_ms)
{
    /* With no time to live, only a message that is over the limit by itself has ever counted. */
    if (ttl_ms == 0 && (fits_alone(queue, head->message) || !is_over_limit(queue)))
        return drop_head(queue, head, DEATH_EXPIRED);
    if (is_over_limit(queue))
        return drop_head(queue, head, DEATH_MAXLEN);

    struct queue_request *request = TAILQ_FIRST(&queue->requests);
    if (request && request->kind == REQUEST_GET) {
        if (get_awaits_commit(queue, head->lane + 1, timetable_now_ms(queue->host->timetable)))
            return STEP_HEAD_WAITS;
        TAILQ_REMOVE(&queue->requests, request, link);
        deliver(queue, head, request->consumer, true);
        queue_answer(queue, request, REQUEST_OK);
        return STEP_DELIVERED;
    }
    queue->head_is_fresh = true;
    if (ttl_ms != MESSAGE_NO_TTL)
        timer_set_by(queue->host->timetable, &queue->wake, head->message->received_ms + ttl_ms + 1);
    return leave_waiting(queue);
}

static enum step step(struct queue *queue, uint64_t now_ms)
{
    struct head head;
    if (bury_next_doomed(queue))
        return STEP_DROPPED;
    if (!choose_lane(queue, &head.lane))
        return STEP_IDLE;
    struct queue_consumer *consumer = next_consumer(queue);
    const struct queue_request *request = TAILQ_FIRST(&queue->requests);
    bool has_getter = request && request->kind == REQUEST_GET;
    if (!consumer && !has_getter && queue->head_is_fresh && !is_over_limit(queue))
        return leave_waiting(queue);

    head.message = lane_peek(&queue->lanes[head.lane], &head.spool);
    if (!head.message)
        return consumer ? STEP_CONSUMER_WAITS : STEP_HEAD_WAITS;
    uint64_t ttl_ms = MIN(head.message->ttl_ms, queue->settings.message_ttl_ms);
    bool is_immediate = ttl_ms == 0 && has_not_waited(queue, &head);
    if (ttl_ms != MESSAGE_NO_TTL && !is_immediate && now_ms > head.message->received_ms + ttl_ms)
        return drop_head(queue, &head, DEATH_EXPIRED);
    if (!consumer)
        return review_head(queue, &head, ttl_ms);

    consumers_end_turn(&queue->consumers, consumer);
    deliver(queue, &head, consumer, false);
    return STEP_DELIVERED;
}

static bool expects_message(struct queue *queue, uint64_t now_ms)
{
    return queue_sum(queue, lane_ready_count) > 0 || get_awaits_commit(queue, 0, now_ms);
}

/* Answers the first request if no message is due to it. */
static bool answer_request(struct queue *queue, uint64_t now_ms)
{
    struct queue_request *request = TAILQ_FIRST(&queue->requests);
    if (!request || (request->kind == REQUEST_GET && expects_message(queue, now_ms)))
        return false;
    TAILQ_REMOVE(&queue->requests, request, link);
    queue_answer(queue, request, request->kind == REQUEST_GET ? REQUEST_EMPTY : REQUEST_OK);
    return true;
}

static void start_turn(struct task *task)
{
    CONTAINER_OF(task, struct queue_host, start_turn)->drops_this_turn = 0;
}

static bool may_drop_more(struct queue_host *host, bool is_within_own_share)
{
    if (host->drops_this_turn++ == 0) {
        host->start_turn.run = start_turn;
        loop_yield(host->loop, &host->start_turn);
    }
    return host->drops_this_turn < DROPS_PER_TURN || is_within_own_share;
}

void queue_run(struct queue *queue)
{
    uint64_t now_ms = timetable_now_ms(queue->host->timetable);
    /* One more for each arrival, or a flood would outrun the queue's limits. */
    size_t own_share = DROPS_PER_RUN + queue->arrivals;
    size_t drops = 0;
    queue->arrivals = 0;
    queue_tally_later(queue);
    if (G_UNLIKELY(queue->on_demand))
        loop_defer(queue->host->loop, queue->on_demand);
    for (size_t steps = 0; steps < STEPS_PER_RUN; steps++) {
        enum step last = step(queue, now_ms);
        if (last == STEP_DROPPED && !may_drop_more(queue->host, ++drops < own_share))
            break;
        if (last == STEP_HEAD_WAITS)
            return;
        if ((last == STEP_IDLE || last == STEP_CONSUMER_WAITS) && !answer_request(queue, now_ms))
            return;
    }
    loop_postpone(queue->host->loop, &queue->run);
}
