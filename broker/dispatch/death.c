#include "broker/dispatch/death.h"

#include "lib/amqp/table.h"

static const char *const reason_names[] = {
    [DEATH_REJECTED] = "rejected",
    [DEATH_EXPIRED] = "expired",
    [DEATH_MAXLEN] = "maxlen",
    [DEATH_DELIVERY_LIMIT] = "delivery_limit",
};

/* All are replaced at a first death; at a later one, the first three stay. */
static const char *const death_headers[] = {
    "x-first-death-exchange",
    "x-first-death-queue",
    "x-first-death-reason",
    "x-last-death-exchange",
    "x-last-death-queue",
    "x-last-death-reason",
    "x-death",
    NULL,
};
enum {
    FIRST_DEATH = 0,
    LAST_DEATH = 3
};

struct death {
    const struct message *message;
    const struct amqp_properties *properties;
    struct slice queue, reason;
    uint64_t now_ms;
};

/* A publisher's own x-death header is no evidence of anything. */
static struct slice history_of(const struct message *message, struct slice headers)
{
    return message->has_died ? amqp_table_get(headers, SLICE("x-death"), AMQP_ARRAY)
                             : (struct slice){0};
}

/* The routing key and the CC keys; BCC keys stay secret. */
static void put_routing_keys(struct buffer *entry, const struct death *death)
{
    struct buffer keys = {0};
    amqp_array_put(&keys, (struct amqp_value){AMQP_STRING, message_routing_key(death->message)});
    struct slice headers = amqp_properties_get(death->properties, AMQP_HEADERS);
    struct reader copies = reader_of(amqp_table_get(headers, SLICE("CC"), AMQP_ARRAY));
    struct amqp_value key;
    while (death->message->extra_keys_size > 0 && amqp_array_next(&copies, &key)) {
        if (key.type == AMQP_STRING)
            amqp_array_put(&keys, key);
    }
    amqp_table_put(entry, SLICE("routing-keys"),
                   (struct amqp_value){AMQP_ARRAY, buffer_slice(&keys)});
    buffer_free(&keys);
}

static void put_new_entry(struct buffer *entry, const struct death *death)
{
    if (amqp_properties_has(death->properties, AMQP_EXPIRATION))
        amqp_table_put_string(entry, "original-expiration",
                              death->properties->values[AMQP_EXPIRATION]);
    amqp_table_put_integer(entry, "count", 1);
    amqp_table_put_string(entry, "reason", death->reason);
    amqp_table_put_string(entry, "queue", death->queue);
    amqp_table_put_number(entry, "time", AMQP_TIME, (int64_t)(death->now_ms / 1000));
    amqp_table_put_string(entry, "exchange", message_exchange(death->message));
    put_routing_keys(entry, death);
}

static void put_repeated_entry(struct buffer *entry, struct slice earlier)
{
    struct reader count = reader_of(amqp_table_get(earlier, SLICE("count"), AMQP_I64));
    amqp_table_put_integer(entry, "count", (int64_t)read_u64(&count) + 1);
    amqp_table_copy_except(entry, earlier, (const char *const[]){"count", NULL});
}

/* Newest first, with one entry for each pair of queue and reason. */
static void put_history(struct buffer *headers, struct slice history, const struct death *death)
{
    struct buffer entry = {0};
    struct buffer others = {0};
    struct amqp_value earlier;
    for (struct reader reader = reader_of(history); amqp_array_next(&reader, &earlier);) {
        if (slice_equal(amqp_table_get_string(earlier.bytes, "queue"), death->queue) &&
            slice_equal(amqp_table_get_string(earlier.bytes, "reason"), death->reason))
            put_repeated_entry(&entry, earlier.bytes);
        else
            amqp_array_put(&others, earlier);
    }
    if (buffer_len(&entry) == 0)
        put_new_entry(&entry, death);

    struct buffer all = {0};
    amqp_array_put(&all, (struct amqp_value){AMQP_TABLE, buffer_slice(&entry)});
    buffer_append(&all, buffer_slice(&others));
    amqp_table_put(headers, SLICE("x-death"), (struct amqp_value){AMQP_ARRAY, buffer_slice(&all)});
    buffer_free(&entry);
    buffer_free(&others);
    buffer_free(&all);
}

static void put_summary(struct buffer *headers, size_t first_name, const struct death *death)
{
    amqp_table_put_string(headers, death_headers[first_name], message_exchange(death->message));
    amqp_table_put_string(headers, death_headers[first_name + 1], death->queue);
    amqp_table_put_string(headers, death_headers[first_name + 2], death->reason);
}

static void encode_properties(struct buffer *out, const struct death *death)
{
    struct slice old_headers = amqp_properties_get(death->properties, AMQP_HEADERS);
    bool is_first = !death->message->has_died;
    struct buffer headers = {0};
    buffer_reserve(&headers, old_headers.len + KIB / 2);
    amqp_table_copy_except(&headers, old_headers,
                           death_headers + (is_first ? FIRST_DEATH : LAST_DEATH));
    put_history(&headers, history_of(death->message, old_headers), death);
    if (is_first)
        put_summary(&headers, FIRST_DEATH, death);
    put_summary(&headers, LAST_DEATH, death);

    struct amqp_properties properties = *death->properties;
    amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&headers));
    amqp_properties_unset(&properties, AMQP_EXPIRATION);
    amqp_properties_encode(out, &properties);
    buffer_free(&headers);
}

struct message *death_record(const struct message *message, const struct queue_definition *queue,
                             enum death_reason reason, uint64_t now_ms)
{
    struct message_parts parts = message_get_parts(message);
    struct amqp_properties properties;
    amqp_properties_decode(parts.properties, &properties);
    struct buffer encoded = {0};
    encode_properties(&encoded, &(struct death){message, &properties, queue->base.name,
                                                slice_of_string(reason_names[reason]), now_ms});

    parts.properties = buffer_slice(&encoded);
    parts.exchange = queue->settings.dead_letter_exchange;
    if (queue->settings.has_dead_letter_routing_key) {
        parts.routing_key = queue->settings.dead_letter_routing_key;
        parts.extra_keys = (struct slice){0};
    }
    struct message *dead_letter = message_derive(message, &parts);
    dead_letter->ttl_ms = MESSAGE_NO_TTL;
    dead_letter->has_died = true;
    buffer_free(&encoded);
    return dead_letter;
}

bool death_is_cycle(const struct message *dead_letter, struct slice queue)
{
    struct reader history =
        reader_of(history_of(dead_letter, message_property(dead_letter, AMQP_HEADERS)));
    struct amqp_value entry;
    while (amqp_array_next(&history, &entry)) {
        if (slice_equal(amqp_table_get_string(entry.bytes, "reason"), SLICE("rejected")))
            return false;
        if (slice_equal(amqp_table_get_string(entry.bytes, "queue"), queue))
            return true;
    }
    return false;
}
