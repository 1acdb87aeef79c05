/* frames.c: splits a connection's input into frames, and sends each where it belongs. */
#include "broker/session/channel.h"

#include "lib/amqp/table.h"

/* Before logging in, a client has no reason to send more. */
#define HANDSHAKE_FRAME_MAX (8 * KIB)

bool connection_decode(struct connection *connection, const struct amqp_frame *frame,
                       struct amqp_method *method)
{
    enum amqp_decode_result result = amqp_method_decode(frame->payload, method);
    if (result == AMQP_UNKNOWN_METHOD)
        connection_refuse(connection, method->id, AMQP_NOT_IMPLEMENTED, "unknown method %u/%u",
                          amqp_method_class(method->id), (uint16_t)method->id);
    else if (result == AMQP_MALFORMED_METHOD)
        connection_refuse(connection, method->id, AMQP_FRAME_ERROR,
                          "cannot decode %s: its arguments are malformed, or a table is nested "
                          "more than %d deep",
                          amqp_method_name(method->id), AMQP_TABLE_MAX_DEPTH);
    else if (method->id != AMQP_BASIC_PUBLISH && !amqp_method_is_utf8(method))
        connection_refuse(connection, AMQP_NO_METHOD, AMQP_FRAME_ERROR,
                          "Malformed UTF-8 in shortstr");
    else
        return true;
    return false;
}

static bool is_method(const struct amqp_frame *frame, enum amqp_method_id id)
{
    return frame->type == AMQP_FRAME_METHOD && frame->payload.len >= sizeof(uint32_t) &&
           load_u32(frame->payload.data) == id;
}

static void acknowledge_close(struct connection *connection)
{
    connection_send(connection, 0, &(struct amqp_method){.id = AMQP_CONNECTION_CLOSE_OK});
    connection_end(connection, LOG_LEVEL_INFO, "the client closed it");
}

static void take_while_closing(struct connection *connection, const struct amqp_frame *frame)
{
    if (frame->channel == 0 && is_method(frame, AMQP_CONNECTION_CLOSE))
        acknowledge_close(connection);
    else if (frame->channel == 0 && is_method(frame, AMQP_CONNECTION_CLOSE_OK))
        connection_end(connection, LOG_LEVEL_DEBUG, "the client acknowledged");
}

/* False if the frame has to be offered again later. */
static bool take_connection_method(struct connection *connection, const struct amqp_frame *frame)
{
    struct amqp_method method;
    if (!connection_decode(connection, frame, &method))
        return true;

    if (method.id == AMQP_CONNECTION_CLOSE && connection->busy_channels > 0) {
        connection_pause(connection, PAUSE_CHANNELS); /* what was sent before it comes first */
        return false;
    }
    if (method.id == AMQP_CONNECTION_CLOSE) {
        acknowledge_close(connection);
    } else if (connection->state != CONNECTION_RUNNING) {
        handshake_take_method(connection, &method);
    } else if (method.id == AMQP_CONNECTION_UPDATE_SECRET) {
        handshake_update_secret(connection);
    } else {
        connection_refuse(connection, method.id, AMQP_CHANNEL_ERROR,
                          "unexpected method in connection state running");
    }
    return true;
}

G_NO_INLINE static bool take_connection_frame(struct connection *connection,
                                              const struct amqp_frame *frame)
{
    if (connection->state == CONNECTION_CLOSING)
        take_while_closing(connection, frame);
    else if (frame->channel == 0 && frame->type == AMQP_FRAME_METHOD)
        return take_connection_method(connection, frame);
    else if (frame->type == AMQP_FRAME_HEARTBEAT && frame->payload.len > 0)
        connection_refuse(connection, AMQP_NO_METHOD, AMQP_FRAME_ERROR,
                          "a heartbeat has no payload");
    else if (frame->channel != 0 || frame->type != AMQP_FRAME_HEARTBEAT)
        connection_refuse(connection, AMQP_NO_METHOD, AMQP_UNEXPECTED_FRAME,
                          "type %u, not expected on channel %u", frame->type, frame->channel);
    return true;
}

static bool take_frame(struct connection *connection, const struct amqp_frame *frame)
{
    if (G_UNLIKELY(frame->channel == 0 || connection->state != CONNECTION_RUNNING ||
                   frame->type == AMQP_FRAME_HEARTBEAT))
        return take_connection_frame(connection, frame);
    if (G_UNLIKELY(connection->server->alarm) && is_method(frame, AMQP_BASIC_PUBLISH)) {
        pressure_block(connection);
        return false;
    }
    channel_take_frame(connection, frame);
    return true;
}

/* There is no telling where the next frame starts, so the client's reply cannot be awaited. */
COLD static void refuse_framing(struct connection *connection, enum amqp_frame_result result,
                                const struct amqp_frame *frame, uint32_t frame_max)
{
    if (result == AMQP_FRAME_TOO_LARGE)
        connection_refuse(connection, AMQP_NO_METHOD, AMQP_FRAME_ERROR,
                          "type %u: {frame_too_large,%zu,%u}", frame->type, frame->payload.len,
                          frame_max - AMQP_FRAME_OVERHEAD);
    else
        connection_refuse(connection, AMQP_NO_METHOD, AMQP_FRAME_ERROR, "type %u: %s", frame->type,
                          result == AMQP_FRAME_BAD_END ? "invalid_frame_end_marker"
                                                       : "unknown_frame");
    connection_end(connection, LOG_LEVEL_DEBUG, "its framing is broken");
}

size_t connection_take_input(void *context, struct slice input)
{
    struct connection *connection = context;
    const struct server_options *options = &connection->server->options;
    size_t used = 0;
    if (options->cluster)
        options->cluster->before_input(options->context);
    standing_count_bytes(connection);
    if (connection->state == CONNECTION_AWAITS_HEADER)
        used = handshake_take_header(connection, input);

    while (connection->state != CONNECTION_AWAITS_HEADER && connection->state != CONNECTION_ENDED &&
           !connection->paused) {
        /* Like RabbitMQ, allow for clients that forget the overhead in frame_max. */
        uint32_t frame_max =
            connection->user.data ? connection->frame_max : (uint32_t)HANDSHAKE_FRAME_MAX;
        struct amqp_frame frame;
        enum amqp_frame_result result =
            amqp_frame_parse(slice_from(input, used), frame_max, &frame);
        if (result == AMQP_FRAME_INCOMPLETE)
            break;
        if (result != AMQP_FRAME_OK)
            refuse_framing(connection, result, &frame, frame_max);
        else if (take_frame(connection, &frame))
            used += frame.payload.len + AMQP_FRAME_OVERHEAD;
    }
    return used;
}
