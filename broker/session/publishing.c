/* publishing.c: routes a whole message, returns it if it must, and sends publisher confirms. */
#include "broker/session/channel.h"

static void send_confirms(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, send_confirms);
    struct confirm_run run;
    while (confirms_take(channel->confirms, &run)) {
        channel_count(channel, TRAFFIC_CONFIRM, run.accepted ? run.count : 0);
        channel_send(channel,
                     &(struct amqp_method){.id = run.accepted ? AMQP_BASIC_ACK : AMQP_BASIC_NACK,
                                           .delivery_tag = run.last_tag,
                                           .multiple = run.count > 1});
    }
}

void on_confirm_select(struct channel *channel, const struct amqp_method *method G_GNUC_UNUSED)
{
    if (channel->transaction) {
        channel_refuse(channel, AMQP_PRECONDITION_FAILED, "cannot switch from tx to confirm mode");
        return;
    }
    if (!channel->confirms) {
        channel->send_confirms.run = send_confirms;
        channel->confirms = confirms_new(channel_server(channel)->loop, &channel->send_confirms);
    }
    channel_finish(channel, &(struct amqp_method){.id = AMQP_CONFIRM_SELECT_OK});
}

void channel_stop_confirms(struct channel *channel)
{
    if (!channel->confirms)
        return;
    /* Spares the publisher sending again what is known to be safe. */
    if (channel->connection->state != CONNECTION_ENDED)
        send_confirms(&channel->send_confirms);
    g_clear_pointer(&channel->confirms, confirms_release);
}

void channel_enqueue(struct channel *channel, struct queue_list queues, struct message *message,
                     bool mandatory, struct confirms *confirms)
{
    struct connection *connection = channel->connection;
    if (queues.count == 0)
        channel_count(channel, mandatory ? TRAFFIC_RETURN_UNROUTABLE : TRAFFIC_DROP_UNROUTABLE, 1);
    if (queues.count == 0 && mandatory)
        connection_send_message(connection, channel->number,
                                &(struct amqp_method){.id = AMQP_BASIC_RETURN,
                                                      .reply_code = AMQP_NO_ROUTE,
                                                      .reply_text = SLICE("NO_ROUTE"),
                                                      .exchange = message_exchange(message),
                                                      .routing_key = message_routing_key(message)},
                                message);
    dispatch_publish(channel_server(channel)->dispatch, queues, message, confirms,
                     &connection->on_room);
    pressure_after_publish(connection, message, queues.count);
}

G_NO_INLINE static bool permit(struct channel *channel, const struct exchange *exchange,
                               struct slice name, struct amqp_refusal *refusal)
{
    const struct access access = connection_access(channel->connection);
    if (!access_check(&access, PERMISSION_WRITE, DEFINITION_EXCHANGE, name, refusal))
        return false;
    if (!exchange)
        return refuse_missing(refusal, DEFINITION_EXCHANGE, access.vhost, name);
    if (exchange->internal)
        return amqp_refuse(refusal, AMQP_ACCESS_REFUSED, "cannot publish to internal %s",
                           destination_describe(&exchange->base).text);
    channel->permitted.exchange = exchange;
    channel->permitted.topic_rule = access_topic_rule(&access, exchange);
    channel->permitted.epoch = channel->connection->server->access_epoch;
    return true;
}

void channel_refuse_publish(struct channel *channel, struct slice exchange,
                            const struct amqp_refusal *fault)
{
    const struct exchange *found = vhost_find_exchange(channel->connection->vhost, exchange);
    struct amqp_refusal refusal;
    bool is_own_fault =
        fault->code == AMQP_FRAME_ERROR || permit(channel, found, exchange, &refusal);
    channel_fail(channel, is_own_fault ? fault : &refusal);
}

G_NO_INLINE static bool check_topics(const struct entry *rule, const struct message *message,
                                     struct amqp_refusal *refusal)
{
    bool is_allowed =
        access_check_topic(rule, PERMISSION_WRITE, message_routing_key(message), refusal);
    for (struct reader keys = reader_of(message_extra_keys(message));
         is_allowed && keys.rest.len > 0;)
        is_allowed = access_check_topic(rule, PERMISSION_WRITE, read_short_string(&keys), refusal);
    return is_allowed;
}

static bool check_may_publish(struct channel *channel, const struct exchange *exchange,
                              const struct message *message)
{
    struct amqp_refusal refusal;
    bool is_known = exchange && exchange == channel->permitted.exchange &&
                    channel->permitted.epoch == channel->connection->server->access_epoch;
    return ((G_LIKELY(is_known) ||
             permit(channel, exchange, message_exchange(message), &refusal)) &&
            (G_LIKELY(!channel->permitted.topic_rule) ||
             check_topics(channel->permitted.topic_rule, message, &refusal))) ||
           channel_fail(channel, &refusal);
}

static void count_publish(struct channel *channel, struct exchange *exchange,
                          const struct message *message, size_t queue_count)
{
    struct server_counts *counts = &channel->connection->server->counts;
    size_t bucket = 0;
    while (message->body_size > message_size_bounds[bucket])
        bucket++;
    counts->sizes[bucket]++;
    counts->size_sum += message->body_size;
    if (G_UNLIKELY(channel->traffic.counts[TRAFFIC_PUBLISH] == 0))
        counts->publishers++;
    channel_count(channel, TRAFFIC_PUBLISH, 1);
    channel->connection->vhost->traffic.counts[TRAFFIC_ROUTE] += queue_count;
    exchange->publish_in++;
    exchange->publish_out += queue_count > 0;
}

void channel_publish(struct channel *channel, struct message *message, bool mandatory)
{
    struct connection *connection = channel->connection;
    struct dispatch *dispatch = channel_server(channel)->dispatch;
    struct exchange *exchange = vhost_find_exchange(connection->vhost, message_exchange(message));
    if (!check_may_publish(channel, exchange, message))
        return;

    struct queue_list queues = dispatch_route(dispatch, exchange, message);
    count_publish(channel, exchange, message, queues.count);
    if (G_UNLIKELY(connection->vhost->entry.value->tracing))
        SERVER_TELL(connection->server, published, channel, message,
                    dispatch_last_targets(dispatch));
    if (channel->transaction) {
        transaction_add_publish(channel, queues, message, mandatory);
        return;
    }
    if (channel->confirms) {
        confirms_begin(channel->confirms);
        channel_count(channel, TRAFFIC_AWAIT_CONFIRM, 1);
    }
    channel_enqueue(channel, queues, message, mandatory, channel->confirms);
}
