#include "lib/amqp/method.h"

#include "lib/amqp/frame.h"
#include "lib/amqp/table.h"

#define RUN_FIELDS(constant, class_id, method_id, name, fields)                                    \
    case AMQP_##constant: /* NOLINT(bugprone-branch-clone): methods share layouts */               \
        fields break;     /* NOLINT(bugprone-macro-parentheses): these are statements */

const char *amqp_method_name(enum amqp_method_id id)
{
    switch (id) {
#define METHOD(constant, class_id, method_id, name, fields)                                        \
    case AMQP_##constant:                                                                          \
        return name;
#include "lib/amqp/methods.def"
    default:
        return "none";
    }
}

FLATTEN enum amqp_decode_result amqp_method_decode(struct slice payload, struct amqp_method *method)
{
    struct reader reader = reader_of(payload);
    unsigned flags;
    unsigned bit;
    method->id = read_u32(&reader);
    method->no_wait = false;

    switch (method->id) {
#define U8(field) method->field = read_u8(&reader);
#define U16(field) method->field = read_u16(&reader);
#define U32(field) method->field = read_u32(&reader);
#define U64(field) method->field = read_u64(&reader);
#define SHORT_STRING(field) method->field = read_short_string(&reader);
#define LONG_STRING(field) method->field = read_long_string(&reader);
#define TABLE(field) method->field = amqp_read_table(&reader);
#define UNUSED_SHORT_STRING read_short_string(&reader);
#define UNUSED_LONG_STRING read_long_string(&reader);
#define FLAGS flags = read_u8(&reader), bit = 0;
#define BIT(field) method->field = flags >> bit++ & 1;
#define METHOD RUN_FIELDS
#include "lib/amqp/methods.def"
    default:
        return reader.failed ? AMQP_MALFORMED_METHOD : AMQP_UNKNOWN_METHOD;
    }
    return reader_finished(&reader) ? AMQP_DECODED : AMQP_MALFORMED_METHOD;
}

bool amqp_method_is_utf8(const struct amqp_method *method)
{
    switch (method->id) {
#define U8(field)
#define U16(field)
#define U32(field)
#define U64(field)
#define SHORT_STRING(field) &&slice_is_utf8(method->field)
#define LONG_STRING(field)
#define TABLE(field)
#define UNUSED_SHORT_STRING
#define UNUSED_LONG_STRING
#define FLAGS
#define BIT(field)
#define METHOD(constant, class_id, method_id, name, fields)                                        \
    case AMQP_##constant: /* NOLINT(bugprone-branch-clone): methods share layouts */               \
        return true fields;
#include "lib/amqp/methods.def"
    default:
        return true;
    }
}

FLATTEN void amqp_write_method(struct buffer *out, uint16_t channel,
                               const struct amqp_method *method)
{
    size_t frame = amqp_frame_begin(out, AMQP_FRAME_METHOD, channel);
    unsigned bit;
    buffer_append_u32(out, method->id);

    switch (method->id) {
#define U8(field) buffer_append_u8(out, method->field);
#define U16(field) buffer_append_u16(out, method->field);
#define U32(field) buffer_append_u32(out, method->field);
#define U64(field) buffer_append_u64(out, method->field);
#define SHORT_STRING(field) buffer_append_short_string(out, method->field);
#define LONG_STRING(field) buffer_append_long_string(out, method->field);
#define TABLE(field) LONG_STRING(field)
#define UNUSED_SHORT_STRING buffer_append_u8(out, 0);
#define UNUSED_LONG_STRING buffer_append_u32(out, 0);
#define FLAGS buffer_append_u8(out, 0), bit = 0;
#define BIT(field) *buffer_at(out, buffer_len(out) - 1) |= (uint8_t)(method->field << bit++);
#define METHOD RUN_FIELDS
#include "lib/amqp/methods.def"
    default:
        g_assert_not_reached();
    }
    amqp_frame_end(out, frame);
}
