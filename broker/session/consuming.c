/* consuming.c: basic.qos, consume, cancel and get. */
#include "broker/session/consumer.h"

#include "lib/amqp/table.h"

#include <inttypes.h>

void on_basic_qos(struct channel *channel, const struct amqp_method *method)
{
    if (method->prefetch_size != 0) {
        channel_refuse(channel, AMQP_NOT_IMPLEMENTED, "prefetch_size!=0 (%u)",
                       method->prefetch_size);
        return;
    }
    /* As in RabbitMQ, a limit for each consumer also lifts the one that they share. */
    channel->shared_prefetch = method->global ? method->prefetch_count : 0;
    if (!method->global)
        channel->consumer_prefetch = method->prefetch_count;
    wake_in_turn(channel_server(channel)->loop, &channel->awaiting_credit);
    channel_send(channel, &(struct amqp_method){.id = AMQP_BASIC_QOS_OK});
}

size_t channel_consumer_count(const struct channel *channel)
{
    return channel->consumers ? g_hash_table_size(channel->consumers) : 0;
}

struct consumer *channel_find_consumer(const struct channel *channel, struct slice tag)
{
    return channel->consumers ? slice_table_get(channel->consumers, tag) : NULL;
}

static void finish_consume(struct channel *channel)
{
    if (channel->inquiry.status == REQUEST_IN_EXCLUSIVE_USE) {
        channel_refuse(channel, AMQP_ACCESS_REFUSED, "%s in exclusive use",
                       channel_describe_subject(channel).text);
        return;
    }
    struct consumer *consumer = g_steal_pointer(&channel->inquiry.consumer);
    channel_finish(
        channel, &(struct amqp_method){.id = AMQP_BASIC_CONSUME_OK, .consumer_tag = consumer->tag});
    consumer_start(consumer);
}

static bool open_reply_queue(struct channel *channel, const struct amqp_method *method)
{
    if (!method->no_ack)
        return channel_refuse(channel, AMQP_PRECONDITION_FAILED,
                              "reply consumer cannot acknowledge");
    if (channel->replies)
        return channel_refuse(channel, AMQP_PRECONDITION_FAILED, "reply consumer already set");
    channel_set_subject(channel, method->queue);
    channel->replies =
        reply_queue_open(channel_server(channel)->dispatch, channel->connection->vhost);
    inquiry_add_queue(channel, reply_queue_handle(channel->replies));
    return true;
}

void on_basic_consume(struct channel *channel, const struct amqp_method *method)
{
    struct slice name = method->queue;
    if (!channel_expand_queue_name(channel, &name)) /* as in RabbitMQ, this is refused first */
        return;
    if (channel_find_consumer(channel, method->consumer_tag)) {
        channel_refuse(channel, AMQP_NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'",
                       SLICE_ARG(method->consumer_tag));
        return;
    }
    uint64_t limit = channel_server(channel)->config->consumer_max_per_channel;
    if (channel_consumer_count(channel) >= limit) {
        channel_refuse(channel, AMQP_NOT_ALLOWED,
                       "reached maximum (%" PRIu64 ") of consumers per channel", limit);
        return;
    }

    struct queue_consumer model = {.exclusive = method->exclusive,
                                   .no_ack = method->no_ack,
                                   .ends_on_failover = amqp_table_get_bool(
                                       method->arguments, SLICE("x-cancel-on-ha-failover"))};
    const struct queue_definition *queue = NULL;
    struct amqp_refusal refusal;
    if (slice_equal(method->queue, SLICE(REPLY_TO_NAME))) {
        if (!open_reply_queue(channel, method))
            return;
    } else if (!(queue = inquiry_find_queues_to_read(channel, name))) {
        return;
    } else if (!consumer_arguments_parse(method->arguments, &queue->settings,
                                         channel_describe_subject(channel).text, &model.priority,
                                         &refusal)) {
        channel_fail(channel, &refusal);
        return;
    }

    struct consumer *consumer = consumer_new(channel, &model, queue ? &queue->settings : NULL);
    consumer->tag =
        slice_copy(method->consumer_tag.len ? method->consumer_tag
                                            : slice_of_string(generate_name("amq.ctag-").text));
    if (method->arguments.len > 0)
        consumer->arguments = slice_copy(method->arguments);
    channel->inquiry.consumer = consumer;
    inquiry_start(channel, REQUEST_CONSUME, finish_consume);
}

void on_basic_cancel(struct channel *channel, const struct amqp_method *method)
{
    struct consumer *consumer = channel_find_consumer(channel, method->consumer_tag);
    if (consumer)
        consumer_cancel(consumer);
    channel_finish(channel, &(struct amqp_method){.id = AMQP_BASIC_CANCEL_OK,
                                                  .consumer_tag = method->consumer_tag});
}

static void finish_get(struct channel *channel)
{
    bool is_empty = channel->inquiry.status == REQUEST_EMPTY;
    channel_count(channel, TRAFFIC_GET_EMPTY, is_empty);
    consumer_cancel(g_steal_pointer(&channel->inquiry.consumer));
    channel_finish(channel, is_empty ? &(struct amqp_method){.id = AMQP_BASIC_GET_EMPTY} : NULL);
}

static void get_from_counted_shards(struct channel *channel)
{
    struct consumer *consumer = channel->inquiry.consumer;
    consumer->shard_total = channel->inquiry.message_count;
    for (size_t i = 0; i < consumer->subscription_count; i++)
        inquiry_add_queue(channel, consumer->subscriptions[i].queue);
    inquiry_start(channel, REQUEST_GET, finish_get);
}

void on_basic_get(struct channel *channel, const struct amqp_method *method)
{
    const struct queue_definition *queue = inquiry_find_queues_to_read(channel, method->queue);
    if (!queue)
        return;
    channel->inquiry.consumer =
        consumer_new(channel, &(struct queue_consumer){.no_ack = method->no_ack}, &queue->settings);
    channel->inquiry.consumer->is_get = true;
    if (inquiry_queue_count(channel) > 1)
        inquiry_start(channel, REQUEST_COUNT, get_from_counted_shards);
    else
        inquiry_start(channel, REQUEST_GET, finish_get);
}

void channel_cancel_consumers(struct channel *channel)
{
    if (!channel->consumers)
        return;
    /* Cancelling one can delete its queue, but ends no other consumer: it was the last. */
    GList *consumers = g_hash_table_get_values(channel->consumers);
    g_list_free_full(consumers, (GDestroyNotify)consumer_cancel);
    g_clear_pointer(&channel->consumers, g_hash_table_destroy);
}
