/* gate.c: opens a gate once its queue runs here, and gives the queue each publish once. */
#include "broker/replica/gate.h"

#include "broker/replica/marks.h"
#include "broker/replica/proxy.h"

enum {
    STARTING_CHECK_MS = 5,
    DISK_CHECK_MS = 500
};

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
        struct frame frame = gate_frame(gate, FRAME_RESOLVED);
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
    struct frame frame = gate_frame(gate, FRAME_ATTACHED);
    buffer_append_u64(frame.out, epoch);
    frame_end(frame);
}

/* Cancelling the last consumer may delete the queue, which closes its gates: so it is unlisted
 * first. */
static void close_gate(struct gate *gate)
{
    g_hash_table_remove(gate->peer->gates, GSIZE_TO_POINTER(gate->token));
    if (gate->is_listed)
        LIST_REMOVE(gate, link);
    if (gate->queue) {
        relays_close(gate);
        confirms_release(gate->confirms);
        task_cancel(&gate->on_room);
        queue_handle_unref(gate->queue);
    }
    g_free(gate);
}

void gates_close(struct home *home, bool is_deleted)
{
    struct gate *gate;
    while ((gate = LIST_FIRST(&home->gates))) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): closing a gate unlists it. */
        struct frame frame = gate_frame(gate, FRAME_DETACHED);
        buffer_append_u8(frame.out, is_deleted);
        frame_end(frame);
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
            relays_review(gate);
        else
            open_to(gate, home->local, home->placement.epoch);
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
    struct frame frame = gate_frame(gate, FRAME_ATTACHED);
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
    if (gate_leader(gate) && disuse_refuses_publishes(gate_leader(gate)))
        return PUBLISH_REFUSED;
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
    message_unshare(&sent); /* publishing stamps it */
    take_numbered(gate, sent, flags);
    message_unref(sent);
    return true;
}

/* A leader that hears of its successor steps down first, so that it promotes no standby. */
static void take_detach(struct gate *gate, uint64_t epoch)
{
    struct leader *leader = gate_leader(gate);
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
    if (type != FRAME_SYNC)
        return relays_take_frame(gate, type, reader);
    take_numbered(gate, NULL, 0);
    return true;
}
