#include "unit.h"

#include "lib/amqp/frame.h"

enum {
    MAX_PAYLOAD = 16
};

static enum amqp_frame_result result_of(struct slice input)
{
    struct amqp_frame frame;
    return amqp_frame_parse(input, MAX_PAYLOAD, &frame);
}

static void test_both_writers_produce_the_wire_format(void **state G_GNUC_UNUSED)
{
    struct buffer out = {0};
    buffer_append(&out, SLICE("sent"));
    buffer_consume(&out, 3);
    amqp_write_frame(&out, AMQP_FRAME_HEARTBEAT, 0, SLICE(""));
    size_t offset = amqp_frame_begin(&out, AMQP_FRAME_BODY, 0x0102);
    buffer_append(&out, SLICE("xyz"));
    amqp_frame_end(&out, offset);
    assert_slice_equal(buffer_slice(&out), SLICE("t\x08\0\0\0\0\0\0\xce\3\1\2\0\0\0\3xyz\xce"));
    buffer_free(&out);
}

/* Returns how many bytes the whole frames in input take, having checked each. */
static size_t parse_all(struct slice input, const struct amqp_frame *expected, size_t *count)
{
    size_t used = 0;
    struct amqp_frame frame;
    while (amqp_frame_parse(slice_from(input, used), MAX_PAYLOAD, &frame) == AMQP_FRAME_OK) {
        assert_int_equal(frame.type, expected[*count].type);
        assert_int_equal(frame.channel, expected[*count].channel);
        assert_slice_equal(frame.payload, expected[*count].payload);
        assert_ptr_equal(amqp_frame_bytes(&frame).data, input.data + used);
        used += amqp_frame_bytes(&frame).len;
        ++*count;
    }
    assert_int_equal(result_of(slice_from(input, used)), AMQP_FRAME_INCOMPLETE);
    return used;
}

static void test_frames_survive_every_split(void **state G_GNUC_UNUSED)
{
    const struct amqp_frame frames[] = {
        {AMQP_FRAME_METHOD, 1, SLICE("method")},
        {AMQP_FRAME_HEARTBEAT, 0, SLICE("")},
        {AMQP_FRAME_HEADER, UINT16_MAX, SLICE("\xce\xce")},
        {AMQP_FRAME_BODY, 256, SLICE("largest possible")},
    };
    struct buffer out = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
        amqp_write_frame(&out, frames[i].type, frames[i].channel, frames[i].payload);
    struct slice wire = buffer_slice(&out);

    for (size_t split = 0; split <= wire.len; split++) {
        struct slice first = unit_prefix(wire, split);
        size_t count = 0;
        size_t used = parse_all(first, frames, &count);
        used += parse_all(slice_from(wire, used), frames, &count);
        assert_int_equal(used, wire.len);
        assert_int_equal(count, G_N_ELEMENTS(frames));
        slice_free(&first);
    }
    buffer_free(&out);
}

static void test_oversized_frame_is_refused_before_its_payload(void **state G_GNUC_UNUSED)
{
    assert_int_equal(result_of(SLICE("\3\0\1\0\0\0\x10")), AMQP_FRAME_INCOMPLETE);
    assert_int_equal(result_of(SLICE("\3\0\1\0\0\0\x11")), AMQP_FRAME_TOO_LARGE);
    assert_int_equal(result_of(SLICE("\3\0\1\xff\xff\xff\xff")), AMQP_FRAME_TOO_LARGE);
}

static void test_unknown_type_is_refused_before_its_payload(void **state G_GNUC_UNUSED)
{
    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        const uint8_t prefix[] = {type, 0, 1, 0, 0, 0, 1};
        bool known = type == 1 || type == 2 || type == 3 || type == 8;
        assert_int_equal(result_of(slice_of(prefix, sizeof(prefix))),
                         known ? AMQP_FRAME_INCOMPLETE : AMQP_FRAME_UNKNOWN_TYPE);
    }
}

static void test_wrong_end_marker_is_refused(void **state G_GNUC_UNUSED)
{
    assert_int_equal(result_of(SLICE("\3\0\1\0\0\0\1x\xcd")), AMQP_FRAME_BAD_END);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_both_writers_produce_the_wire_format),
        cmocka_unit_test(test_frames_survive_every_split),
        cmocka_unit_test(test_oversized_frame_is_refused_before_its_payload),
        cmocka_unit_test(test_unknown_type_is_refused_before_its_payload),
        cmocka_unit_test(test_wrong_end_marker_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
