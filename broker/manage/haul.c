#include "broker/manage/haul.h"

#include "lib/json/properties.h"

#include <openssl/evp.h>

#define PIECE_BYTES                                                                                \
    (48 * KIB) /* a multiple of 3, so that only the last piece of base64 is padded */

enum {
    UTF8_MAX_CONTINUATIONS = 3,
    UTF8_CONTINUATION_MASK = 0xC0,
    UTF8_CONTINUATION = 0x80
};

struct hauled {
    struct slice facts; /* a JSON object, without its closing brace */
    struct slice payload;
};

static void drop_first(struct haul *haul)
{
    struct hauled *first = BUFFER_ITEM(&haul->messages, struct hauled, 0);
    slice_free(&first->facts);
    slice_free(&first->payload);
    BUFFER_SHIFT(&haul->messages, struct hauled);
}

void haul_free(struct haul *haul)
{
    while (buffer_len(&haul->messages))
        drop_first(haul);
    buffer_free(&haul->messages);
}

void haul_add(struct haul *haul, const struct client_message *message, size_t max_payload_bytes)
{
    const struct amqp_method *got = &message->method;
    json_auto_t *facts = json_pack(
        "{sI sb so so sI so}", "payload_bytes", (json_int_t)message->body.len, "redelivered",
        got->redelivered, "exchange", json_from_bytes(got->exchange), "routing_key",
        json_from_bytes(got->routing_key), "message_count", (json_int_t)got->message_count,
        "properties", properties_to_json(message->properties));
    struct buffer text = {0};
    json_put(&text, facts);

    struct hauled *hauled = BUFFER_PUSH(&haul->messages, struct hauled);
    hauled->facts = slice_copy(slice_of(buffer_at(&text, 0), buffer_len(&text) - 1));
    hauled->payload =
        slice_copy(slice_of(message->body.data, MIN(message->body.len, max_payload_bytes)));
    haul->bytes += sizeof(*hauled) + hauled->facts.len + hauled->payload.len;
    buffer_free(&text);
}

/* A piece of text does not end inside a character. */
static struct slice take_piece(struct haul *haul, struct slice payload)
{
    struct slice rest = slice_from(payload, haul->offset);
    size_t len = MIN(rest.len, PIECE_BYTES);
    while (!haul->is_binary && len < rest.len && len > PIECE_BYTES - UTF8_MAX_CONTINUATIONS &&
           (rest.data[len] & UTF8_CONTINUATION_MASK) == UTF8_CONTINUATION)
        len--;
    haul->offset += len;
    return slice_of(rest.data, len);
}

/* NULL unless it is UTF-8. */
static json_t *as_text(struct slice piece)
{
    return json_stringn((const char *)piece.data, piece.len);
}

static void check_piece(struct haul *haul, const struct hauled *hauled, struct buffer *out)
{
    json_auto_t *text = haul->always_base64 ? NULL : as_text(take_piece(haul, hauled->payload));
    haul->is_binary = !text;
    if (text && haul->offset < hauled->payload.len)
        return;
    haul->is_checked = true;
    haul->offset = 0;
    buffer_append_u8(out, haul->written++ ? ',' : '[');
    buffer_append(out, hauled->facts);
    buffer_append(out, haul->is_binary ? SLICE(",\"payload_encoding\":\"base64\",\"payload\":\"")
                                       : SLICE(",\"payload_encoding\":\"string\",\"payload\":\""));
}

static void write_piece(struct haul *haul, struct slice payload, struct buffer *out)
{
    struct slice piece = take_piece(haul, payload);
    if (haul->is_binary) {
        uint8_t *room = buffer_reserve(out, EVP_ENCODE_LENGTH(piece.len));
        buffer_commit(out, room + EVP_EncodeBlock(room, piece.data, (int)piece.len));
    } else {
        json_put_piece(out, piece);
    }
    if (haul->offset < payload.len)
        return;
    buffer_append(out, SLICE("\"}"));
    drop_first(haul);
    haul->offset = 0;
    haul->is_checked = haul->is_binary = false;
}

bool haul_write_some(struct haul *haul, struct buffer *out)
{
    if (!buffer_len(&haul->messages)) {
        buffer_append(out, haul->written ? SLICE("]") : SLICE("[]"));
        return true;
    }
    const struct hauled *first = BUFFER_ITEM(&haul->messages, struct hauled, 0);
    if (haul->is_checked)
        write_piece(haul, first->payload, out);
    else
        check_piece(haul, first, out);
    return false;
}
