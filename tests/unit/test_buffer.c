#include "unit.h"

#include "lib/base/buffer.h"

static void change_at_random(GRand *rand, struct buffer *buffer, GByteArray *model)
{
    uint8_t bytes[700];
    size_t len = unit_rand_below(rand, sizeof(bytes));
    unit_rand_fill(rand, bytes, len);
    size_t part = unit_rand_below(rand, model->len + 1);

    switch (unit_rand_below(rand, 8)) {
    case 0:
    case 1:
        buffer_consume(buffer, part);
        g_byte_array_remove_range(model, 0, part);
        break;
    case 2:
        buffer_truncate(buffer, part);
        g_byte_array_set_size(model, part);
        break;
    case 3:
        buffer_commit(buffer, mempcpy(buffer_reserve(buffer, len), bytes, len / 2));
        g_byte_array_append(model, bytes, len / 2);
        break;
    default:
        buffer_append(buffer, slice_of(bytes, len));
        g_byte_array_append(model, bytes, len);
    }
}

static void test_buffer_behaves_like_a_plain_array(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (int round = 0; round < 200; round++) {
        g_autoptr(GByteArray) model = g_byte_array_new();
        struct buffer buffer = {0};
        for (int step = 0; step < 100; step++) {
            change_at_random(rand, &buffer, model);
            assert_slice_equal(buffer_slice(&buffer), slice_of(model->data, model->len));
        }
        buffer_free(&buffer);
    }
}

static void test_steady_queue_of_items_keeps_its_order_and_stops_growing(void **state G_GNUC_UNUSED)
{
    const uint64_t held = 100;
    struct buffer buffer = {0};
    for (uint64_t i = 0; i < 100000; i++) {
        *BUFFER_PUSH(&buffer, uint64_t) = i;
        if (i >= held) {
            assert_int_equal(*BUFFER_ITEM(&buffer, uint64_t, 0), i - held);
            BUFFER_SHIFT(&buffer, uint64_t);
        }
    }
    assert_int_equal(BUFFER_COUNT(&buffer, uint64_t), held);
    assert_true(buffer.capacity <= 5 * held * sizeof(uint64_t));
    buffer_free(&buffer);
}

static void test_values_are_written_big_endian_and_read_back(void **state G_GNUC_UNUSED)
{
    struct buffer buffer = {0};
    buffer_append_u8(&buffer, 0x81);
    buffer_append_u16(&buffer, 0x8203);
    buffer_append_u32(&buffer, 0x84050607);
    buffer_append_u64(&buffer, 0x8801020304050607);
    buffer_append_short_string(&buffer, SLICE("xy"));
    buffer_append_long_string(&buffer, SLICE("z"));
    assert_slice_equal(buffer_slice(&buffer),
                       SLICE("\x81\x82\3\x84\5\6\7\x88\1\2\3\4\5\6\7\2xy\0\0\0\1z"));

    struct reader reader = reader_of(buffer_slice(&buffer));
    assert_int_equal(read_u8(&reader), 0x81);
    assert_int_equal(read_u16(&reader), 0x8203);
    assert_int_equal(read_u32(&reader), 0x84050607);
    assert_int_equal(read_u64(&reader), 0x8801020304050607);
    assert_slice_equal(read_short_string(&reader), SLICE("xy"));
    assert_false(reader_finished(&reader));
    assert_slice_equal(read_long_string(&reader), SLICE("z"));
    assert_true(reader_finished(&reader));
    buffer_free(&buffer);
}

static void test_reader_stays_failed_after_reading_past_the_end(void **state G_GNUC_UNUSED)
{
    struct reader reader = reader_of(SLICE("\xff\xff\xff\xffxyz"));
    assert_int_equal(read_long_string(&reader).len, 0);
    assert_int_equal(read_u8(&reader), 0);
    read_bytes(&reader, 0);
    assert_true(reader.failed);
    assert_false(reader_finished(&reader));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_buffer_behaves_like_a_plain_array),
        cmocka_unit_test(test_steady_queue_of_items_keeps_its_order_and_stops_growing),
        cmocka_unit_test(test_values_are_written_big_endian_and_read_back),
        cmocka_unit_test(test_reader_stays_failed_after_reading_past_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
