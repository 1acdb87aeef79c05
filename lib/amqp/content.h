/* content.h: the header frame of a message, and the properties in it. */
#pragma once

#include "lib/amqp/frame.h"
#include "lib/amqp/method.h"

struct amqp_content_header {
    uint16_t class_id;
    uint64_t body_size;
    struct slice properties; /* the flags and the values, as on the wire */
};

/* Does not look inside the properties. */
static inline bool amqp_content_header_decode(struct slice payload,
                                              struct amqp_content_header *header)
{
    struct reader reader = reader_of(payload);
    header->class_id = read_u16(&reader);
    read_u16(&reader); /* the weight, which has no use */
    header->body_size = read_u64(&reader);
    header->properties = reader.rest;
    return !reader.failed;
}

static inline void amqp_write_content_header(struct buffer *out, uint16_t channel,
                                             uint64_t body_size, struct slice properties)
{
    size_t payload_len = 12 + properties.len;
    uint8_t *at = buffer_extend(out, payload_len + AMQP_FRAME_OVERHEAD);
    at = amqp_store_frame_prefix(at, AMQP_FRAME_HEADER, channel, payload_len);
    at = store_u64(store_u32(at, AMQP_CLASS_BASIC << 16), body_size);
    store_u8(slice_put(at, properties), AMQP_FRAME_END);
}

/* In wire order. */
enum amqp_property {
    AMQP_CONTENT_TYPE,
    AMQP_CONTENT_ENCODING,
    AMQP_HEADERS,       /* a table */
    AMQP_DELIVERY_MODE, /* one byte */
    AMQP_PRIORITY,      /* one byte */
    AMQP_CORRELATION_ID,
    AMQP_REPLY_TO,
    AMQP_EXPIRATION,
    AMQP_MESSAGE_ID,
    AMQP_TIMESTAMP, /* eight bytes */
    AMQP_TYPE,
    AMQP_USER_ID,
    AMQP_APP_ID,
    AMQP_CLUSTER_ID,
    AMQP_PROPERTY_COUNT,
};

enum {
    AMQP_PERSISTENT = 2
};

/* Zeroed, it has no properties. Values borrow their bytes and exclude any length before them. */
struct amqp_properties {
    uint16_t flags;
    struct slice values[AMQP_PROPERTY_COUNT]; /* set only where the flag is */
};

static inline uint16_t amqp_property_flag(enum amqp_property property)
{
    return (uint16_t)(0x8000 >> property);
}

static inline bool amqp_properties_has(const struct amqp_properties *properties,
                                       enum amqp_property property)
{
    return properties->flags & amqp_property_flag(property);
}

/* Empty if absent. */
static inline struct slice amqp_properties_get(const struct amqp_properties *properties,
                                               enum amqp_property property)
{
    return amqp_properties_has(properties, property) ? properties->values[property]
                                                     : (struct slice){0};
}

/* For the delivery mode and the priority; 0 if absent. */
static inline uint8_t amqp_properties_get_byte(const struct amqp_properties *properties,
                                               enum amqp_property property)
{
    return amqp_properties_has(properties, property) ? properties->values[property].data[0] : 0;
}

static inline void amqp_properties_set(struct amqp_properties *properties,
                                       enum amqp_property property, struct slice value)
{
    properties->flags |= amqp_property_flag(property);
    properties->values[property] = value;
}

static inline void amqp_properties_unset(struct amqp_properties *properties,
                                         enum amqp_property property)
{
    properties->flags &= (uint16_t)~amqp_property_flag(property);
}

/* False, with no properties, if the bytes are malformed, the headers table included. */
bool amqp_properties_decode(struct slice wire, struct amqp_properties *properties);
void amqp_properties_encode(struct buffer *out, const struct amqp_properties *properties);
