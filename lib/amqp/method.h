/* method.h: encodes and decodes the methods that methods.def lists. Pure: no I/O, no state. */
#pragma once

#include "lib/base/buffer.h"

/* The class id in the high half and the method id in the low half, as on the wire. */
enum amqp_method_id {
    AMQP_NO_METHOD = 0,
#define METHOD(constant, class_id, method_id, name, fields)                                        \
    AMQP_##constant = (class_id) << 16 | (method_id),
#include "lib/amqp/methods.def"
};

enum {
    AMQP_CLASS_CONNECTION = 10,
    AMQP_CLASS_BASIC = 60
};

/* Any method. Only the members that methods.def lists for its id have a meaning. Slices borrow
 * from the frame; a table is its entries without the length before them. */
struct amqp_method {
    enum amqp_method_id id;
    uint16_t ticket, reply_code, prefetch_count, channel_max, heartbeat;
    uint8_t version_major, version_minor;
    bool active, auto_delete, durable, exclusive, global, if_empty, if_unused, immediate, internal,
        mandatory, multiple, no_ack, no_local, no_wait, passive, redelivered, requeue;
    uint32_t failed_method, frame_max, prefetch_size, message_count, consumer_count;
    uint64_t delivery_tag;
    struct slice exchange, routing_key, consumer_tag, queue, arguments;
    struct slice exchange_type, destination, reply_text;
    struct slice peer_properties, mechanism, secret, locale, vhost;
};

enum amqp_decode_result {
    AMQP_DECODED,
    AMQP_UNKNOWN_METHOD,
    AMQP_MALFORMED_METHOD, /* too short, too long, or with a table that is not valid */
};

/* Decodes a method frame's payload. Sets the id even on failure; clears no_wait if it is absent. */
enum amqp_decode_result amqp_method_decode(struct slice payload, struct amqp_method *method);

/* Whether every short string of a decoded method is UTF-8. */
bool amqp_method_is_utf8(const struct amqp_method *method);

/* Appends a whole method frame. Short strings must fit in 255 bytes. */
void amqp_write_method(struct buffer *out, uint16_t channel, const struct amqp_method *method);

/* Such as "queue.declare_ok"; "none" for an unknown id. */
const char *amqp_method_name(enum amqp_method_id id);

static inline uint16_t amqp_method_class(enum amqp_method_id id)
{
    return (uint16_t)((uint32_t)id >> 16);
}
