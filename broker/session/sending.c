/* sending.c: writes methods and messages to a connection. */
#include "broker/session/connection.h"

/* Below this, copying costs less than another part in the write. */
#define BORROWED_BODY_BYTES (16 * KIB)

void connection_send(struct connection *connection, uint16_t channel,
                     const struct amqp_method *method)
{
    amqp_write_method(&stream_output(connection->stream)->bytes, channel, method);
    pressure_check_output(connection);
}

void connection_send_heartbeat(struct connection *connection)
{
    amqp_write_frame(&stream_output(connection->stream)->bytes, AMQP_FRAME_HEARTBEAT, 0,
                     (struct slice){0});
}

static void release_message(void *message)
{
    message_unref(message);
}

static void write_body_frame(struct output *output, uint16_t channel, struct slice piece,
                             struct message *message)
{
    if (message->body_size < BORROWED_BODY_BYTES) {
        amqp_write_frame(&output->bytes, AMQP_FRAME_BODY, channel, piece);
        return;
    }
    amqp_store_frame_prefix(buffer_extend(&output->bytes, AMQP_FRAME_PREFIX_BYTES), AMQP_FRAME_BODY,
                            channel, piece.len);
    output_borrow(output, piece, release_message, message_ref(message));
    buffer_append_u8(&output->bytes, AMQP_FRAME_END);
}

void connection_send_message(struct connection *connection, uint16_t channel,
                             const struct amqp_method *method, struct message *message)
{
    struct output *output = stream_output(connection->stream);
    amqp_write_method(&output->bytes, channel, method);
    amqp_write_content_header(&output->bytes, channel, message->body_size,
                              message_properties(message));
    for (struct slice rest = message_body(message); rest.len > 0;) {
        size_t len = MIN(rest.len, connection->frame_max - AMQP_FRAME_OVERHEAD);
        write_body_frame(output, channel, slice_of(rest.data, len), message);
        rest = slice_from(rest, len);
    }

    if (method->id == AMQP_BASIC_DELIVER)
        connection->delivered_output_bytes = output_len(output);
    else
        pressure_check_output(connection);
}
