#include "broker/session/consumer.h"

static struct subscription *subscription_of(struct queue_consumer *base)
{
    return CONTAINER_OF(base, struct subscription, base);
}

/* The list that is woken when the consumer may have what it lacks; NULL if it lacks nothing. */
static struct task_list *what_is_lacking(struct consumer *consumer, bool no_ack)
{
    struct channel *channel = consumer->channel;
    if (stream_pending(channel->connection->stream) >= OUTPUT_HIGH_WATER_BYTES)
        return &channel->connection->awaiting_output;
    if (!consumer->is_started || (consumer->prefetch && consumer->unacked >= consumer->prefetch))
        return &consumer->awaiting_credit;
    if (!no_ack && channel->shared_prefetch && channel->shared_unacked >= channel->shared_prefetch)
        return &channel->awaiting_credit;
    return NULL;
}

static bool has_credit(struct queue_consumer *base)
{
    struct subscription *subscription = subscription_of(base);
    struct task_list *lacking = what_is_lacking(subscription->consumer, base->no_ack);
    if (lacking)
        task_schedule(&subscription->resume, lacking);
    return !lacking;
}

static size_t room_under(size_t limit, size_t used)
{
    return limit - MIN(used, limit);
}

static size_t count_credit(struct queue_consumer *base)
{
    struct subscription *subscription = subscription_of(base);
    struct consumer *consumer = subscription->consumer;
    struct channel *channel = consumer->channel;
    size_t credit =
        consumer->prefetch ? room_under(consumer->prefetch, consumer->unacked) : SIZE_MAX;
    bool shares = !base->no_ack && channel->shared_prefetch;
    if (shares)
        credit = MIN(credit, room_under(channel->shared_prefetch, channel->shared_unacked));
    if (credit != SIZE_MAX)
        task_schedule(&subscription->resume,
                      shares ? &channel->awaiting_credit : &consumer->awaiting_credit);
    return credit;
}

static void resume(struct task *task)
{
    struct subscription *subscription = CONTAINER_OF(task, struct subscription, resume);
    subscription->queue->operations->resume(subscription->queue, &subscription->base);
}

static void await_settlement(struct subscription *subscription, struct receipt receipt)
{
    struct consumer *consumer = subscription->consumer;
    struct channel *channel = consumer->channel;
    struct timetable *timetable = channel_server(channel)->timetable;
    uint64_t now_ms = timetable_now_ms(timetable);
    unacked_add(&channel->unacked,
                &(struct unacked_entry){channel->last_delivery_tag, subscription, receipt, now_ms});
    consumer->unacked++;
    channel->shared_unacked += !consumer->is_get;
    timer_set_by(timetable, &channel->ack_timeout, now_ms + consumer->ack_timeout_ms);
}

static void deliver(struct queue_consumer *base, const struct delivery *delivery)
{
    struct subscription *subscription = subscription_of(base);
    const struct consumer *consumer = subscription->consumer;
    struct channel *channel = consumer->channel;

    /* Only the members that these two methods have: clearing the rest would cost a tenth. */
    struct amqp_method method;
    method.id = consumer->is_get ? AMQP_BASIC_GET_OK : AMQP_BASIC_DELIVER;
    method.consumer_tag = consumer->tag;
    method.delivery_tag = ++channel->last_delivery_tag;
    method.redelivered = delivery->redelivered;
    method.exchange = message_exchange(delivery->message);
    method.routing_key = message_routing_key(delivery->message);
    method.message_count =
        consumer->is_get ? wire_count(MAX(delivery->remaining + 1, consumer->shard_total) - 1) : 0;
    connection_send_message(channel->connection, channel->number, &method, delivery->message);
    channel_count(channel, traffic_of_delivery(consumer->is_get, base->no_ack), 1);
    if (G_UNLIKELY(delivery->redelivered))
        channel_count(channel, TRAFFIC_REDELIVER, 1);
    if (G_UNLIKELY(channel->connection->vhost->entry.value->tracing))
        SERVER_TELL(channel->connection->server, delivered, consumer, delivery);
    if (!base->no_ack)
        await_settlement(subscription, delivery->receipt);
}

static void cancel_if_ended(struct consumer *consumer)
{
    struct channel *channel = consumer->channel;
    if (consumer->ended_count < consumer->subscription_count || !consumer->is_started ||
        consumer->is_cancelled)
        return;
    if (channel->connection->wants_cancel_notice && channel_is_open(channel))
        channel_send(channel, &(struct amqp_method){.id = AMQP_BASIC_CANCEL,
                                                    .consumer_tag = consumer->tag,
                                                    .no_wait = true});
    consumer_cancel(consumer);
}

static void on_ended(struct queue_consumer *base)
{
    struct consumer *consumer = subscription_of(base)->consumer;
    consumer->ended_count += base->ends_on_failover ? consumer->subscription_count : 1;
    cancel_if_ended(consumer);
}

static uint64_t ack_timeout_ms(const struct channel *channel, const struct queue_settings *settings)
{
    return settings && settings->consumer_timeout_ms != QUEUE_UNLIMITED
               ? settings->consumer_timeout_ms
               : channel_server(channel)->config->consumer_timeout_ms;
}

void consumer_follow_settings(struct consumer *consumer, const struct queue_settings *settings)
{
    struct channel *channel = consumer->channel;
    uint64_t timeout_ms = ack_timeout_ms(channel, settings);
    if (timeout_ms == consumer->ack_timeout_ms)
        return;
    consumer->ack_timeout_ms = timeout_ms;
    timer_set_by(channel_server(channel)->timetable, &channel->ack_timeout, 0);
}

struct consumer *consumer_new(struct channel *channel, const struct queue_consumer *model,
                              const struct queue_settings *settings)
{
    size_t count = inquiry_queue_count(channel);
    struct consumer *consumer = g_malloc(sizeof(*consumer) + count * sizeof(struct subscription));
    *consumer = (struct consumer){.channel = channel,
                                  .prefetch = model->no_ack ? 0 : channel->consumer_prefetch,
                                  .queue_name = slice_copy(channel->subject),
                                  .ack_timeout_ms = ack_timeout_ms(channel, settings),
                                  .subscription_count = count};
    TAILQ_INIT(&consumer->awaiting_credit);

    for (size_t i = 0; i < count; i++) {
        struct subscription *subscription = &consumer->subscriptions[i];
        *subscription = (struct subscription){
            .base = *model,
            .consumer = consumer,
            .queue =
                queue_handle_ref(*BUFFER_ITEM(&channel->inquiry.queues, struct queue_handle *, i)),
            .resume.run = resume};
        subscription->base.outlasts_outage = count > 1; /* or nobody would learn of the gap */
        subscription->base.has_credit = has_credit;
        subscription->base.count_credit = count_credit;
        subscription->base.deliver = deliver;
        subscription->base.on_ended = on_ended;
    }
    return consumer;
}

void consumer_start(struct consumer *consumer)
{
    struct channel *channel = consumer->channel;
    if (!channel->consumers)
        channel->consumers = slice_table_new(NULL);
    g_hash_table_insert(channel->consumers, &consumer->tag, consumer);
    consumer->is_started = true;
    if (!channel->connection->is_internal) {
        channel->connection->server->counts.consumers++;
        SERVER_TELL(channel->connection->server, consumer_started, consumer);
    }
    wake_in_turn(channel_server(channel)->loop, &consumer->awaiting_credit);
    cancel_if_ended(consumer);
}

static void free_if_done(struct consumer *consumer)
{
    if (!consumer->is_cancelled || consumer->unacked > 0)
        return;
    for (size_t i = 0; i < consumer->subscription_count; i++)
        queue_handle_unref(consumer->subscriptions[i].queue);
    slice_free(&consumer->tag);
    slice_free(&consumer->queue_name);
    slice_free(&consumer->arguments);
    g_free(consumer);
}

void consumer_cancel(struct consumer *consumer)
{
    struct channel *channel = consumer->channel;
    if (consumer->is_started && !channel->connection->is_internal) {
        SERVER_TELL(channel->connection->server, consumer_ended, consumer);
        channel->connection->server->counts.consumers--;
    }
    consumer->is_cancelled = true;
    if (consumer->is_started)
        g_hash_table_remove(channel->consumers, &consumer->tag);
    for (size_t i = 0; i < consumer->subscription_count; i++) {
        struct subscription *subscription = &consumer->subscriptions[i];
        task_cancel(&subscription->resume);
        subscription->queue->operations->cancel(subscription->queue, &subscription->base);
    }
    if (channel->replies &&
        reply_queue_handle(channel->replies) == consumer->subscriptions[0].queue)
        g_clear_pointer(&channel->replies, reply_queue_close);
    free_if_done(consumer);
}

void consumer_note_settled(struct consumer *consumer)
{
    struct channel *channel = consumer->channel;
    struct loop *loop = channel_server(channel)->loop;
    consumer->unacked--;
    channel->shared_unacked -= !consumer->is_get;
    if (!TAILQ_EMPTY(&consumer->awaiting_credit) || !TAILQ_EMPTY(&channel->awaiting_credit)) {
        wake_in_turn(loop, &consumer->awaiting_credit);
        wake_in_turn(loop, &channel->awaiting_credit);
        /* So that it works on its next deliveries while we read what publishers have sent. */
        stream_hurry(channel->connection->stream);
    }
    free_if_done(consumer);
}
