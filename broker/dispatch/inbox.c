#include "broker/dispatch/inbox.h"

#include "broker/dispatch/forwarder.h"
#include "broker/queue/lane.h"
#include "broker/queue/unconfirmed.h"

enum {
    SENT_PER_TURN = 512
};

struct inbox {
    struct queue_handle handle;
    struct queue_handle *queue; /* NULL once ended */
    struct loop *loop;
    struct lane_owner owner;
    struct lane lane;
    struct unconfirmed unconfirmed;
    struct forwarder *forwarder;
    struct task pump;
};

static void pump(struct task *task)
{
    struct inbox *inbox = CONTAINER_OF(task, struct inbox, pump);
    forwarder_retry(inbox->forwarder);
    for (size_t sent = 0; sent < SENT_PER_TURN; sent++) {
        struct spool *spool;
        const struct message *head = forwarder_peek(inbox->forwarder, &inbox->lane, &spool);
        if (!head)
            return;
        forwarder_send(inbox->forwarder,
                       &(struct forwarding){spool, head, .queues = {&inbox->queue, 1}});
    }
    loop_postpone(inbox->loop, task);
}

static enum publish_outcome publish(struct queue_handle *handle,
                                    const struct publication *publication)
{
    struct inbox *inbox = CONTAINER_OF(handle, struct inbox, handle);
    struct message *message = publication->message;
    if (!inbox->queue)
        return PUBLISH_ACCEPTED;
    if (lane_ready_count(&inbox->lane) + lane_hidden_count(&inbox->lane) == 0 &&
        !forwarder_is_stuck(inbox->forwarder)) {
        enum publish_outcome outcome = inbox->queue->operations->publish(inbox->queue, publication);
        if (outcome != PUBLISH_REFUSED || store_has_failed(inbox->owner.store))
            return outcome;
    }

    struct spool *spool = lane_spool_for(&inbox->lane, &inbox->owner, LANE_OVERDUE, message);
    spool_append(spool, message);
    if (publication->on_room)
        spool_await_room(spool, publication->on_room);
    loop_defer(inbox->loop, &inbox->pump);
    if (!lane_owner_stores(&inbox->owner, message))
        return PUBLISH_ACCEPTED;
    return unconfirmed_add(&inbox->unconfirmed, publication->confirmer, publication->tag,
                           UNCONFIRMED_NO_SEQ);
}

static void free_inbox(struct queue_handle *handle)
{
    g_free(CONTAINER_OF(handle, struct inbox, handle));
}

struct inbox *inbox_new(struct dispatch *dispatch, struct queue_handle *queue,
                        const struct lane_owner *owner)
{
    static const struct queue_operations operations = {.publish = publish, .free = free_inbox};
    struct inbox *inbox = g_new(struct inbox, 1);
    *inbox = (struct inbox){.handle = {&operations, 1},
                            .queue = queue,
                            .loop = dispatch->host.loop,
                            .owner = *owner,
                            .forwarder = forwarder_new(dispatch, &inbox->pump, false),
                            .pump.run = pump};
    inbox->owner.on_loaded = &inbox->pump;
    unconfirmed_init(&inbox->unconfirmed, &inbox->owner);
    return inbox;
}

void inbox_adopt(struct inbox *inbox, struct spool *recovered)
{
    lane_adopt(&inbox->lane, &inbox->owner, recovered);
    loop_defer(inbox->loop, &inbox->pump);
}

struct queue_handle *inbox_handle(struct inbox *inbox)
{
    return &inbox->handle;
}

void inbox_end(struct inbox *inbox, bool delete_messages)
{
    inbox->queue = NULL;
    forwarder_release(inbox->forwarder);
    unconfirmed_free(&inbox->unconfirmed, delete_messages);
    if (delete_messages)
        lane_delete(&inbox->lane);
    task_cancel(&inbox->pump);
    queue_handle_unref(&inbox->handle);
}
