#include "lib/json/properties.h"

#include "lib/amqp/content.h"

const char *const property_names[AMQP_PROPERTY_COUNT + 1] = {
    "content_type",   "content_encoding", "headers",    "delivery_mode", "priority",
    "correlation_id", "reply_to",         "expiration", "message_id",    "timestamp",
    "type",           "user_id",          "app_id",     "cluster_id",
};

/* 0 unless the property is a number. */
static size_t number_bytes(enum amqp_property property)
{
    if (property == AMQP_TIMESTAMP)
        return sizeof(uint64_t);
    return property == AMQP_DELIVERY_MODE || property == AMQP_PRIORITY;
}

static json_t *value_to_json(enum amqp_property property, struct slice bytes)
{
    if (property == AMQP_HEADERS)
        return json_from_table(bytes);
    if (!number_bytes(property))
        return json_from_bytes(bytes);
    return json_from_value(
        (struct amqp_value){property == AMQP_TIMESTAMP ? AMQP_TIME : AMQP_U8, bytes});
}

json_t *properties_to_json(struct slice wire)
{
    json_t *object = json_object();
    struct amqp_properties properties;
    if (!amqp_properties_decode(wire, &properties))
        return object;
    for (enum amqp_property property = 0; property < AMQP_PROPERTY_COUNT; property++) {
        if (amqp_properties_has(&properties, property))
            json_object_set_new(object, property_names[property],
                                value_to_json(property, properties.values[property]));
    }
    return object;
}

static bool read_value(const struct input *input, enum amqp_property property, struct slice *value)
{
    size_t width = number_bytes(property);
    if (property == AMQP_HEADERS)
        return input_table(input, property_names[property], value);
    if (!width)
        return input_name(input, property_names[property], value);

    int64_t number = 0;
    if (!input_integer(input, property_names[property], 0, width == 1 ? UINT8_MAX : INT64_MAX,
                       &number))
        return false;
    uint8_t bytes[sizeof(uint64_t)];
    const uint8_t *end = store_u64(bytes, (uint64_t)number);
    *value = slice_store(slice_of(end - width, width), input->storage);
    return true;
}

bool properties_from_json(const struct input *input, struct buffer *wire)
{
    struct amqp_properties properties = {0};
    for (enum amqp_property property = 0; property < AMQP_PROPERTY_COUNT; property++) {
        struct slice value = {0};
        if (!input_member(input, property_names[property]))
            continue;
        if (!read_value(input, property, &value))
            return false;
        amqp_properties_set(&properties, property, value);
    }
    amqp_properties_encode(wire, &properties);
    return true;
}
