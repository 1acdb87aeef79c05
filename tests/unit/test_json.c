#include "unit.h"

#include "lib/json/json.h"

#include <math.h>

static json_t *through_text(const json_t *json)
{
    struct buffer text = {0};
    struct error error;
    json_put(&text, json);
    json_t *read = json_parse(buffer_slice(&text), SIZE_MAX, &error);
    buffer_free(&text);
    assert_non_null(read);
    return read;
}

static void test_any_bytes_survive_as_key_and_value(void **state G_GNUC_UNUSED)
{
    static const char *const pieces[] = {
        "a",        "\"",   "\\",   "\n",   "\x01",
        "\xC3\xA9", "\xFF", "\xC3", "Yf9i", "Not UTF-8, base64 is: "};
    g_autoptr(GRand) rand = unit_rand_new();
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (size_t n = unit_rand_below(rand, 5); n > 0; n--) {
            size_t piece = unit_rand_below(rand, G_N_ELEMENTS(pieces) + 1);
            if (piece < G_N_ELEMENTS(pieces))
                g_string_append(text, pieces[piece]);
            else
                g_string_append_c(text, '\0');
        }
        struct slice bytes = slice_of(text->str, text->len);
        struct buffer table = {0};
        struct buffer copy = {0};
        struct error error;
        amqp_table_put(&table, bytes, (struct amqp_value){AMQP_STRING, bytes});
        json_auto_t *json = json_from_table(buffer_slice(&table));
        json_auto_t *read = through_text(json);
        assert_true(json_to_table(read, &copy, &error));
        assert_slice_equal(buffer_slice(&copy), buffer_slice(&table));
        buffer_free(&table);
        buffer_free(&copy);
    }
}

static void test_any_number_survives_as_text(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    for (int round = 0; round < 5000; round++) {
        union {
            json_int_t integer;
            double real;
        } number;
        unit_rand_fill(rand, (uint8_t *)&number, sizeof(number));
        json_auto_t *json = json_pack("[I I f f]", (json_int_t)INT64_MIN, number.integer,
                                      (double)round, isnormal(number.real) ? number.real : 0.1);
        json_auto_t *read = through_text(json);
        assert_true(json_equal(json, read));
    }
}

static void test_huge_integer_is_read_as_a_real(void **state G_GNUC_UNUSED)
{
    struct error error;
    json_auto_t *json = json_parse(SLICE("[9223372036854775807, 9223372036854775808, true, 1e3, "
                                         "-18446744073709551616, \"\\\"9223372036854775808\"]"),
                                   SIZE_MAX, &error);
    json_auto_t *expected = json_pack("[I f b f f s]", (json_int_t)INT64_MAX, 0x1p63, true, 1e3,
                                      -0x1p64, "\"9223372036854775808");
    assert_true(json_equal(json, expected));
    assert_null(json_parse(SLICE("[9223372036854775808, 1e999]"), SIZE_MAX, &error));
}

static void test_limits_count_nothing_inside_strings(void **state G_GNUC_UNUSED)
{
    struct error error;
    json_auto_t *json = json_parse(SLICE("[\"\\\",,,[[[{{{\\\\\"]"), 1, &error);
    assert_int_equal(json_array_size(json), 1);
    assert_null(json_parse(SLICE("[\"\\\\\",1]"), 1, &error));
    assert_contains(error.text, "more than 1 values");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bytes_survive_as_key_and_value),
        cmocka_unit_test(test_any_number_survives_as_text),
        cmocka_unit_test(test_huge_integer_is_read_as_a_real),
        cmocka_unit_test(test_limits_count_nothing_inside_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
