/* frame.h: AMQP 0-9-1 framing. Parsing is in place; nothing is copied or remembered. */
#pragma once

#include "lib/base/buffer.h"

#define AMQP_PROTOCOL_HEADER SLICE("AMQP\x00\x00\x09\x01")

enum amqp_frame_type {
    AMQP_FRAME_METHOD = 1,
    AMQP_FRAME_HEADER = 2,
    AMQP_FRAME_BODY = 3,
    AMQP_FRAME_HEARTBEAT = 8,
};

enum {
    AMQP_FRAME_PREFIX_BYTES = 7, /* type, channel and payload size */
    AMQP_FRAME_OVERHEAD = 8,     /* the prefix and the end marker */
    AMQP_FRAME_END = 0xce,
    AMQP_FRAME_MAX_FLOOR = 4096, /* the smallest frame_max that peers may agree on */
};

struct amqp_frame {
    uint8_t type;
    uint16_t channel;
    struct slice payload;
};

enum amqp_frame_result {
    AMQP_FRAME_OK,
    AMQP_FRAME_INCOMPLETE,
    AMQP_FRAME_UNKNOWN_TYPE,
    AMQP_FRAME_TOO_LARGE,
    AMQP_FRAME_BAD_END,
};

/* Parses the frame at the start of input. Unless it is incomplete, the type, the channel and the
 * payload's length are set; the payload's bytes may be read only if it is OK. */
static inline enum amqp_frame_result amqp_frame_parse(struct slice input, uint32_t max_payload,
                                                      struct amqp_frame *frame)
{
    if (input.len < AMQP_FRAME_PREFIX_BYTES)
        return AMQP_FRAME_INCOMPLETE;
    frame->type = input.data[0];
    frame->channel = load_u16(input.data + 1);
    frame->payload = slice_of(input.data + AMQP_FRAME_PREFIX_BYTES, load_u32(input.data + 3));

    if (frame->payload.len > max_payload)
        return AMQP_FRAME_TOO_LARGE;
    if ((frame->type < AMQP_FRAME_METHOD || frame->type > AMQP_FRAME_BODY) &&
        frame->type != AMQP_FRAME_HEARTBEAT)
        return AMQP_FRAME_UNKNOWN_TYPE;
    if (input.len < frame->payload.len + AMQP_FRAME_OVERHEAD)
        return AMQP_FRAME_INCOMPLETE;
    return frame->payload.data[frame->payload.len] == AMQP_FRAME_END ? AMQP_FRAME_OK
                                                                     : AMQP_FRAME_BAD_END;
}

/* The whole of a parsed frame, as it was on the wire. */
static inline struct slice amqp_frame_bytes(const struct amqp_frame *frame)
{
    return slice_of(frame->payload.data - AMQP_FRAME_PREFIX_BYTES,
                    frame->payload.len + AMQP_FRAME_OVERHEAD);
}

static inline uint8_t *amqp_store_frame_prefix(uint8_t *at, enum amqp_frame_type type,
                                               uint16_t channel, size_t payload_len)
{
    return store_u32(store_u16(store_u8(at, type), channel), (uint32_t)payload_len);
}

/* For a payload of unknown size: begin, append it, then end with the offset that begin gave. */
static inline size_t amqp_frame_begin(struct buffer *out, enum amqp_frame_type type,
                                      uint16_t channel)
{
    size_t offset = buffer_len(out);
    amqp_store_frame_prefix(buffer_extend(out, AMQP_FRAME_PREFIX_BYTES), type, channel, 0);
    return offset;
}

static inline void amqp_frame_end(struct buffer *out, size_t offset)
{
    size_t payload_len = buffer_len(out) - offset - AMQP_FRAME_PREFIX_BYTES;
    store_u32(buffer_at(out, offset + 3), (uint32_t)payload_len);
    buffer_append_u8(out, AMQP_FRAME_END);
}

static inline void amqp_write_frame(struct buffer *out, enum amqp_frame_type type, uint16_t channel,
                                    struct slice payload)
{
    uint8_t *at = buffer_extend(out, payload.len + AMQP_FRAME_OVERHEAD);
    at = amqp_store_frame_prefix(at, type, channel, payload.len);
    store_u8(slice_put(at, payload), AMQP_FRAME_END);
}
