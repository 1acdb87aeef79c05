#include "broker/announce/draft.h"

/* Properties travel in one frame. This leaves room in the usual 128 KiB for the short headers. */
#define MAX_HEADER_BYTES (120 * KIB)

bool draft_try_put(struct draft *draft, struct slice name, struct amqp_value value)
{
    size_t start = buffer_len(&draft->headers);
    if (start + value.bytes.len > MAX_HEADER_BYTES)
        return false;
    amqp_table_put(&draft->headers, name, value);
    if (amqp_table_is_valid(slice_from(buffer_slice(&draft->headers), start)))
        return true;
    buffer_truncate(&draft->headers, start);
    return false;
}

struct message *draft_finish(struct draft *draft)
{
    static const uint8_t persistent = AMQP_PERSISTENT;
    uint8_t timestamp[sizeof(uint64_t)];
    store_u64(timestamp, draft->time_ms / 1000);

    struct amqp_properties properties = {0};
    amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&draft->headers));
    if (draft->content_type)
        amqp_properties_set(&properties, AMQP_CONTENT_TYPE, slice_of_string(draft->content_type));
    if (draft->persistent)
        amqp_properties_set(&properties, AMQP_DELIVERY_MODE, slice_of(&persistent, 1));
    if (draft->time_ms)
        amqp_properties_set(&properties, AMQP_TIMESTAMP, slice_of(timestamp, sizeof(timestamp)));
    struct buffer encoded = {0};
    amqp_properties_encode(&encoded, &properties);

    struct message *message =
        message_new(&(struct message_parts){.exchange = slice_of_string(draft->exchange),
                                            .routing_key = draft->routing_key,
                                            .properties = buffer_slice(&encoded),
                                            .body = draft->body});
    message->persistent = draft->persistent;
    buffer_free(&encoded);
    buffer_free(&draft->headers);
    return message;
}
