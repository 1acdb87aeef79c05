#include "lib/amqp/content.h"

#include "lib/amqp/table.h"

enum {
    UNDEFINED_FLAGS = 0x3
};

/* 0 for a value that carries its own length. */
static const uint8_t fixed_width[AMQP_PROPERTY_COUNT] = {
    [AMQP_DELIVERY_MODE] = 1,
    [AMQP_PRIORITY] = 1,
    [AMQP_TIMESTAMP] = 8,
};

bool amqp_properties_decode(struct slice wire, struct amqp_properties *properties)
{
    struct reader reader = reader_of(wire);
    uint16_t flags = read_u16(&reader);
    properties->flags = 0;
    if (flags & UNDEFINED_FLAGS)
        return false;

    for (unsigned left = flags; left;) {
        enum amqp_property property = __builtin_clz(left) - 16;
        left ^= amqp_property_flag(property);
        if (property == AMQP_HEADERS)
            properties->values[property] = amqp_read_table(&reader);
        else if (fixed_width[property])
            properties->values[property] = read_bytes(&reader, fixed_width[property]);
        else
            properties->values[property] = read_short_string(&reader);
    }
    if (reader_finished(&reader))
        properties->flags = flags;
    return reader_finished(&reader);
}

void amqp_properties_encode(struct buffer *out, const struct amqp_properties *properties)
{
    buffer_append_u16(out, properties->flags);
    for (enum amqp_property property = 0; property < AMQP_PROPERTY_COUNT; property++) {
        if (!amqp_properties_has(properties, property))
            continue;
        if (property == AMQP_HEADERS)
            buffer_append_long_string(out, properties->values[property]);
        else if (fixed_width[property])
            buffer_append(out, properties->values[property]);
        else
            buffer_append_short_string(out, properties->values[property]);
    }
}
