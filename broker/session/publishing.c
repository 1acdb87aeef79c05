/* publishing.c: routes a whole message, returns it if it must, and sends publisher confirms. */
#include "broker/session/channel.h"

static void send_confirms(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, send_confirms);
    struct confirm_run run;
    while (confirms_take(channel->confirms, &run))
        channel_send(channel,
                     &(struct amqp_method){.id = run.accepted ? AMQP_BASIC_ACK : AMQP_BASIC_NACK,
                                           .delivery_tag = run.last_tag,
                                           .multiple = run.count > 1});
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

void channel_publish(struct channel *channel, struct message *message, bool mandatory)
{
    const struct vhost *vhost = channel->connection->vhost;
    struct exchange *exchange = vhost_find_exchange(vhost, message_exchange(message));
    if (G_UNLIKELY(!exchange)) {
        struct amqp_refusal refusal;
        refuse_missing(&refusal, DEFINITION_EXCHANGE, vhost, message_exchange(message));
        channel_fail(channel, &refusal);
        return;
    }
    if (G_UNLIKELY(exchange->internal)) {
        channel_refuse(channel, AMQP_ACCESS_REFUSED, "cannot publish to internal %s",
                       destination_describe(&exchange->base).text);
        return;
    }

    struct queue_list queues = dispatch_route(channel_server(channel)->dispatch, exchange, message);
    if (channel->transaction) {
        transaction_add_publish(channel, queues, message, mandatory);
        return;
    }
    if (channel->confirms)
        confirms_begin(channel->confirms);
    channel_enqueue(channel, queues, message, mandatory, channel->confirms);
}
