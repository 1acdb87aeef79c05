/* gate.c: the leader's end of a proxy. It does to the queue what the proxy asks, and when either
 * goes, gives back what the proxy's consumers held. */
#include "broker/queue/unacked.h"
#include "broker/replica/marks.h"
#include "broker/replica/proxy.h"

enum {
    STARTING_CHECK_MS = 5,
    DISK_CHECK_MS = 500
};

struct gate {
    struct replication *replication;
    struct peer *peer;
    uint64_t token, boot, queue_id;
    struct home *home;          /* NULL for a reply queue, or for a stray */
    struct queue_handle *queue; /* a reference; NULL while it waits for this node to lead */
    bool is_listed;
    LIST_ENTRY(gate) link;

    uint64_t next_number;
    struct confirms *confirms;
    struct task on_result, on_room;

    GHashTable *relays; /* by feed */
    GQueue held;        /* of relays whose requests the queue has not been given yet */
    struct unacked unacked;
    uint64_t last_tag;
    size_t awaited_returns;
};

/* A request, and the consumer that it may make. */
struct relay {
    struct queue_consumer consumer;
    struct queue_request request;
    struct gate *gate;
    uint64_t feed;
    bool is_answered;
    GList among_held; /* its data is NULL unless it is held */
    uint64_t deadline_ms;
    uint64_t sent, sent_bytes, granted, granted_bytes;
};

static struct frame begin(const struct gate *gate, enum frame_type type)
{
    return frame_begin(&gate->replication->peers, gate->peer->id, type, gate->token);
}

/* A leader learns that its disk has stalled from a sync, so one must be asked for meanwhile. */
static void check_disk_later(const struct gate *gate)
{
    if (gate->on_room.list && gate->home)
        home_review_by(gate->home, replication_now_ms(gate->replication) + DISK_CHECK_MS);
}

/* Holding results back while the disk is behind is what slows the publishers. */
static void send_results(struct gate *gate)
{
    struct confirm_run run;
    while (!gate->on_room.list && confirms_take(gate->confirms, &run)) {
        struct frame frame = begin(gate, FRAME_RESOLVED);
        buffer_append_u64(frame.out, run.count);
        buffer_append_u8(frame.out, run.accepted);
        frame_end(frame);
    }
    check_disk_later(gate);
}

static void on_result(struct task *task)
{
    send_results(CONTAINER_OF(task, struct gate, on_result));
}

static void on_room(struct task *task)
{
    send_results(CONTAINER_OF(task, struct gate, on_room));
}

static void open_to(struct gate *gate, struct queue_handle *queue, uint64_t epoch)
{
    gate->queue = queue_handle_ref(queue);
    gate->confirms = confirms_new(gate->replication->loop, &gate->on_result);
    gate->relays = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct frame frame = begin(gate, FRAME_ATTACHED);
    buffer_append_u64(frame.out, epoch);
    frame_end(frame);
}

static void end_relay(struct gate *gate, struct relay *relay)
{
    struct queue_handle *queue = gate->queue;
    g_hash_table_steal(gate->relays, GSIZE_TO_POINTER(relay->feed));
    if (relay->among_held.data)
        g_queue_unlink(&gate->held, &relay->among_held);
    else if (!relay->is_answered)
        queue->operations->withdraw(queue, &relay->request);
    queue->operations->cancel(queue, &relay->consumer);
    g_free(relay);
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
    frame_end(begin(gate, FRAME_CANCELLED));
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

/* Cancelling the last consumer may delete the queue, which closes its gates: so it is unlisted
 * first. */
static void close_gate(struct gate *gate)
{
    g_hash_table_remove(gate->peer->gates, GSIZE_TO_POINTER(gate->token));
    if (gate->is_listed)
        LIST_REMOVE(gate, link);
    if (gate->home && gate->awaited_returns > 0)
        note_returned(gate, gate->awaited_returns);
    struct queue_handle *queue = gate->queue;
    if (queue) {
        GHashTableIter relays;
        gpointer relay;
        while (g_hash_table_iter_init(&relays, gate->relays),
               g_hash_table_iter_next(&relays, NULL, &relay))
            end_relay(gate, relay);
        struct unacked_entry *entry;
        while ((entry = unacked_first(&gate->unacked)))
            queue->operations->settle(queue, unacked_remove(&gate->unacked, entry).receipt,
                                      SETTLE_REQUEUE);
        g_hash_table_destroy(gate->relays);
        confirms_release(gate->confirms);
        task_cancel(&gate->on_room);
        queue_handle_unref(queue);
    }
    g_free(gate);
}

void gates_close(struct home *home)
{
    struct gate *gate;
    while ((gate = LIST_FIRST(&home->gates))) {
        frame_end(begin(gate, FRAME_DETACHED));
        close_gate(gate);
    }
}

void gates_close_of(struct peer *peer)
{
    GList *tokens = g_hash_table_get_keys(peer->gates);
    for (const GList *token = tokens; token; token = token->next) {
        struct gate *gate = g_hash_table_lookup(peer->gates, token->data);
        if (gate)
            close_gate(gate);
    }
    g_list_free(tokens);
}

/* Without a lease, this node may have been deposed long ago, and its backlog consumed. */
static bool must_hold(const struct gate *gate, enum request_kind kind)
{
    const struct leader *leader = gate->home ? gate->home->leader : NULL;
    bool takes_messages = kind == REQUEST_GET || kind == REQUEST_PURGE;
    return leader && (disuse_is_in_question(leader) ||
                      (takes_messages && !replication_holds_lease(gate->replication)));
}

static void review_held(struct gate *gate)
{
    GList *next;
    for (GList *place = gate->held.head; place; place = next) {
        next = place->next;
        struct relay *relay = place->data;
        bool is_held = must_hold(gate, relay->request.kind);
        if (is_held && replication_now_ms(gate->replication) < relay->deadline_ms) {
            home_review_by(gate->home, relay->deadline_ms);
            continue;
        }
        g_queue_unlink(&gate->held, place);
        place->data = NULL;
        if (is_held) {
            relay->request.status = REQUEST_UNREACHABLE;
            relay->request.done(&relay->request);
        } else {
            gate->queue->operations->request(gate->queue, &relay->request);
        }
    }
}

void gates_review(struct home *home)
{
    struct replication *replication = home->replication;
    if (!home->local)
        return;
    if (dispatch_is_starting(replication->dispatch, home->destination)) {
        home_review_by(home, replication_now_ms(replication) + STARTING_CHECK_MS);
        return;
    }
    struct gate *gate;
    LIST_FOREACH (gate, &home->gates, link) {
        if (gate->queue)
            g_hash_table_foreach(gate->relays, resume_relay, gate->queue); /* the lease is back */
        else
            open_to(gate, home->local, home->placement.epoch);
        review_held(gate);
        if (gate->on_room.list && home->leader) {
            group_request_commit(home->group);
            /* As a mirror's would, its sync waits for room: it may have nothing to write. */
            task_schedule(&replication->on_room, gate->on_room.list);
        }
        check_disk_later(gate);
    }
}

void gates_adopt_strays(struct home *home)
{
    struct gate *next;
    for (struct gate *gate = LIST_FIRST(&home->replication->strays); gate; gate = next) {
        next = LIST_NEXT(gate, link);
        if (gate->queue_id != home->id)
            continue;
        LIST_REMOVE(gate, link);
        LIST_INSERT_HEAD(&home->gates, gate, link);
        gate->home = home;
    }
}

static void open_to_replies(struct gate *gate, struct reader *reader)
{
    struct replication *replication = gate->replication;
    const struct vhost *vhost =
        catalog_find_vhost(replication->options.catalog, read_short_string(reader));
    struct slice name = read_short_string(reader);
    struct queue_handle *replies =
        vhost ? reply_queue_find(replication->dispatch, vhost, name) : NULL;
    if (replies) {
        open_to(gate, replies, 1);
        return;
    }
    struct frame frame = begin(gate, FRAME_ATTACHED);
    buffer_append_u64(frame.out, 0);
    frame_end(frame);
    close_gate(gate);
}

static void take_attach(struct replication *replication, struct peer *peer, uint64_t token,
                        struct reader *reader)
{
    struct gate *gate = g_new(struct gate, 1);
    *gate = (struct gate){.replication = replication,
                          .peer = peer,
                          .token = token,
                          .boot = read_u64(reader),
                          .on_result.run = on_result,
                          .on_room.run = on_room};
    gate->next_number = read_u64(reader);
    gate->queue_id = read_u64(reader);
    g_hash_table_insert(peer->gates, GSIZE_TO_POINTER(token), gate);
    if (gate->queue_id == 0) {
        open_to_replies(gate, reader);
        return;
    }
    gate->home = replication_find_home(replication, gate->queue_id);
    gate->is_listed = true;
    struct gate_list *list = gate->home ? &gate->home->gates : &replication->strays;
    LIST_INSERT_HEAD(list, gate, link);
    if (gate->home)
        gates_review(gate->home);
}

static enum publish_outcome sync_queue(struct gate *gate)
{
    struct queue_handle *queue = gate->queue;
    return queue->operations->sync(queue, confirms_confirmer(gate->confirms),
                                   confirms_newest_tag(gate->confirms));
}

static enum publish_outcome publish(struct gate *gate, struct message *message, unsigned flags)
{
    struct dispatch *dispatch = gate->replication->dispatch;
    struct queue_handle *queue = flags & PUBLISH_IS_DUE && gate->home
                                     ? dispatch_handle_for_due(dispatch, gate->home->destination)
                                     : gate->queue;
    message->may_repeat |= (flags & PUBLISH_IS_RESENT) != 0;
    dispatch_stamp(dispatch, message);
    return queue->operations->publish(
        queue, &(struct publication){.message = message,
                                     .confirmer = confirms_confirmer(gate->confirms),
                                     .tag = confirms_newest_tag(gate->confirms),
                                     .on_room = &gate->on_room,
                                     .is_forwarded = flags & PUBLISH_IS_FORWARDED});
}

/* Without a message it is a sync. */
static void take_numbered(struct gate *gate, struct message *message, unsigned flags)
{
    uint64_t number = gate->next_number++;
    struct mark unused = {0};
    struct mark *mark =
        gate->home ? marks_open(&gate->home->marks, gate->peer->id, gate->boot) : &unused;
    confirms_begin(gate->confirms);

    enum publish_outcome outcome;
    if (message && number > mark->seen)
        outcome = publish(gate, message, flags);
    else if (message && number <= mark->last_refused)
        outcome = PUBLISH_REFUSED; /* it may have been, and a refusal promises nothing */
    else
        outcome = sync_queue(gate);
    if (outcome == PUBLISH_REFUSED)
        mark->last_refused = MAX(mark->last_refused, number);
    mark->seen = MAX(mark->seen, number);
    confirms_count(gate->confirms, outcome);
}

static bool take_publish(struct gate *gate, struct reader *reader)
{
    unsigned flags = read_u8(reader);
    struct message *sent = frame_read_message(&gate->replication->peers, gate->peer->id, reader);
    if (!sent)
        return false;
    /* Publishing stamps it, so it must not be shared. */
    struct message *copy = sent->references > 1 ? message_copy(sent) : NULL;
    take_numbered(gate, copy ? copy : sent, flags);
    g_clear_pointer(&copy, message_unref);
    message_unref(sent);
    return true;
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
    if (gate->home && gate->home->leader && gate->home->leader->is_spoilt)
        return;
    struct frame frame = begin(gate, FRAME_DELIVER);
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
    struct frame frame = begin(relay->gate, FRAME_ACTIVITY);
    buffer_append_u64(frame.out, relay->feed);
    buffer_append_u8(frame.out, consumer->activity);
    frame_end(frame);
}

static void on_answer(struct queue_request *request)
{
    struct relay *relay = CONTAINER_OF(request, struct relay, request);
    struct gate *gate = relay->gate;
    relay->is_answered = true;
    if (request->kind != REQUEST_GET || request->status != REQUEST_OK) {
        struct frame frame = begin(gate, FRAME_ANSWER);
        buffer_append_u64(frame.out, relay->feed);
        buffer_append_u8(frame.out, request->status);
        buffer_append_u64(frame.out, request->message_count);
        buffer_append_u64(frame.out, request->consumer_count);
        frame_end(frame);
    }
    if (!relay->consumer.is_attached)
        g_hash_table_remove(gate->relays, GSIZE_TO_POINTER(relay->feed));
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
                          .feed = feed};
    model.consumer.exclusive = read_u8(reader);
    model.consumer.no_ack = read_u8(reader);
    model.consumer.priority = (int64_t)read_u64(reader);
    if (!reader_finished(reader) || model.request.kind > REQUEST_CONSUME ||
        !gate->queue->operations->request)
        return false;
    struct relay *relay = g_memdup2(&model, sizeof(model));
    relay->request.consumer = &relay->consumer;
    g_hash_table_insert(gate->relays, GSIZE_TO_POINTER(feed), relay);
    if (must_hold(gate, relay->request.kind)) {
        relay->deadline_ms = replication_now_ms(gate->replication) + REQUEST_PATIENCE_MS;
        relay->among_held.data = relay;
        g_queue_push_tail_link(&gate->held, &relay->among_held);
        home_review_by(gate->home, relay->deadline_ms);
    } else {
        gate->queue->operations->request(gate->queue, &relay->request);
    }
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
        struct frame frame = begin(gate, FRAME_RECALLED);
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

/* A leader that hears of its successor steps down first, so as not to promote a standby consumer.
 */
static void take_detach(struct gate *gate, uint64_t epoch)
{
    struct leader *leader = gate->home ? gate->home->leader : NULL;
    if (leader && epoch > leader->epoch) {
        leader->is_spoilt = true;
        home_review_soon(gate->home);
    } else {
        close_gate(gate);
    }
}

bool gate_take_frame(struct replication *replication, struct peer *peer, enum frame_type type,
                     uint64_t token, struct reader *reader)
{
    struct gate *gate = g_hash_table_lookup(peer->gates, GSIZE_TO_POINTER(token));
    if (type == FRAME_ATTACH) {
        if (!gate)
            take_attach(replication, peer, token, reader);
        return !gate && !reader->failed;
    }
    if (!gate)
        return true;
    if (type == FRAME_DETACH) {
        take_detach(gate, read_u64(reader));
        return true;
    }
    if (!gate->queue)
        return false;
    if (type == FRAME_PUBLISH)
        return take_publish(gate, reader);
    if (type == FRAME_SETTLE)
        return take_settlements(gate, reader);
    if (type == FRAME_RETURNED) {
        bool is_awaited = gate->awaited_returns > 0;
        if (is_awaited)
            note_returned(gate, 1);
        return is_awaited;
    }
    if (type != FRAME_SYNC)
        return take_feed_frame(gate, type, reader);
    take_numbered(gate, NULL, 0);
    return true;
}
