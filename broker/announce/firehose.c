/* firehose.c: a copy of each publish and delivery in a traced vhost, for amq.rabbitmq.trace. */
#include "broker/announce/internal.h"

#include "broker/session/consumer.h"
#include "lib/json/properties.h"

struct trace {
    struct draft draft;
    struct feed *feed;
    struct exchange *exchange;
    uint8_t key[UINT8_MAX];
};

static void put_property(struct buffer *table, enum amqp_property property, struct slice value)
{
    const char *name = property_names[property];
    if (property == AMQP_HEADERS)
        amqp_table_put_table(table, name, value);
    else if (property == AMQP_TIMESTAMP)
        amqp_table_put_integer(table, name, (int64_t)load_u64(value.data));
    else if (property == AMQP_DELIVERY_MODE || property == AMQP_PRIORITY)
        amqp_table_put_integer(table, name, value.data[0]);
    else
        amqp_table_put_string(table, name, value);
}

/* Frees the contents. */
static bool try_put(struct trace *trace, struct slice name, enum amqp_type type,
                    struct buffer *contents)
{
    bool fits =
        draft_try_put(&trace->draft, name, (struct amqp_value){type, buffer_slice(contents)});
    buffer_free(contents);
    return fits;
}

static bool try_put_properties(struct trace *trace, const struct amqp_properties *properties)
{
    struct buffer table = {0};
    for (enum amqp_property property = 0; property < AMQP_PROPERTY_COUNT; property++) {
        if (amqp_properties_has(properties, property))
            put_property(&table, property, properties->values[property]);
    }
    return try_put(trace, SLICE("properties"), AMQP_TABLE, &table);
}

static void put_properties(struct trace *trace, const struct message *message)
{
    struct amqp_properties properties;
    if (!amqp_properties_decode(message_properties(message), &properties) ||
        try_put_properties(trace, &properties))
        return;
    amqp_properties_unset(&properties, AMQP_HEADERS);
    try_put_properties(trace, &properties);
}

static void append_string(struct buffer *array, struct slice string)
{
    amqp_array_put(array, (struct amqp_value){AMQP_STRING, string});
}

static void put_routing_keys(struct trace *trace, const struct message *message)
{
    struct buffer array = {0};
    append_string(&array, message_routing_key(message));
    for (struct reader keys = reader_of(message_extra_keys(message)); keys.rest.len > 0;)
        append_string(&array, read_short_string(&keys));
    try_put(trace, SLICE("routing_keys"), AMQP_ARRAY, &array);
}

/* A name too long for a routing key is cut, between two characters. */
static void set_key(struct trace *trace, struct slice prefix, struct slice name)
{
    size_t len = MIN(name.len, sizeof(trace->key) - prefix.len);
    while (len > 0 && len < name.len && (name.data[len] & 0xc0) == 0x80)
        len--;
    slice_put(slice_put(trace->key, prefix), slice_of(name.data, len));
    trace->draft.routing_key = slice_of(trace->key, prefix.len + len);
}

/* False if nobody would get it, or if the message is itself a trace. */
static bool trace_begin(struct trace *trace, struct server_observer *observer,
                        const struct channel *channel, const struct message *message)
{
    const struct connection *connection = channel->connection;
    trace->feed = &CONTAINER_OF(observer, struct announcer, trace_observer)->traces;
    if (slice_equal(message_exchange(message), SLICE(TRACE_EXCHANGE)))
        return false;
    trace->exchange = feed_admit(trace->feed, connection->vhost);
    if (!trace->exchange)
        return false;

    trace->draft = (struct draft){.exchange = TRACE_EXCHANGE, .body = message_body(message)};
    struct buffer *headers = &trace->draft.headers;
    amqp_table_put_string(headers, "exchange_name", message_exchange(message));
    amqp_table_put_string(headers, "node",
                          slice_of_string(connection_config(connection)->node_name));
    amqp_table_put_string(headers, "vhost", connection->vhost->name);
    amqp_table_put_string(headers, "connection", slice_of_string(connection->name));
    amqp_table_put_integer(headers, "channel", channel->number);
    amqp_table_put_string(headers, "user", connection->user);
    put_routing_keys(trace, message);
    put_properties(trace, message);
    return true;
}

static void on_published(struct server_observer *observer, const struct channel *channel,
                         const struct message *message, const struct buffer *targets)
{
    struct trace trace;
    if (!trace_begin(&trace, observer, channel, message))
        return;
    set_key(&trace, SLICE("publish."), message_exchange(message));
    struct buffer array = {0};
    for (size_t i = 0; i < BUFFER_COUNT(targets, struct destination *); i++) {
        const struct destination *target = *BUFFER_ITEM(targets, struct destination *, i);
        if (destination_is_queue(target))
            append_string(&array, target->name);
    }
    try_put(&trace, SLICE("routed_queues"), AMQP_ARRAY, &array);
    feed_add(trace.feed, trace.exchange, draft_finish(&trace.draft));
}

static void on_delivered(struct server_observer *observer, const struct consumer *consumer,
                         const struct delivery *delivery)
{
    struct trace trace;
    if (!trace_begin(&trace, observer, consumer->channel, delivery->message))
        return;
    set_key(&trace, SLICE("deliver."), consumer->queue_name);
    amqp_table_put_integer(&trace.draft.headers, "redelivered", delivery->redelivered);
    feed_add(trace.feed, trace.exchange, draft_finish(&trace.draft));
}

const struct server_observer firehose = {.published = on_published, .delivered = on_delivered};
