/* relay.c: a gate's requests and consumers, each of which stands in for a feed of the proxy. */
#include "broker/replica/gate.h"

/* A request, and the consumer that it may make. */
struct relay {
    struct queue_consumer consumer;
    struct queue_request request;
    struct gate *gate;
    uint64_t feed;
    bool is_answered;
    GList among_held; /* its data is NULL unless it is held */
    uint64_t deadline_ms;
    uint64_t proof; /* if not 0, a batch whose commit shows that this node still leads */
    struct task on_commit;
    uint64_t probed_version; /* if not 0, its conditions were met, and are judged again at this */
    uint64_t sent, sent_bytes, granted, granted_bytes;
};

static void end_relay(struct gate *gate, struct relay *relay)
{
    struct queue_handle *queue = gate->queue;
    g_hash_table_steal(gate->relays, GSIZE_TO_POINTER(relay->feed));
    task_cancel(&relay->on_commit);
    if (relay->among_held.data)
        g_queue_unlink(&gate->held, &relay->among_held);
    else if (!relay->is_answered)
        queue->operations->withdraw(queue, &relay->request);
    struct leader *leader = relay->consumer.is_attached ? gate_leader(gate) : NULL;
    queue->operations->cancel(queue, &relay->consumer);
    g_free(relay);
    if (leader)
        disuse_note_consumer(leader);
}

static void resume_relay(gpointer feed G_GNUC_UNUSED, gpointer relay, gpointer queue)
{
    ((struct queue_handle *)queue)->operations->resume(queue, &((struct relay *)relay)->consumer);
}

/* A single active consumer's successor must not overtake what is still on its way to the old one,
 * or back from it. So the queue delivers nothing until the proxy has answered. */
static void await_returns(struct gate *gate)
{
    gate->awaited_returns++;
    gate->home->awaited_returns++;
    frame_end(gate_frame(gate, FRAME_CANCELLED));
}

static void note_returned(struct gate *gate, size_t count)
{
    gate->awaited_returns -= count;
    gate->home->awaited_returns -= count;
    struct gate *each;
    LIST_FOREACH (each, &gate->home->gates, link) {
        if (each->queue)
            g_hash_table_foreach(each->relays, resume_relay, each->queue);
    }
}

void relays_close(struct gate *gate)
{
    if (gate->home && gate->awaited_returns > 0)
        note_returned(gate, gate->awaited_returns);
    GHashTableIter relays;
    gpointer relay;
    while (g_hash_table_iter_init(&relays, gate->relays),
           g_hash_table_iter_next(&relays, NULL, &relay))
        end_relay(gate, relay);
    struct unacked_entry *entry;
    while ((entry = unacked_first(&gate->unacked)))
        gate->queue->operations->settle(gate->queue, unacked_remove(&gate->unacked, entry).receipt,
                                        SETTLE_REQUEUE);
    g_hash_table_destroy(gate->relays);
}

/* This node may have been deposed without knowing it, and then it can commit nothing. */
static bool seek_proof(struct relay *relay)
{
    const struct home *home = relay->gate->home;
    if (home && home->leader && home->placement.count > 1)
        relay->proof = group_request_commit(home->group);
    return relay->proof > 0;
}

static bool lacks_proof(const struct relay *relay)
{
    return relay->proof > 0 && relay->proof > group_committed(relay->gate->home->group);
}

/* Without a lease, its backlog may have been consumed long ago. */
static bool must_hold(const struct relay *relay)
{
    const struct gate *gate = relay->gate;
    if (relay->is_answered)
        return relay->probed_version ? !gate->home->placement.verdict : lacks_proof(relay);
    const struct leader *leader = gate_leader(gate);
    bool takes_messages =
        relay->request.kind == REQUEST_GET || relay->request.kind == REQUEST_PURGE;
    return leader && (disuse_is_in_question(leader) || lacks_proof(relay) ||
                      gate->home->placement.version < relay->probed_version ||
                      (takes_messages && !replication_holds_lease(gate->replication)));
}

static void keep_holding(struct relay *relay)
{
    struct home *home = relay->gate->home;
    home_review_by(home, relay->deadline_ms);
    if (lacks_proof(relay))
        group_await_commit(home->group, &relay->on_commit);
}

static void hold(struct relay *relay)
{
    relay->among_held.data = relay;
    g_queue_push_tail_link(&relay->gate->held, &relay->among_held);
    keep_holding(relay);
}

static void send_answer(struct relay *relay)
{
    const struct queue_request *request = &relay->request;
    struct gate *gate = relay->gate;
    if (request->kind != REQUEST_GET || request->status != REQUEST_OK) {
        struct frame frame = gate_frame(gate, FRAME_ANSWER);
        buffer_append_u64(frame.out, relay->feed);
        buffer_append_u8(frame.out, request->status);
        buffer_append_u64(frame.out, request->message_count);
        buffer_append_u64(frame.out, request->consumer_count);
        frame_end(frame);
    }
    if (!relay->consumer.is_attached)
        g_hash_table_remove(gate->relays, GSIZE_TO_POINTER(relay->feed));
}

static void on_commit(struct task *task)
{
    home_review_soon(CONTAINER_OF(task, struct relay, on_commit)->gate->home);
}

void relays_review(struct gate *gate)
{
    g_hash_table_foreach(gate->relays, resume_relay, gate->queue);
    GList *next;
    for (GList *place = gate->held.head; place; place = next) {
        next = place->next;
        struct relay *relay = place->data;
        bool is_held = must_hold(relay);
        if (is_held && replication_now_ms(gate->replication) < relay->deadline_ms) {
            keep_holding(relay);
            continue;
        }
        task_cancel(&relay->on_commit);
        g_queue_unlink(&gate->held, place);
        place->data = NULL;
        if (is_held)
            relay->request.status = REQUEST_UNREACHABLE;
        if (is_held || relay->is_answered)
            send_answer(relay);
        else
            gate->queue->operations->request(gate->queue, &relay->request);
    }
}

static bool has_credit(struct queue_consumer *consumer)
{
    const struct relay *relay = CONTAINER_OF(consumer, struct relay, consumer);
    return relay->sent < relay->granted && relay->sent_bytes < relay->granted_bytes &&
           (consumer->activity != ACTIVITY_SINGLE || relay->gate->home->awaited_returns == 0) &&
           replication_holds_lease(relay->gate->replication);
}

static void deliver(struct queue_consumer *consumer, const struct delivery *delivery)
{
    struct relay *relay = CONTAINER_OF(consumer, struct relay, consumer);
    struct gate *gate = relay->gate;
    relay->sent++;
    relay->sent_bytes += message_footprint(delivery->message);
    unacked_add(&gate->unacked, &(struct unacked_entry){.tag = ++gate->last_tag,
                                                        .holder = gate,
                                                        .receipt = delivery->receipt});
    /* It could overtake what has just been lost here, and the proxy is about to ask another. */
    if (gate_leader(gate) && gate_leader(gate)->is_spoilt)
        return;
    struct frame frame = gate_frame(gate, FRAME_DELIVER);
    buffer_append_u64(frame.out, relay->feed);
    buffer_append_u64(frame.out, gate->last_tag);
    buffer_append_u8(frame.out, delivery->redelivered);
    buffer_append_u64(frame.out, delivery->remaining);
    frame_add_message(&gate->replication->peers, frame, delivery->message);
    frame_end(frame);
}

/* The proxy's node hears of a deletion from its own catalog. */
static void on_ended(struct queue_consumer *consumer G_GNUC_UNUSED)
{
}

static void on_activity(struct queue_consumer *consumer)
{
    const struct relay *relay = CONTAINER_OF(consumer, struct relay, consumer);
    struct frame frame = gate_frame(relay->gate, FRAME_ACTIVITY);
    buffer_append_u64(frame.out, relay->feed);
    buffer_append_u8(frame.out, consumer->activity);
    frame_end(frame);
}

static enum verdict judge(const struct queue_request *request)
{
    bool if_empty = request->conditions & DELETE_IF_EMPTY;
    bool if_unused = request->conditions & DELETE_IF_UNUSED;
    if ((if_empty && request->message_count > 0) || (if_unused && request->consumer_count > 0))
        return VERDICT_NONE;
    if (if_empty)
        return VERDICT_EMPTY;
    return if_unused ? VERDICT_UNUSED : VERDICT_NONE;
}

/* False unless the count meets the conditions of a deletion. */
static bool seek_verdict(struct relay *relay)
{
    struct leader *leader = gate_leader(relay->gate);
    enum verdict verdict = judge(&relay->request);
    if (!leader || !verdict)
        return false;
    if (relay->probed_version) {
        disuse_condemn(leader, verdict);
    } else {
        relay->probed_version = disuse_probe(leader);
        relay->is_answered = false;
    }
    return true;
}

/* A purge is done at once, since that may be what frees the disk, but answered once committed. */
static void on_answer(struct queue_request *request)
{
    struct relay *relay = CONTAINER_OF(request, struct relay, request);
    relay->is_answered = true;
    if (relay->consumer.is_attached && gate_leader(relay->gate))
        disuse_note_consumer(gate_leader(relay->gate));
    if (request->status == REQUEST_OK &&
        (request->kind == REQUEST_PURGE ? seek_proof(relay) : seek_verdict(relay)))
        hold(relay);
    else
        send_answer(relay);
}

static bool take_request(struct gate *gate, uint64_t feed, struct reader *reader)
{
    struct relay model = {.consumer = {.has_credit = has_credit,
                                       .deliver = deliver,
                                       .on_ended = on_ended,
                                       .on_activity = on_activity,
                                       .is_relay = true},
                          .request = {.kind = read_u8(reader), .done = on_answer},
                          .gate = gate,
                          .feed = feed,
                          .deadline_ms =
                              replication_now_ms(gate->replication) + REQUEST_PATIENCE_MS,
                          .on_commit.run = on_commit};
    if (model.request.kind == REQUEST_COUNT)
        model.request.conditions = read_u8(reader);
    else
        model.consumer.exclusive = read_u8(reader);
    model.consumer.no_ack = read_u8(reader);
    model.consumer.priority = (int64_t)read_u64(reader);
    if (!reader_finished(reader) || model.request.kind > REQUEST_CONSUME ||
        !gate->queue->operations->request)
        return false;
    struct relay *relay = g_memdup2(&model, sizeof(model));
    relay->request.consumer = &relay->consumer;
    g_hash_table_insert(gate->relays, GSIZE_TO_POINTER(feed), relay);
    /* The lease may return before the news of another leader. */
    if (relay->request.kind == REQUEST_GET && !replication_holds_lease(gate->replication))
        seek_proof(relay);
    if (must_hold(relay))
        hold(relay);
    else
        gate->queue->operations->request(gate->queue, &relay->request);
    return true;
}

static bool take_feed_frame(struct gate *gate, enum frame_type type, struct reader *reader)
{
    uint64_t feed = read_u64(reader);
    struct relay *relay = g_hash_table_lookup(gate->relays, GSIZE_TO_POINTER(feed));
    if (type == FRAME_REQUEST)
        return !relay && take_request(gate, feed, reader);
    if (relay && type == FRAME_CANCEL) {
        if (relay->consumer.activity == ACTIVITY_SINGLE && unacked_first(&gate->unacked))
            await_returns(gate);
        end_relay(gate, relay); /* which may close the gate */
    } else if (relay && type == FRAME_RECALL) {
        relay->granted = 0;
        struct frame frame = gate_frame(gate, FRAME_RECALLED);
        buffer_append_u64(frame.out, feed);
        frame_end(frame);
    } else if (relay) {
        relay->granted = read_u64(reader);
        relay->granted_bytes = read_u64(reader);
        resume_relay(NULL, relay, gate->queue);
    }
    return !reader->failed;
}

static bool take_settlements(struct gate *gate, struct reader *reader)
{
    enum settlement settlement = read_u8(reader);
    uint64_t tag = read_u64(reader);
    uint64_t count = read_u64(reader);
    if (!reader_finished(reader) || settlement > SETTLE_UNSEEN)
        return false;
    for (; count > 0; count--) {
        struct unacked_entry *entry = unacked_find(&gate->unacked, tag++);
        if (!entry)
            return false;
        struct receipt receipt = unacked_remove(&gate->unacked, entry).receipt;
        gate->queue->operations->settle(gate->queue, receipt, settlement);
    }
    return true;
}

bool relays_take_frame(struct gate *gate, enum frame_type type, struct reader *reader)
{
    if (type == FRAME_SETTLE)
        return take_settlements(gate, reader);
    if (type != FRAME_RETURNED)
        return take_feed_frame(gate, type, reader);
    bool is_awaited = gate->awaited_returns > 0;
    if (is_awaited)
        note_returned(gate, 1);
    return is_awaited;
}
