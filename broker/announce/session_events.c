/* session_events.c: the events for logins, connections, channels and consumers.
 * Where RabbitMQ identifies a connection or a channel by an Erlang pid, these give its name. */
#include "broker/announce/internal.h"

#include "broker/session/consumer.h"

static struct announcer *announcer_of(struct server_observer *observer)
{
    return CONTAINER_OF(observer, struct announcer, session_observer);
}

static void put_peer(struct event *event, const union address *peer)
{
    event_put_text(event, "peer_host", address_format_host(peer).text);
    event_put_integer(event, "peer_port", address_port(peer));
}

static void put_transport(struct event *event, const struct connection *connection)
{
    event_put_text(event, "host", address_format_host(stream_local(connection->stream)).text);
    event_put_integer(event, "port", address_port(stream_local(connection->stream)));
    event_put_bool(event, "ssl", connection->over_tls);
    event_put_text(event, "protocol", "AMQP 0-9-1");
}

/* HTTP logs in with every request, so only its failures are news. */
static void on_login(struct server_observer *observer, const struct login_report *report)
{
    struct event event;
    if ((!report->connection && !report->fault) ||
        !event_begin(&event, announcer_of(observer),
                     report->fault ? "user.authentication.failure" : "user.authentication.success"))
        return;
    put_peer(&event, report->peer);
    event_put_text(&event, "connection_type", "network");
    if (report->connection) {
        event_put_text(&event, "connection_name", report->connection->name);
        event_put_string(&event, "auth_mechanism", report->mechanism);
        put_transport(&event, report->connection);
    } else {
        event_put_text(&event, "protocol", "HTTP");
    }
    if (report->fault)
        event_put_text(&event, "error", report->fault);
    draft_try_put(&event.draft, SLICE("name"), (struct amqp_value){AMQP_STRING, report->user});
    event_send(&event);
}

static void put_owner(struct event *event, const struct connection *connection)
{
    event_put_string(event, "vhost", connection->vhost->name);
    event_put_string(event, "user", connection->user);
    event_put_actor(event, connection->user);
}

static void tell_of_connection(struct server_observer *observer, const char *key,
                               const struct connection *connection)
{
    struct event event;
    if (!event_begin(&event, announcer_of(observer), key))
        return;
    event_put_text(&event, "name", connection->name);
    event_put_text(&event, "pid", connection->name);
    event_put_text(&event, "node", connection_config(connection)->node_name);
    event_put_text(&event, "type", "network");
    put_owner(&event, connection);
    put_peer(&event, stream_peer(connection->stream));
    put_transport(&event, connection);
    event_put_string(&event, "auth_mechanism", connection->mechanism);
    event_put_integer(&event, "connected_at", connection->connected_ms);
    event_put_integer(&event, "timeout", connection->heartbeat_s);
    event_put_integer(&event, "frame_max", connection->frame_max);
    event_put_integer(&event, "channel_max", connection->channel_max);
    struct slice given_name =
        amqp_table_get_string(connection->client_properties, "connection_name");
    if (given_name.len)
        draft_try_put(&event.draft, SLICE("user_provided_name"),
                      (struct amqp_value){AMQP_STRING, given_name});
    event_put_table(&event, "client_properties", connection->client_properties);
    event_send(&event);
}

static void put_channel_name(struct event *event, const char *header, const struct channel *channel)
{
    g_autofree char *text = channel_name(channel);
    event_put_text(event, header, text);
}

static void tell_of_channel(struct server_observer *observer, const char *key,
                            const struct channel *channel)
{
    struct event event;
    if (!event_begin(&event, announcer_of(observer), key))
        return;
    put_channel_name(&event, "name", channel);
    put_channel_name(&event, "pid", channel);
    event_put_integer(&event, "number", channel->number);
    event_put_text(&event, "connection", channel->connection->name);
    put_owner(&event, channel->connection);
    event_send(&event);
}

static void tell_of_consumer(struct server_observer *observer, const char *key,
                             const struct consumer *consumer)
{
    struct event event;
    if (!event_begin(&event, announcer_of(observer), key))
        return;
    const struct queue_consumer *options = &consumer->subscriptions[0].base;
    event_put_string(&event, "consumer_tag", consumer->tag);
    event_put_string(&event, "queue", consumer->queue_name);
    put_channel_name(&event, "channel", consumer->channel);
    put_owner(&event, consumer->channel->connection);
    event_put_bool(&event, "ack_required", !options->no_ack);
    event_put_bool(&event, "exclusive", options->exclusive);
    event_put_integer(&event, "prefetch_count", consumer->prefetch);
    event_put_table(&event, "arguments", consumer->arguments);
    event_send(&event);
}

static void on_connection_opened(struct server_observer *observer, struct connection *connection)
{
    tell_of_connection(observer, "connection.created", connection);
}

static void on_connection_closed(struct server_observer *observer, struct connection *connection)
{
    tell_of_connection(observer, "connection.closed", connection);
}

static void on_channel_opened(struct server_observer *observer, struct channel *channel)
{
    tell_of_channel(observer, "channel.created", channel);
}

static void on_channel_closed(struct server_observer *observer, struct channel *channel)
{
    tell_of_channel(observer, "channel.closed", channel);
}

static void on_consumer_started(struct server_observer *observer, struct consumer *consumer)
{
    tell_of_consumer(observer, "consumer.created", consumer);
}

static void on_consumer_ended(struct server_observer *observer, struct consumer *consumer)
{
    tell_of_consumer(observer, "consumer.deleted", consumer);
}

const struct server_observer session_events = {.login = on_login,
                                               .connection_opened = on_connection_opened,
                                               .connection_closed = on_connection_closed,
                                               .channel_opened = on_channel_opened,
                                               .channel_closed = on_channel_closed,
                                               .consumer_started = on_consumer_started,
                                               .consumer_ended = on_consumer_ended};
