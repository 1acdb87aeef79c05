#include "lib/client/message.h"

/* Below this, a copy costs less than a separate part in the write. */
#define MIN_BORROWED_BYTES (4 * KIB)

static void keep(void *owner G_GNUC_UNUSED)
{
}

void client_message_write(struct output *out, uint16_t channel, uint32_t frame_max,
                          const struct client_message *message, output_release *release,
                          void *owner)
{
    struct slice rest = message->body;
    amqp_write_method(&out->bytes, channel, &message->method);
    amqp_write_content_header(&out->bytes, channel, rest.len,
                              message->properties.len ? message->properties : SLICE("\0\0"));

    bool borrows = release && rest.len >= MIN_BORROWED_BYTES;
    while (rest.len > 0) {
        struct slice part = slice_of(rest.data, MIN(rest.len, frame_max - AMQP_FRAME_OVERHEAD));
        rest = slice_from(rest, part.len);
        if (!borrows) {
            amqp_write_frame(&out->bytes, AMQP_FRAME_BODY, channel, part);
            continue;
        }
        amqp_store_frame_prefix(buffer_extend(&out->bytes, AMQP_FRAME_PREFIX_BYTES),
                                AMQP_FRAME_BODY, channel, part.len);
        output_borrow(out, part, rest.len > 0 ? keep : release, owner);
        buffer_append_u8(&out->bytes, AMQP_FRAME_END);
    }
    if (release && !borrows)
        release(owner);
}

static bool add_method(struct assembly *assembly, struct slice payload, struct error *error)
{
    struct amqp_method *method = &assembly->message.method;
    if (amqp_method_decode(payload, method) != AMQP_DECODED)
        return error_set(error, "an unknown or malformed method (%s)",
                         amqp_method_name(method->id));
    if (method->id == AMQP_BASIC_DELIVER || method->id == AMQP_BASIC_GET_OK ||
        method->id == AMQP_BASIC_RETURN) {
        assembly->method_payload = payload;
        assembly->message.properties = assembly->message.body = (struct slice){0};
        assembly->stage = ASSEMBLY_AWAITS_HEADER;
    }
    return true;
}

static bool add_header(struct assembly *assembly, struct slice payload, struct error *error)
{
    struct amqp_content_header header;
    if (!amqp_content_header_decode(payload, &header))
        return error_set(error, "a malformed content header");
    if (header.body_size > CLIENT_MAX_BODY_BYTES)
        return error_set(error, "a body larger than %zu bytes", CLIENT_MAX_BODY_BYTES);
    assembly->message.properties = header.properties;
    assembly->body_size = header.body_size;
    assembly->stage = header.body_size ? ASSEMBLY_AWAITS_BODY : ASSEMBLY_COMPLETE;
    return true;
}

static bool add_body(struct assembly *assembly, struct slice payload, struct error *error)
{
    size_t held = buffer_len(&assembly->body);
    if (payload.len > assembly->body_size - held)
        return error_set(error, "a body longer than its header announced");

    if (payload.len < assembly->body_size) {
        buffer_reserve(&assembly->body, assembly->body_size - held);
        buffer_append(&assembly->body, payload);
        payload = buffer_slice(&assembly->body);
    }
    if (payload.len == assembly->body_size) {
        assembly->message.body = payload;
        assembly->stage = ASSEMBLY_COMPLETE;
    }
    return true;
}

bool assembly_add(struct assembly *assembly, const struct amqp_frame *frame, struct error *error)
{
    if (frame->type == AMQP_FRAME_METHOD && assembly->stage == ASSEMBLY_AWAITS_METHOD)
        return add_method(assembly, frame->payload, error);
    if (frame->type == AMQP_FRAME_HEADER && assembly->stage == ASSEMBLY_AWAITS_HEADER)
        return add_header(assembly, frame->payload, error);
    if (frame->type == AMQP_FRAME_BODY && assembly->stage == ASSEMBLY_AWAITS_BODY)
        return add_body(assembly, frame->payload, error);
    return error_set(error, "a frame of type %u out of order", frame->type);
}

void assembly_detach(struct assembly *assembly)
{
    size_t method_len = assembly->method_payload.len;
    if (assembly->stage == ASSEMBLY_AWAITS_METHOD ||
        buffer_len(&assembly->saved) == method_len + assembly->message.properties.len)
        return;

    struct buffer saved = {0};
    buffer_append(&saved, assembly->method_payload);
    buffer_append(&saved, assembly->message.properties);
    buffer_free(&assembly->saved);
    assembly->saved = saved;
    assembly->method_payload = slice_of(buffer_at(&saved, 0), method_len);
    assembly->message.properties = slice_from(buffer_slice(&saved), method_len);
    amqp_method_decode(assembly->method_payload, &assembly->message.method);
}

void assembly_reset(struct assembly *assembly)
{
    assembly->stage = ASSEMBLY_AWAITS_METHOD;
    if (G_UNLIKELY(assembly->saved.memory || assembly->body.memory)) {
        buffer_free(&assembly->saved);
        buffer_free(&assembly->body);
    }
}
