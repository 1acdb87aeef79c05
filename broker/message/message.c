#include "broker/message/message.h"

#include "lib/amqp/table.h"

enum {
    STORED_PERSISTENT = 1,
    STORED_HAS_DIED = 2,
    STORED_MAY_REPEAT = 4
};

static struct message *allocate(const struct message_parts *parts, size_t spare_bytes)
{
    struct message header = {
        .references = 1,
        .ttl_ms = MESSAGE_NO_TTL,
        .exchange_size = (uint8_t)parts->exchange.len,
        .routing_key_size = (uint8_t)parts->routing_key.len,
        .extra_keys_size = (uint32_t)parts->extra_keys.len,
        .properties_size = (uint32_t)parts->properties.len,
        .body_size = (uint32_t)parts->body.len,
    };
    struct message *message = g_malloc(message_footprint(&header) + spare_bytes);
    *message = header;
    uint8_t *at = slice_put(message->data, parts->exchange);
    at = slice_put(at, parts->routing_key);
    at = slice_put(at, parts->extra_keys);
    at = slice_put(at, parts->properties);
    slice_put(at, parts->body);
    return message;
}

struct message *message_new(const struct message_parts *parts)
{
    return allocate(parts, 0);
}

struct message *message_begin(const struct message_parts *parts, size_t body_room)
{
    WR_ASSERT(parts->body.len == 0);
    return allocate(parts, body_room);
}

void message_make_room(struct message **message, size_t body_room)
{
    size_t size = (*message)->body_size;
    WR_ASSERT((*message)->references == 1 && size <= body_room);
    *message = g_realloc(*message, message_footprint(*message) - size + body_room);
}

void message_extend_body(struct message *message, struct slice bytes)
{
    slice_put((uint8_t *)message_body(message).data + message->body_size, bytes);
    message->body_size += (uint32_t)bytes.len;
}

struct message *message_derive(const struct message *original, const struct message_parts *parts)
{
    struct message *message = message_new(parts);
    message->priority = original->priority;
    message->persistent = original->persistent;
    message->has_died = original->has_died;
    message->may_repeat = original->may_repeat;
    message->ttl_ms = original->ttl_ms;
    return message;
}

struct message *message_copy(const struct message *original)
{
    const struct message_parts parts = message_get_parts(original);
    return message_derive(original, &parts);
}

void message_unshare(struct message **message)
{
    struct message *original = *message;
    if (original->references > 1) {
        *message = message_copy(original);
        message_unref(original);
    }
}

struct message *message_with_header(const struct message *original, const char *name, int64_t value)
{
    struct message_parts parts = message_get_parts(original);
    struct amqp_properties properties;
    amqp_properties_decode(parts.properties, &properties);

    struct buffer headers = {0};
    amqp_table_copy_except(&headers, amqp_properties_get(&properties, AMQP_HEADERS),
                           (const char *const[]){name, NULL});
    /* Some clients read 64 bits as unsigned. */
    bool is_narrow = value < 0 && value >= INT32_MIN;
    amqp_table_put_number(&headers, name, is_narrow ? AMQP_I32 : AMQP_I64, value);
    amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&headers));
    struct buffer encoded = {0};
    amqp_properties_encode(&encoded, &properties);

    parts.properties = buffer_slice(&encoded);
    struct message *message = message_derive(original, &parts);
    buffer_free(&headers);
    buffer_free(&encoded);
    return message;
}

void message_encode(struct buffer *out, const struct message *message)
{
    struct message_parts parts = message_get_parts(message);
    buffer_append_u64(out, message->serial);
    buffer_append_u64(out, message->received_ms);
    buffer_append_u64(out, message->ttl_ms);
    buffer_append_u8(out, message->priority);
    buffer_append_u8(out, (message->persistent ? STORED_PERSISTENT : 0) |
                              (message->has_died ? STORED_HAS_DIED : 0) |
                              (message->may_repeat ? STORED_MAY_REPEAT : 0));
    buffer_append_short_string(out, parts.exchange);
    buffer_append_short_string(out, parts.routing_key);
    buffer_append_long_string(out, parts.extra_keys);
    buffer_append_long_string(out, parts.properties);
    buffer_append_long_string(out, parts.body);
}

struct message *message_decode(struct reader *reader)
{
    uint64_t serial = read_u64(reader);
    uint64_t received_ms = read_u64(reader);
    uint64_t ttl_ms = read_u64(reader);
    uint8_t priority = read_u8(reader);
    uint8_t flags = read_u8(reader);
    struct message_parts parts;
    parts.exchange = read_short_string(reader);
    parts.routing_key = read_short_string(reader);
    parts.extra_keys = read_long_string(reader);
    parts.properties = read_long_string(reader);
    parts.body = read_long_string(reader);
    if (reader->failed)
        return NULL;

    struct message *message = message_new(&parts);
    message->serial = serial;
    message->received_ms = received_ms;
    message->ttl_ms = ttl_ms;
    message->priority = priority;
    message->persistent = flags & STORED_PERSISTENT;
    message->has_died = flags & STORED_HAS_DIED;
    message->may_repeat = flags & STORED_MAY_REPEAT;
    return message;
}

struct slice message_property(const struct message *message, enum amqp_property property)
{
    struct amqp_properties properties;
    return amqp_properties_decode(message_properties(message), &properties)
               ? amqp_properties_get(&properties, property)
               : (struct slice){0};
}
