/* feed.c: a proxy's requests and consumers. A consumer's queue is told how many deliveries it has
 * credit for, so one waits here only if the credit has gone elsewhere meanwhile, to another shard
 * for instance. It is then given back before long, for other consumers to have. */
#include "broker/replica/proxy.h"

#define WINDOW_BYTES (512 * KIB)
enum {
    WINDOW_MESSAGES = 4096,
    LONGEST_HOLD_MS = 100,
    HEAD_START_MS = 1000 /* of a single active consumer, at a new leader, over those that wait */
};

/* A request, which if it subscribes goes on as its consumer's supply. */
struct feed {
    struct proxy *proxy;
    uint64_t id; /* 0 until it is sent */
    enum request_kind kind;
    struct queue_request *request; /* NULL once answered or withdrawn */
    struct queue_consumer *consumer;
    uint64_t after_number; /* it must see the publishes before this one */
    uint64_t deadline_ms;
    bool was_cut_off; /* from the leader, which may have found the queue unused meanwhile */

    bool is_subscribed, is_recalling;
    struct buffer held; /* of struct delivery, with references */
    uint64_t handed, handed_bytes, granted, granted_bytes;
    struct task pump;
    struct timer hold;
    uint64_t handed_before_hold;
    TAILQ_ENTRY(feed) link;
};

static struct feed_list *list_of(const struct feed *feed)
{
    return feed->id ? &feed->proxy->sent : &feed->proxy->unsent;
}

static void drop_held(struct feed *feed)
{
    struct proxy *proxy = feed->proxy;
    for (size_t i = 0; i < BUFFER_COUNT(&feed->held, struct delivery); i++) {
        const struct delivery *delivery = BUFFER_ITEM(&feed->held, struct delivery, i);
        if (proxy->attachment == PROXY_ATTACHED)
            proxy_settle_tag(proxy, delivery->receipt.seq, SETTLE_UNSEEN);
        feed->handed++;
        feed->handed_bytes += message_footprint(delivery->message);
        message_unref(delivery->message);
    }
    buffer_free(&feed->held);
}

static void unlist(struct feed *feed)
{
    TAILQ_REMOVE(list_of(feed), feed, link);
    g_hash_table_remove(feed->proxy->replication->feeds, GSIZE_TO_POINTER(feed->id));
    task_cancel(&feed->pump);
    timer_cancel(&feed->hold);
    drop_held(feed);
}

static void send_about(const struct feed *feed, enum frame_type type)
{
    struct frame frame = proxy_frame(feed->proxy, type);
    buffer_append_u64(frame.out, feed->id);
    frame_end(frame);
}

static void feed_free(struct feed *feed)
{
    unlist(feed);
    if (!feed->request)
        TAILQ_REMOVE(&feed->proxy->consumers, feed->consumer, among_all);
    if (feed->consumer)
        feed->consumer->feed = NULL;
    if (feed->request)
        feed->request->feed = NULL;
    g_free(feed);
}

static void abandon(struct feed *feed)
{
    if (feed->id && feed->proxy->attachment == PROXY_ATTACHED)
        send_about(feed, FRAME_CANCEL);
    feed_free(feed);
}

/* For a feed that the gate does not have. Frees it first: whoever is told may do anything. */
static void conclude(struct feed *feed, enum request_status status)
{
    struct queue_request *request = feed->request;
    struct queue_consumer *consumer = feed->consumer;
    feed_free(feed);
    if (request) {
        request->status = status;
        request->done(request);
    } else {
        consumer->on_ended(consumer);
    }
}

static void accept_consumer(struct feed *feed)
{
    struct queue_request *request = g_steal_pointer(&feed->request);
    TAILQ_INSERT_TAIL(&feed->proxy->consumers, feed->consumer, among_all);
    request->feed = NULL;
    request->status = REQUEST_OK;
    request->done(request);
}

static bool outlasts_outage(const struct feed *feed)
{
    return feed->kind == REQUEST_CONSUME && feed->consumer->outlasts_outage;
}

static void note_outage(struct feed *feed)
{
    if (outlasts_outage(feed))
        accept_consumer(feed);
    else
        conclude(feed, REQUEST_UNREACHABLE);
}

static void hand_over(struct feed *feed, const struct delivery *delivery)
{
    struct queue_consumer *consumer = feed->consumer;
    feed->handed++;
    feed->handed_bytes += message_footprint(delivery->message);
    consumer->deliver(consumer, delivery);
    if (consumer->no_ack)
        proxy_settle_tag(feed->proxy, delivery->receipt.seq, SETTLE_HANDED_ON);
    message_unref(delivery->message);
}

static void grant(struct feed *feed)
{
    size_t credit = feed->consumer->count_credit(feed->consumer);
    uint64_t granted = feed->handed + MIN(credit, WINDOW_MESSAGES);
    uint64_t granted_bytes = feed->handed_bytes + WINDOW_BYTES;
    /* Without a prefetch limit there is no hurry until a good part of the window is used. */
    bool is_due = credit < WINDOW_MESSAGES ? granted > feed->granted
                                           : granted >= feed->granted + WINDOW_MESSAGES / 4;
    if (!is_due && granted_bytes < feed->granted_bytes + WINDOW_BYTES / 4)
        return;
    feed->granted = MAX(granted, feed->granted);
    feed->granted_bytes = granted_bytes;
    struct frame frame = proxy_frame(feed->proxy, FRAME_CREDIT);
    buffer_append_u64(frame.out, feed->id);
    buffer_append_u64(frame.out, feed->granted);
    buffer_append_u64(frame.out, feed->granted_bytes);
    frame_end(frame);
}

static void watch_hold(struct feed *feed)
{
    struct replication *replication = feed->proxy->replication;
    feed->handed_before_hold = feed->handed;
    timer_set_by(replication->timetable, &feed->hold,
                 replication_now_ms(replication) + LONGEST_HOLD_MS);
}

static void pump(struct task *task)
{
    struct feed *feed = CONTAINER_OF(task, struct feed, pump);
    while (feed->consumer->has_credit(feed->consumer)) {
        if (buffer_len(&feed->held) == 0) {
            buffer_free(&feed->held);
            if (!feed->is_recalling)
                grant(feed);
            return;
        }
        struct delivery delivery = *BUFFER_ITEM(&feed->held, struct delivery, 0);
        BUFFER_SHIFT(&feed->held, struct delivery);
        hand_over(feed, &delivery);
    }
    if (buffer_len(&feed->held) > 0 && !feed->hold.place)
        watch_hold(feed);
}

/* Deliveries may still be on their way, and giving back only the earlier ones would reorder them.
 */
static void on_hold_timer(struct task *task)
{
    struct feed *feed = CONTAINER_OF(task, struct feed, hold.task);
    if (buffer_len(&feed->held) == 0 || feed->is_recalling)
        return;
    feed->is_recalling = feed->handed == feed->handed_before_hold;
    if (feed->is_recalling)
        send_about(feed, FRAME_RECALL);
    else
        watch_hold(feed);
}

static void pump_later(struct feed *feed)
{
    if (feed->is_subscribed)
        loop_defer(feed->proxy->replication->loop, &feed->pump);
}

static void send_request(struct feed *feed)
{
    struct proxy *proxy = feed->proxy;
    const struct queue_consumer *consumer = feed->consumer;
    TAILQ_REMOVE(&proxy->unsent, feed, link);
    TAILQ_INSERT_TAIL(&proxy->sent, feed, link);
    feed->id = ++proxy->replication->last_token;
    g_hash_table_insert(proxy->replication->feeds, GSIZE_TO_POINTER(feed->id), feed);

    struct frame frame = proxy_frame(proxy, FRAME_REQUEST);
    buffer_append_u64(frame.out, feed->id);
    buffer_append_u8(frame.out, feed->kind);
    buffer_append_u8(frame.out, consumer ? consumer->exclusive : feed->request->conditions);
    buffer_append_u8(frame.out, consumer && consumer->no_ack);
    buffer_append_u64(frame.out, consumer ? (uint64_t)consumer->priority : 0);
    frame_end(frame);
    /* With the request, so that it has its share of whatever is published after consume-ok. */
    if (feed->kind == REQUEST_CONSUME)
        grant(feed);
}

void feeds_send_due(struct proxy *proxy)
{
    struct replication *replication = proxy->replication;
    struct feed *next;
    for (struct feed *feed = TAILQ_FIRST(&proxy->unsent);
         proxy->attachment == PROXY_ATTACHED && feed && feed->after_number <= proxy->first_number;
         feed = next) {
        next = TAILQ_NEXT(feed, link);
        bool stands_by = !feed->request && feed->consumer->activity == ACTIVITY_WAITING;
        if (stands_by && replication_now_ms(replication) < proxy->head_start_end_ms)
            timer_set_by(replication->timetable, &proxy->patience, proxy->head_start_end_ms);
        else
            send_request(feed);
    }
}

void feeds_take_request(struct queue_handle *handle, struct queue_request *request)
{
    struct proxy *proxy = CONTAINER_OF(handle, struct proxy, handle);
    struct replication *replication = proxy->replication;
    request->message_count = request->consumer_count = 0;
    if (!replication) {
        request->status = REQUEST_QUEUE_GONE;
        request->done(request);
        return;
    }
    bool has_consumer = request->kind == REQUEST_GET || request->kind == REQUEST_CONSUME;
    struct feed *feed = request->feed = g_new(struct feed, 1);
    *feed = (struct feed){.proxy = proxy,
                          .kind = request->kind,
                          .request = request,
                          .consumer = has_consumer ? request->consumer : NULL,
                          .after_number = proxy_next_number(proxy),
                          .deadline_ms = replication_now_ms(replication) + REQUEST_PATIENCE_MS,
                          .was_cut_off = !proxy->member,
                          .pump.run = pump,
                          .hold.task.run = on_hold_timer};
    if (has_consumer)
        feed->consumer->feed = feed;
    TAILQ_INSERT_TAIL(&proxy->unsent, feed, link);
    if (proxy->is_down) {
        note_outage(feed);
        return;
    }
    proxy_attach(proxy);
    feeds_send_due(proxy);
    if (!feed->id)
        timer_set_by(replication->timetable, &proxy->patience, feed->deadline_ms);
}

void feeds_withdraw(struct queue_handle *handle G_GNUC_UNUSED, struct queue_request *request)
{
    if (request->feed)
        abandon(request->feed);
}

void feeds_resume(struct queue_handle *handle G_GNUC_UNUSED, struct queue_consumer *consumer)
{
    if (consumer->feed)
        pump_later(consumer->feed);
}

void feeds_cancel(struct queue_handle *handle G_GNUC_UNUSED, struct queue_consumer *consumer)
{
    if (consumer->feed)
        abandon(consumer->feed);
}

void feeds_detach(struct proxy *proxy)
{
    struct feed *feed;
    while ((feed = TAILQ_LAST(&proxy->sent, feed_list))) {
        unlist(feed);
        feed->id = feed->handed = feed->handed_bytes = feed->granted = feed->granted_bytes = 0;
        feed->is_subscribed = feed->is_recalling = false;
        feed->was_cut_off = true;
        TAILQ_INSERT_HEAD(&proxy->unsent, feed, link);
        if (feed->request)
            timer_set_by(proxy->replication->timetable, &proxy->patience, feed->deadline_ms);
    }
}

static bool has_any_cut_off(const struct feed_list *list)
{
    const struct feed *feed;
    TAILQ_FOREACH (feed, list, link) {
        if (feed->was_cut_off)
            return true;
    }
    return false;
}

bool feeds_use_queue(const struct proxy *proxy)
{
    return !TAILQ_EMPTY(&proxy->consumers) || has_any_cut_off(&proxy->unsent) ||
           has_any_cut_off(&proxy->sent);
}

/* Any if `applies` is NULL. Concluding one can free others, so each search starts again. */
static struct feed *first_unsent(const struct proxy *proxy, bool (*applies)(const struct feed *))
{
    struct feed *feed = TAILQ_FIRST(&proxy->unsent);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot tell that a freed feed was unlisted */
    while (feed && applies && !applies(feed))
        feed = TAILQ_NEXT(feed, link);
    return feed; /* NOLINT(clang-analyzer-unix.Malloc) */
}

static bool ends_on_failover(const struct feed *feed)
{
    return !feed->request && feed->consumer->ends_on_failover;
}

void feeds_note_failover(struct proxy *proxy)
{
    proxy->head_start_end_ms = replication_now_ms(proxy->replication) + HEAD_START_MS;
    for (struct feed *feed; (feed = first_unsent(proxy, ends_on_failover));)
        conclude(feed, REQUEST_UNREACHABLE);
}

static bool is_overdue(const struct feed *feed)
{
    struct replication *replication = feed->proxy->replication;
    if (feed->request && replication_now_ms(replication) < feed->deadline_ms)
        timer_set_by(replication->timetable, &feed->proxy->patience, feed->deadline_ms);
    return feed->request && replication_now_ms(replication) >= feed->deadline_ms;
}

void feeds_lose_patience(struct task *task)
{
    struct proxy *proxy = CONTAINER_OF(task, struct proxy, patience.task);
    feeds_send_due(proxy);
    for (struct feed *feed; (feed = first_unsent(proxy, is_overdue));)
        note_outage(feed);
}

static bool minds_outage(const struct feed *feed)
{
    return feed->request || !outlasts_outage(feed);
}

void feeds_note_outage(struct proxy *proxy)
{
    for (struct feed *feed; (feed = first_unsent(proxy, minds_outage));)
        note_outage(feed);
}

/* The proxy is detached, so none is sent. */
void feeds_end(struct proxy *proxy, enum request_status status)
{
    for (struct feed *feed; (feed = first_unsent(proxy, NULL));)
        conclude(feed, status);
}

static bool take_answer(struct feed *feed, struct reader *reader)
{
    enum request_status status = read_u8(reader);
    uint64_t message_count = read_u64(reader);
    uint64_t consumer_count = read_u64(reader);
    struct queue_request *request = feed->request;
    if (!reader_finished(reader) || status > REQUEST_UNREACHABLE || feed->is_subscribed)
        return false;
    if (request) {
        request->message_count = message_count;
        request->consumer_count = consumer_count;
    }
    if (feed->kind != REQUEST_CONSUME || status != REQUEST_OK) {
        conclude(feed, status);
        return true;
    }
    feed->is_subscribed = true;
    pump_later(feed);
    if (request)
        accept_consumer(feed);
    return true;
}

static bool take_delivery(struct proxy *proxy, struct feed *feed, struct reader *reader)
{
    struct delivery delivery = {
        .receipt = {.seq = read_u64(reader), .body_size = (uint32_t)proxy->token}};
    delivery.redelivered = read_u8(reader);
    delivery.remaining = read_u64(reader);
    if (!feed) { /* it crossed the consumer's cancellation */
        proxy_settle_tag(proxy, delivery.receipt.seq, SETTLE_UNSEEN);
        return !reader->failed;
    }
    if (!feed->consumer ||
        !(delivery.message = frame_read_message(&proxy->replication->peers, proxy->member, reader)))
        return false;
    if (feed->kind == REQUEST_GET) {
        /* The answer is implied: were it to come by itself, a failover could fall between. */
        hand_over(feed, &delivery);
        conclude(feed, REQUEST_OK);
        return true;
    }
    if (buffer_len(&feed->held) == 0 && feed->consumer->has_credit(feed->consumer))
        hand_over(feed, &delivery);
    else
        *BUFFER_PUSH(&feed->held, struct delivery) = delivery;
    pump_later(feed);
    return true;
}

static void take_recalled(struct feed *feed)
{
    drop_held(feed);
    feed->granted = feed->handed;
    feed->granted_bytes = feed->handed_bytes;
    feed->is_recalling = false;
    pump_later(feed);
}

static bool take_activity(struct feed *feed, struct reader *reader)
{
    enum activity activity = read_u8(reader);
    if (!reader_finished(reader) || activity > ACTIVITY_SINGLE || !feed->consumer)
        return false;
    feed->consumer->activity = activity;
    return true;
}

bool feeds_take_frame(struct proxy *proxy, enum frame_type type, struct reader *reader)
{
    struct feed *feed =
        g_hash_table_lookup(proxy->replication->feeds, GSIZE_TO_POINTER(read_u64(reader)));
    if (feed && feed->proxy != proxy)
        return false;
    if (type == FRAME_DELIVER)
        return take_delivery(proxy, feed, reader);
    if (feed && type == FRAME_ACTIVITY)
        return take_activity(feed, reader);
    if (feed && type == FRAME_RECALLED)
        take_recalled(feed);
    return !feed || type == FRAME_RECALLED || take_answer(feed, reader);
}
