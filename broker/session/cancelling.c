/* cancelling.c: basic.cancel. Clients expect an auto-delete queue to be gone once its last consumer
 * is cancelled, and declare it again at once. In a cluster its leader deletes it a moment later, so
 * cancel-ok waits for that. */
#include "broker/session/consumer.h"

enum {
    CHECK_MS = 1,
    PATIENCE_MS = 2000
};

struct cancellation {
    struct channel *channel;
    struct slice tag;
    uint64_t queue_id, deadline_ms;
    struct timer check;
};

void cancellation_forget(struct channel *channel)
{
    if (!channel->cancellation)
        return;
    timer_cancel(&channel->cancellation->check);
    slice_free(&channel->cancellation->tag);
    g_clear_pointer(&channel->cancellation, g_free);
}

static void answer(struct channel *channel)
{
    struct slice tag = channel->cancellation->tag;
    channel->cancellation->tag = (struct slice){0};
    cancellation_forget(channel);
    channel_finish(channel, &(struct amqp_method){.id = AMQP_BASIC_CANCEL_OK, .consumer_tag = tag});
    slice_free(&tag);
}

static void await_deletion(struct task *task)
{
    struct cancellation *cancellation = CONTAINER_OF(task, struct cancellation, check.task);
    const struct server_options *server = channel_server(cancellation->channel);
    uint64_t now_ms = timetable_now_ms(server->timetable);
    if (catalog_find_by_id(server->catalog, cancellation->queue_id) &&
        now_ms < cancellation->deadline_ms)
        timer_set_by(server->timetable, &cancellation->check, now_ms + CHECK_MS);
    else
        answer(cancellation->channel);
}

static void on_counted(struct channel *channel)
{
    if (channel->inquiry.status == REQUEST_UNREACHABLE || channel->inquiry.consumer_count > 0) {
        answer(channel);
        return;
    }
    channel->cancellation->deadline_ms =
        timetable_now_ms(channel_server(channel)->timetable) + PATIENCE_MS;
    await_deletion(&channel->cancellation->check.task);
}

void on_basic_cancel(struct channel *channel, const struct amqp_method *method)
{
    struct consumer *consumer = channel_find_consumer(channel, method->consumer_tag);
    const struct queue_definition *queue =
        consumer && channel_server(channel)->cluster
            ? vhost_find_queue(channel->connection->vhost, consumer->queue_name)
            : NULL;
    channel->cancellation = g_new(struct cancellation, 1);
    *channel->cancellation =
        (struct cancellation){.channel = channel,
                              .tag = slice_copy(method->consumer_tag),
                              .queue_id = queue ? queue->base.definition.id : 0,
                              .check.task.run = await_deletion};
    bool may_end_queue = queue && queue->base.auto_delete;
    if (may_end_queue)
        inquiry_add_queue(channel, queue->base.handle);
    if (consumer)
        consumer_cancel(consumer);
    if (may_end_queue)
        inquiry_start(channel, REQUEST_COUNT, on_counted);
    else
        answer(channel);
}
