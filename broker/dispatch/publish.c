/* publish.c: route, enqueue, and combine the confirms. */
#include "broker/dispatch/internal.h"

static void add_handle(struct dispatch *dispatch, struct queue_handle *handle)
{
    *BUFFER_PUSH(&dispatch->handles, struct queue_handle *) = handle;
}

static void route_reply(struct dispatch *dispatch, const struct vhost *vhost, struct slice key)
{
    struct queue_handle *handle = reply_queue_find(dispatch, vhost, key);
    if (!handle)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&dispatch->handles, struct queue_handle *); i++) {
        if (*BUFFER_ITEM(&dispatch->handles, struct queue_handle *, i) == handle)
            return;
    }
    add_handle(dispatch, handle);
}

struct queue_list dispatch_route(struct dispatch *dispatch, struct exchange *exchange,
                                 const struct message *message)
{
    const struct buffer *targets = router_route(&dispatch->router, exchange, message);
    buffer_truncate(&dispatch->handles, 0);
    for (size_t i = 0; i < BUFFER_COUNT(targets, struct destination *); i++)
        add_handle(dispatch, (*BUFFER_ITEM(targets, struct destination *, i))->handle);

    if (exchange->base.name.len == 0) {
        route_reply(dispatch, exchange->base.vhost, message_routing_key(message));
        for (struct reader keys = reader_of(message_extra_keys(message)); keys.rest.len > 0;)
            route_reply(dispatch, exchange->base.vhost, read_short_string(&keys));
    }
    return queue_list_of(&dispatch->handles);
}

struct queue_list dispatch_route_due(struct dispatch *dispatch, struct exchange *exchange,
                                     const struct message *message)
{
    const struct buffer *targets = router_route(&dispatch->router, exchange, message);
    buffer_truncate(&dispatch->handles, 0);
    for (size_t i = 0; i < BUFFER_COUNT(targets, struct destination *); i++) {
        const struct destination *target = *BUFFER_ITEM(targets, struct destination *, i);
        /* A replicated one may move away from here; wherever it is, it will see `is_due`. */
        bool may_move = dispatch->homes && destination_is_replicated(target);
        add_handle(dispatch, may_move ? target->handle : dispatch_handle_for_due(dispatch, target));
    }
    return queue_list_of(&dispatch->handles);
}

const struct buffer *dispatch_last_targets(const struct dispatch *dispatch)
{
    return &dispatch->router.targets;
}

void dispatch_stamp(struct dispatch *dispatch, struct message *message)
{
    message->serial = ++dispatch->last_serial;
    message->received_ms = timetable_now_ms(dispatch->host.timetable);
}

void dispatch_publish(struct dispatch *dispatch, struct queue_list queues, struct message *message,
                      struct confirms *confirms, struct task *on_room)
{
    struct message *stamped = NULL;
    struct publication publication = {.message = message, .on_room = on_room, .stamped = &stamped};
    if (confirms) {
        publication.confirmer = confirms_confirmer(confirms);
        publication.tag = confirms_newest_tag(confirms);
    }
    dispatch_stamp(dispatch, message);

    for (size_t i = 0; i < queues.count; i++) {
        struct queue_handle *queue = queues.handles[i];
        enum publish_outcome outcome = queue->operations->publish(queue, &publication);
        if (confirms)
            confirms_count(confirms, outcome);
    }
    g_clear_pointer(&stamped, message_unref);
}
