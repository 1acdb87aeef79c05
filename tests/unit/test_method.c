#include "unit.h"

#include "lib/amqp/frame.h"
#include "lib/amqp/method.h"

/* Each method's fields, as the text in methods.def. */
static const struct layout {
    enum amqp_method_id id;
    const char *name;
    const char *fields;
} layouts[] = {
#define METHOD(constant, class_id, method_id, name, fields) {AMQP_##constant, name, #fields},
#include "lib/amqp/methods.def"
#undef METHOD
};

static void append_random(GRand *rand, struct buffer *out, size_t len)
{
    unit_rand_fill(rand, buffer_extend(out, len), len);
}

static void append_random_field(GRand *rand, struct buffer *out, const char *field)
{
    size_t len = unit_rand_below(rand, UINT8_MAX + 1);
    if (g_str_has_prefix(field, "SHORT_STRING")) {
        buffer_append_u8(out, len);
        append_random(rand, out, len);
    } else if (g_str_has_prefix(field, "LONG_STRING")) {
        buffer_append_u32(out, 2 * len);
        append_random(rand, out, 2 * len);
    } else if (g_str_has_prefix(field, "TABLE")) {
        buffer_append_long_string(out, len % 2 ? SLICE("\1kt\1") : SLICE(""));
    } else if (g_str_equal(field, "UNUSED_LONG_STRING")) {
        buffer_append_u32(out, 0);
    } else if (g_str_equal(field, "UNUSED_SHORT_STRING") || g_str_equal(field, "FLAGS")) {
        buffer_append_u8(out, 0);
    } else {
        assert_int_equal(field[0], 'U');
        append_random(rand, out, g_ascii_strtoull(field + 1, NULL, 10) / 8);
    }
}

/* Builds a payload without the encoder, so that it and the decoder cannot share a mistake. */
static struct buffer random_payload(GRand *rand, const struct layout *layout)
{
    struct buffer out = {0};
    buffer_append_u32(&out, layout->id);
    g_auto(GStrv) fields = g_strsplit(layout->fields, " ", 0);
    unsigned bit = 0;
    for (char **field = fields; *field; field++) {
        if (g_str_has_prefix(*field, "BIT")) {
            *buffer_at(&out, buffer_len(&out) - 1) |= unit_rand_below(rand, 2) << bit++;
        } else {
            append_random_field(rand, &out, *field);
            bit = 0;
        }
    }
    return out;
}

static void assert_encodes_as(const struct amqp_method *method, struct slice payload)
{
    struct buffer out = {0};
    struct buffer expected = {0};
    amqp_write_method(&out, 7, method);
    amqp_write_frame(&expected, AMQP_FRAME_METHOD, 7, payload);
    assert_slice_equal(buffer_slice(&out), buffer_slice(&expected));
    buffer_free(&out);
    buffer_free(&expected);
}

static void test_every_method_round_trips(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (size_t i = 0; i < 50 * G_N_ELEMENTS(layouts); i++) {
        const struct layout *layout = &layouts[i % G_N_ELEMENTS(layouts)];
        struct buffer payload = random_payload(rand, layout);
        struct amqp_method method = {0};
        assert_int_equal(amqp_method_decode(buffer_slice(&payload), &method), AMQP_DECODED);
        assert_string_equal(amqp_method_name(method.id), layout->name);
        assert_encodes_as(&method, buffer_slice(&payload));
        buffer_free(&payload);
    }
}

static void test_every_method_is_malformed_at_any_other_length(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        struct buffer payload = random_payload(rand, &layouts[i]);
        struct amqp_method method;
        for (size_t len = 0; len < buffer_len(&payload); len++) {
            struct slice cut = unit_prefix(buffer_slice(&payload), len);
            assert_int_equal(amqp_method_decode(cut, &method), AMQP_MALFORMED_METHOD);
            assert_int_equal(method.id, len < 4 ? AMQP_NO_METHOD : layouts[i].id);
            slice_free(&cut);
        }
        buffer_append_u8(&payload, 0);
        assert_int_equal(amqp_method_decode(buffer_slice(&payload), &method),
                         AMQP_MALFORMED_METHOD);
        buffer_free(&payload);
    }
}

static void test_fields_land_where_the_specification_puts_them(void **state G_GNUC_UNUSED)
{
    assert_encodes_as(
        &(struct amqp_method){
            .id = AMQP_QUEUE_DECLARE, .queue = SLICE("q"), .durable = true, .no_wait = true},
        SLICE("\0\x32\0\x0a\0\0\1q\x12\0\0\0\0"));
    assert_encodes_as(&(struct amqp_method){.id = AMQP_BASIC_DELIVER,
                                            .consumer_tag = SLICE("t"),
                                            .delivery_tag = 0x102,
                                            .redelivered = true,
                                            .exchange = SLICE("x"),
                                            .routing_key = SLICE("k")},
                      SLICE("\0\x3c\0\x3c\1t\0\0\0\0\0\0\1\2\1\1x\1k"));
    assert_encodes_as(&(struct amqp_method){.id = AMQP_CHANNEL_CLOSE,
                                            .reply_code = 404,
                                            .reply_text = SLICE("no"),
                                            .failed_method = AMQP_BASIC_GET},
                      SLICE("\0\x14\0\x28\1\x94\2no\0\x3c\0\x46"));
}

static void test_unknown_method_keeps_its_id(void **state G_GNUC_UNUSED)
{
    struct amqp_method method;
    assert_int_equal(amqp_method_decode(SLICE("\xff\xfe\0\1xyz"), &method), AMQP_UNKNOWN_METHOD);
    assert_int_equal(amqp_method_class(method.id), 0xfffe);
    assert_string_equal(amqp_method_name(method.id), "none");
}

static void test_invalid_table_makes_a_method_malformed(void **state G_GNUC_UNUSED)
{
    struct amqp_method method;
    assert_int_equal(amqp_method_decode(SLICE("\0\x32\0\x0a\0\0\1q\0\0\0\0\3\1k?"), &method),
                     AMQP_MALFORMED_METHOD);
}

static void test_no_wait_is_cleared_for_a_method_without_it(void **state G_GNUC_UNUSED)
{
    struct amqp_method method = {.no_wait = true};
    assert_int_equal(amqp_method_decode(SLICE("\0\x5a\0\x0a"), &method), AMQP_DECODED);
    assert_int_equal(method.id, AMQP_TX_SELECT);
    assert_false(method.no_wait);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_method_round_trips),
        cmocka_unit_test(test_every_method_is_malformed_at_any_other_length),
        cmocka_unit_test(test_fields_land_where_the_specification_puts_them),
        cmocka_unit_test(test_unknown_method_keeps_its_id),
        cmocka_unit_test(test_invalid_table_makes_a_method_malformed),
        cmocka_unit_test(test_no_wait_is_cleared_for_a_method_without_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
