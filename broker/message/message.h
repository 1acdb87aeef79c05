/* message.h: one published message, shared by every queue that it reaches.
 *
 * It is a single allocation with its properties kept as wire bytes, and immutable once published.
 * References are counted on the loop only; a worker may read a message that the loop holds for it,
 * or create one and hand it over. */
#pragma once

#include "lib/amqp/content.h"

#define MESSAGE_NO_TTL UINT64_MAX

struct message {
    uint32_t references;
    uint32_t holders;     /* spools that keep it in memory; the store counts its size once */
    uint64_t serial;      /* order of arrival on this node since it started */
    uint64_t received_ms; /* wall clock */
    uint64_t ttl_ms;      /* the expiration property */
    uint32_t properties_size, extra_keys_size, body_size;
    uint8_t exchange_size, routing_key_size;
    uint8_t priority;
    bool persistent;
    bool has_died;   /* so its x-death header is ours, not a publisher's */
    bool may_repeat; /* it may have been sent to its queue before a crash or a failover */
    uint8_t data[];  /* exchange, routing key, extra keys, properties, body */
};

struct message_parts {
    struct slice exchange, routing_key;
    struct slice extra_keys; /* short strings: the routing keys of the CC and BCC headers */
    struct slice properties;
    struct slice body;
};

/* Returns the only reference to a transient message without a TTL. */
struct message *message_new(const struct message_parts *parts);

/* The same for a body that arrives in pieces. The caller makes room, which may move the message. */
struct message *message_begin(const struct message_parts *parts, size_t body_room);
void message_make_room(struct message **message, size_t body_room);
void message_extend_body(struct message *message, struct slice bytes);

/* Returns a message like the original, but with other parts. */
struct message *message_derive(const struct message *original, const struct message_parts *parts);

/* The same with the same parts: one that nobody shares, and that has not arrived yet. */
struct message *message_copy(const struct message *original);

/* Swaps the caller's reference for a copy, unless it is the only one. */
void message_unshare(struct message **message);

/* Returns a message like the original, but with one header set. */
struct message *message_with_header(const struct message *original, const char *name,
                                    int64_t value);

/* The stored form. Decoding returns NULL if the reader fails. */
void message_encode(struct buffer *out, const struct message *message);
struct message *message_decode(struct reader *reader);

static inline struct message *message_ref(struct message *message)
{
    message->references++;
    return message;
}

static inline void message_unref(struct message *message)
{
    if (--message->references == 0)
        g_free(message);
}

static inline struct slice message_exchange(const struct message *message)
{
    return slice_of(message->data, message->exchange_size);
}

static inline struct slice message_routing_key(const struct message *message)
{
    return slice_of(message->data + message->exchange_size, message->routing_key_size);
}

static inline struct slice message_extra_keys(const struct message *message)
{
    struct slice before = message_routing_key(message);
    return slice_of(before.data + before.len, message->extra_keys_size);
}

static inline struct slice message_properties(const struct message *message)
{
    struct slice before = message_extra_keys(message);
    return slice_of(before.data + before.len, message->properties_size);
}

static inline struct slice message_body(const struct message *message)
{
    struct slice before = message_properties(message);
    return slice_of(before.data + before.len, message->body_size);
}

static inline struct message_parts message_get_parts(const struct message *message)
{
    return (struct message_parts){message_exchange(message), message_routing_key(message),
                                  message_extra_keys(message), message_properties(message),
                                  message_body(message)};
}

/* Bytes of memory that it takes. */
static inline size_t message_footprint(const struct message *message)
{
    return sizeof(*message) + message->exchange_size + message->routing_key_size +
           message->extra_keys_size + message->properties_size + message->body_size;
}

/* Borrows from the message; empty if absent. */
struct slice message_property(const struct message *message, enum amqp_property property);
