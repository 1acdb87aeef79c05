#include "unit.h"

#include "lib/amqp/content.h"

#define ALL_PROPERTIES SLICE("\xff\xfc\1g\1h\0\0\0\3\1kV\2\x09\1i\1j\1k\1lTTTTTTTT\1m\1n\1o\0")

static struct amqp_properties all_properties(void)
{
    return (struct amqp_properties){
        .flags = 0xfffc,
        .values = {[AMQP_CONTENT_TYPE] = SLICE("g"),
                   [AMQP_CONTENT_ENCODING] = SLICE("h"),
                   [AMQP_HEADERS] = SLICE("\1kV"),
                   [AMQP_DELIVERY_MODE] = SLICE("\2"),
                   [AMQP_PRIORITY] = SLICE("\x09"),
                   [AMQP_CORRELATION_ID] = SLICE("i"),
                   [AMQP_REPLY_TO] = SLICE("j"),
                   [AMQP_EXPIRATION] = SLICE("k"),
                   [AMQP_MESSAGE_ID] = SLICE("l"),
                   [AMQP_TIMESTAMP] = SLICE("TTTTTTTT"),
                   [AMQP_TYPE] = SLICE("m"),
                   [AMQP_USER_ID] = SLICE("n"),
                   [AMQP_APP_ID] = SLICE("o"),
                   [AMQP_CLUSTER_ID] = SLICE("")},
    };
}

static void test_properties_are_written_in_wire_order(void **state G_GNUC_UNUSED)
{
    struct amqp_properties properties = all_properties();
    struct buffer out = {0};
    amqp_properties_encode(&out, &properties);
    assert_slice_equal(buffer_slice(&out), ALL_PROPERTIES);
    buffer_free(&out);
}

static void test_every_set_of_properties_round_trips(void **state G_GNUC_UNUSED)
{
    struct amqp_properties written = all_properties();
    for (unsigned set = 0; set < 1U << AMQP_PROPERTY_COUNT; set++) {
        written.flags = (uint16_t)(set << 2);
        struct buffer out = {0};
        amqp_properties_encode(&out, &written);
        struct amqp_properties read;
        assert_true(amqp_properties_decode(buffer_slice(&out), &read));
        assert_int_equal(read.flags, written.flags);
        for (enum amqp_property each = 0; each < AMQP_PROPERTY_COUNT; each++)
            assert_slice_equal(amqp_properties_get(&read, each),
                               amqp_properties_get(&written, each));
        buffer_free(&out);
    }
}

static void test_malformed_properties_are_refused(void **state G_GNUC_UNUSED)
{
    struct amqp_properties properties;
    for (size_t len = 0; len < ALL_PROPERTIES.len; len++) {
        struct slice cut = unit_prefix(ALL_PROPERTIES, len);
        assert_false(amqp_properties_decode(cut, &properties));
        assert_int_equal(properties.flags, 0);
        slice_free(&cut);
    }
    assert_false(amqp_properties_decode(SLICE("\0\0surplus"), &properties));
    assert_false(amqp_properties_decode(SLICE("\0\1"), &properties));
    assert_false(amqp_properties_decode(SLICE("\0\2"), &properties));
    assert_false(amqp_properties_decode(SLICE("\x20\0\0\0\0\3\1k?"), &properties));
}

static void test_unset_property_reads_as_empty(void **state G_GNUC_UNUSED)
{
    struct amqp_properties properties = {0};
    amqp_properties_set(&properties, AMQP_DELIVERY_MODE, SLICE("\2"));
    assert_int_equal(amqp_properties_get_byte(&properties, AMQP_DELIVERY_MODE), AMQP_PERSISTENT);
    amqp_properties_unset(&properties, AMQP_DELIVERY_MODE);
    assert_int_equal(amqp_properties_get_byte(&properties, AMQP_DELIVERY_MODE), 0);
    assert_int_equal(amqp_properties_get(&properties, AMQP_DELIVERY_MODE).len, 0);
}

static void test_content_header_carries_a_64_bit_body_size(void **state G_GNUC_UNUSED)
{
    struct slice payload = SLICE("\0\x3c\0\0\0\0\0\1\0\0\0\2\x10\0\2");
    struct amqp_content_header header;
    assert_true(amqp_content_header_decode(payload, &header));
    assert_int_equal(header.class_id, AMQP_CLASS_BASIC);
    assert_int_equal(header.body_size, 0x100000002);
    assert_slice_equal(header.properties, SLICE("\x10\0\2"));

    struct buffer out = {0};
    struct buffer expected = {0};
    amqp_write_content_header(&out, 5, header.body_size, header.properties);
    amqp_write_frame(&expected, AMQP_FRAME_HEADER, 5, payload);
    assert_slice_equal(buffer_slice(&out), buffer_slice(&expected));
    buffer_free(&out);
    buffer_free(&expected);

    for (size_t len = 0; len < 12; len++)
        assert_false(amqp_content_header_decode(slice_of(payload.data, len), &header));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_properties_are_written_in_wire_order),
        cmocka_unit_test(test_every_set_of_properties_round_trips),
        cmocka_unit_test(test_malformed_properties_are_refused),
        cmocka_unit_test(test_unset_property_reads_as_empty),
        cmocka_unit_test(test_content_header_carries_a_64_bit_body_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
