/* incoming.c: puts a published message together from its method, header and body frames. */
#include "broker/session/channel.h"

#include "broker/session/admission.h"

#include <inttypes.h>

/* For one connection's incomplete and uncommitted messages, unless four of the largest are more. */
#define HELD_BYTES (512 * MIB)
#define FREE_ROOM_BYTES MIB

bool channel_hold_bytes(struct channel *channel, size_t bytes)
{
    struct connection *connection = channel->connection;
    size_t limit = MAX(HELD_BYTES, 4 * connection_config(connection)->max_message_bytes);
    if (connection->held_bytes + bytes > limit)
        return channel_refuse(channel, AMQP_PRECONDITION_FAILED,
                              "this connection has more than %zu bytes of incomplete or "
                              "uncommitted messages",
                              limit);
    connection->held_bytes += bytes;
    return true;
}

void on_basic_publish(struct channel *channel, const struct amqp_method *method)
{
    struct incoming *incoming = &channel->incoming;
    if (method->immediate) {
        channel_refuse(channel, AMQP_NOT_IMPLEMENTED, "immediate=true");
        return;
    }
    incoming->mandatory = method->mandatory;
    incoming->exchange_size = (uint8_t)method->exchange.len;
    incoming->routing_key_size = (uint8_t)method->routing_key.len;
    slice_put(slice_put(incoming->names, method->exchange), method->routing_key);
    channel->state = CHANNEL_AWAITS_HEADER;
}

static struct message *take_message(struct channel *channel)
{
    struct message *message = g_steal_pointer(&channel->incoming.message);
    channel->connection->held_bytes -= message->body_size;
    return message;
}

void incoming_discard(struct channel *channel)
{
    if (channel->incoming.message)
        message_unref(take_message(channel));
}

static void publish_if_complete(struct channel *channel)
{
    if (channel->incoming.message->body_size < channel->incoming.body_size)
        return;
    struct message *message = take_message(channel);
    if (G_UNLIKELY(message->body_size > FREE_ROOM_BYTES))
        channel->connection->earned_room = 2 * (size_t)message->body_size;
    channel->state = CHANNEL_AWAITS_METHOD;
    channel_publish(channel, message, channel->incoming.mandatory);
    message_unref(message);
}

static bool check_header(struct channel *channel, const struct amqp_frame *frame,
                         struct amqp_content_header *header)
{
    uint64_t max_size = channel_server(channel)->config->max_message_bytes;
    if (frame->type != AMQP_FRAME_HEADER)
        return channel_refuse(channel, AMQP_UNEXPECTED_FRAME,
                              "expected content header for class 60, got non content header frame "
                              "instead");
    if (!amqp_content_header_decode(frame->payload, header)) {
        channel->method_id = AMQP_NO_METHOD;
        return channel_refuse(channel, AMQP_FRAME_ERROR, "the content header is too short");
    }
    if (header->class_id != AMQP_CLASS_BASIC)
        return channel_refuse(channel, AMQP_UNEXPECTED_FRAME,
                              "expected content header for class 60, got one for class %u instead",
                              header->class_id);
    return header->body_size <= max_size ||
           channel_refuse(channel, AMQP_PRECONDITION_FAILED,
                          "message size %" PRIu64 " is larger than configured max size %" PRIu64,
                          header->body_size, max_size);
}

/* Room follows what has really arrived, whatever size the client announces. */
static size_t first_room(struct connection *connection, size_t body_size)
{
    if (G_LIKELY(body_size <= FREE_ROOM_BYTES))
        return body_size;
    size_t room = CLAMP(connection->earned_room, FREE_ROOM_BYTES, body_size);
    connection->earned_room = 0;
    return room;
}

static void extend_body(struct incoming *incoming, struct slice bytes)
{
    size_t needed = incoming->message->body_size + bytes.len;
    if (G_UNLIKELY(needed > incoming->body_room)) {
        incoming->body_room = MIN(4 * needed, incoming->body_size);
        message_make_room(&incoming->message, incoming->body_room);
    }
    message_extend_body(incoming->message, bytes);
}

static void take_header(struct channel *channel, const struct amqp_frame *frame)
{
    struct incoming *incoming = &channel->incoming;
    struct amqp_content_header header = {0};
    if (!check_header(channel, frame, &header))
        return;

    const struct access publisher = connection_access(channel->connection);
    const struct admission admission = {
        .exchange = slice_of(incoming->names, incoming->exchange_size),
        .routing_key =
            slice_of(incoming->names + incoming->exchange_size, incoming->routing_key_size),
        .properties = header.properties,
        .body_room = first_room(channel->connection, header.body_size),
        .publisher = &publisher,
        .reply_address = channel->replies ? reply_queue_name(channel->replies) : (struct slice){0}};
    struct amqp_refusal refusal;
    incoming->message = admit_message(&admission, &refusal);
    if (!incoming->message) {
        channel_refuse_publish(channel, admission.exchange, &refusal);
        return;
    }
    incoming->body_size = header.body_size;
    incoming->body_room = admission.body_room;
    channel->state = CHANNEL_AWAITS_BODY;
    publish_if_complete(channel);
}

static void take_body(struct channel *channel, const struct amqp_frame *frame)
{
    struct incoming *incoming = &channel->incoming;
    if (frame->type != AMQP_FRAME_BODY) {
        channel_refuse(channel, AMQP_UNEXPECTED_FRAME,
                       "expected content body, got non content body frame instead");
    } else if (frame->payload.len > incoming->body_size - incoming->message->body_size) {
        channel_refuse(channel, AMQP_FRAME_ERROR, "the body is longer than the %zu bytes announced",
                       incoming->body_size);
    } else if (channel_hold_bytes(channel, frame->payload.len)) {
        extend_body(incoming, frame->payload);
        publish_if_complete(channel);
    }
}

void incoming_take_frame(struct channel *channel, const struct amqp_frame *frame)
{
    if (channel->state == CHANNEL_AWAITS_HEADER)
        take_header(channel, frame);
    else
        take_body(channel, frame);
}
