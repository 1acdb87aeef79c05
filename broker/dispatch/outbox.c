#include "broker/dispatch/outbox.h"

#include "broker/dispatch/death.h"
#include "broker/dispatch/forwarder.h"
#include "lib/base/log.h"

#include <inttypes.h>

enum {
    MOST_WAITING = 100000,
    SENT_PER_TURN = 512
};

struct outbox {
    struct dispatch *dispatch;
    const struct vhost *vhost;
    struct slice queue_name;
    struct lane_owner owner;
    struct lane lane;
    struct forwarder *forwarder;
    struct task pump;
    struct buffer targets;
    size_t arrivals; /* since the last pump, which must keep up with them */
    uint64_t unroutable, cyclic;
    bool released;
};

/* Logs the first, the tenth, the hundredth and so on. */
static void count_dropped(struct outbox *outbox, bool is_cyclic, const char *why)
{
    struct dispatch_counts *totals = &outbox->dispatch->counts;
    uint64_t *count = is_cyclic ? &outbox->cyclic : &outbox->unroutable;
    ++*(is_cyclic ? &totals->cyclic_dead_letters : &totals->unroutable_dead_letters);
    uint64_t leading = ++*count;
    while (leading % 10 == 0)
        leading /= 10;
    if (leading == 1)
        log_warning("dropped %" PRIu64 " dead letter(s) of %s so far: %s", *count,
                    resource_describe(DEFINITION_QUEUE, outbox->vhost, outbox->queue_name).text,
                    why);
}

static void find_targets(struct outbox *outbox, const struct message *message)
{
    buffer_truncate(&outbox->targets, 0);
    struct exchange *exchange = vhost_find_exchange(outbox->vhost, message_exchange(message));
    if (!exchange) {
        count_dropped(outbox, false, "its dead-letter exchange does not exist");
        return;
    }
    const struct buffer *routed = router_route(&outbox->dispatch->router, exchange, message);
    if (buffer_len(routed) == 0)
        count_dropped(outbox, false, "its dead-letter exchange routes them nowhere");
    for (size_t i = 0; i < BUFFER_COUNT(routed, struct destination *); i++) {
        const struct destination *target = *BUFFER_ITEM(routed, struct destination *, i);
        if (destination_is_queue(target) && death_is_cycle(message, target->name))
            count_dropped(outbox, true, "they go round in a cycle with no rejection");
        else
            *BUFFER_PUSH(&outbox->targets, struct queue_handle *) = target->handle;
    }
}

static bool send_next(struct outbox *outbox)
{
    struct spool *spool;
    const struct message *head = forwarder_peek(outbox->forwarder, &outbox->lane, &spool);
    if (!head)
        return false;
    find_targets(outbox, head);
    forwarder_send(outbox->forwarder,
                   &(struct forwarding){spool, head, .queues = queue_list_of(&outbox->targets)});
    return true;
}

static void pump(struct task *task)
{
    struct outbox *outbox = CONTAINER_OF(task, struct outbox, pump);
    size_t budget = MAX(SENT_PER_TURN, outbox->arrivals + 1);
    outbox->arrivals = 0;
    forwarder_retry(outbox->forwarder);
    while (budget > 0 && send_next(outbox))
        budget--;
    if (budget == 0) {
        loop_postpone(outbox->dispatch->host.loop, task);
    } else if (outbox->released &&
               (lane_live_count(&outbox->lane) == 0 || forwarder_is_refused(outbox->forwarder))) {
        g_hash_table_remove(outbox->dispatch->outboxes, outbox);
        outbox_delete(outbox);
    }
}

struct outbox *outbox_new(struct dispatch *dispatch, const struct queue_definition *queue,
                          const struct lane_owner *owner)
{
    struct outbox *outbox = g_new(struct outbox, 1);
    *outbox = (struct outbox){.dispatch = dispatch,
                              .vhost = queue->base.vhost,
                              .queue_name = slice_copy(queue->base.name),
                              .owner = *owner,
                              .forwarder = forwarder_new(dispatch, &outbox->pump, false),
                              .pump.run = pump};
    outbox->owner.on_loaded = &outbox->pump;
    g_hash_table_add(dispatch->outboxes, outbox);
    return outbox;
}

void outbox_adopt(struct outbox *outbox, struct spool *recovered)
{
    lane_adopt(&outbox->lane, &outbox->owner, recovered);
    loop_defer(outbox->dispatch->host.loop, &outbox->pump);
}

void outbox_add(struct outbox *outbox, const struct queue_definition *queue,
                const struct message *message, enum death_reason reason, bool may_repeat,
                struct task *on_room)
{
    struct dispatch *dispatch = outbox->dispatch;
    struct message *dead_letter =
        death_record(message, queue, reason, timetable_now_ms(dispatch->host.timetable));
    dead_letter->may_repeat |= may_repeat;
    dispatch_stamp(dispatch, dead_letter);
    struct spool *spool =
        lane_spool_for(&outbox->lane, &outbox->owner, LANE_DEAD_LETTERS, dead_letter);
    spool_append(spool, dead_letter);
    message_unref(dead_letter);
    outbox->arrivals++;
    dispatch->counts.dead_letters[reason]++;
    if (on_room)
        spool_await_room(spool, on_room);
    loop_defer(dispatch->host.loop, &outbox->pump);
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return lane_live_count(&outbox->lane) == 0;
}

bool outbox_is_backed_up(const struct outbox *outbox)
{
    return lane_live_count(&outbox->lane) >= MOST_WAITING && forwarder_is_stuck(outbox->forwarder);
}

void outbox_release(struct outbox *outbox)
{
    outbox->released = true;
    loop_defer(outbox->dispatch->host.loop, &outbox->pump);
}

const struct vhost *outbox_vhost(const struct outbox *outbox)
{
    return outbox->vhost;
}

void outbox_delete(struct outbox *outbox)
{
    lane_delete(&outbox->lane);
    outbox_close(outbox);
}

void outbox_close(struct outbox *outbox)
{
    forwarder_release(outbox->forwarder);
    task_cancel(&outbox->pump);
    slice_free(&outbox->queue_name);
    buffer_free(&outbox->targets);
    g_free(outbox);
}
