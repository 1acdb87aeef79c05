#include "unit.h"

#include "lib/amqp/table.h"

/* A table of one entry, named "k". */
#define ENTRY(value) SLICE("\1k" value)

static struct amqp_value value_in(struct slice table)
{
    struct amqp_value value = {0};
    assert_true(amqp_table_find(table, SLICE("k"), &value));
    return value;
}

static void assert_only_whole_entry_is_valid(struct slice entry)
{
    assert_true(amqp_table_is_valid(entry));
    for (size_t len = 1; len < entry.len; len++) {
        struct slice cut = unit_prefix(entry, len);
        assert_false(amqp_table_is_valid(cut));
        slice_free(&cut);
    }
}

static void test_every_type_round_trips_and_is_invalid_when_cut(void **state G_GNUC_UNUSED)
{
    const struct slice entries[] = {
        ENTRY("t\1"),
        ENTRY("b1"),
        ENTRY("B1"),
        ENTRY("s12"),
        ENTRY("u12"),
        ENTRY("I1234"),
        ENTRY("i1234"),
        ENTRY("l12345678"),
        ENTRY("L12345678"),
        ENTRY("f1234"),
        ENTRY("d12345678"),
        ENTRY("D12345"),
        ENTRY("T12345678"),
        ENTRY("V"),
        ENTRY("S\0\0\0\2hi"),
        ENTRY("x\0\0\0\1\xff"),
        ENTRY("A\0\0\0\3Vt\1"),
        ENTRY("F\0\0\0\3\1nV"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        assert_only_whole_entry_is_valid(entries[i]);
        struct amqp_value value = value_in(entries[i]);
        assert_non_null(amqp_type_name(value.type));
        struct buffer out = {0};
        amqp_table_put(&out, SLICE("k"), value);
        assert_slice_equal(buffer_slice(&out), entries[i]);
        buffer_free(&out);
    }
}

static void test_unknown_type_or_bad_nested_value_is_invalid(void **state G_GNUC_UNUSED)
{
    assert_true(amqp_table_is_valid(SLICE("")));
    assert_false(amqp_table_is_valid(ENTRY("?")));
    assert_false(amqp_table_is_valid(ENTRY("\xff")));
    assert_false(amqp_table_is_valid(ENTRY("A\0\0\0\1?")));
    assert_false(amqp_table_is_valid(ENTRY("F\0\0\0\3\1nt")));
    assert_false(amqp_table_is_valid(ENTRY("S\xff\xff\xff\xff")));
}

static bool is_valid_at_depth(enum amqp_type type, int depth)
{
    struct buffer inner = {0};
    for (int level = depth; level > 1; level--) {
        struct buffer outer = {0};
        struct amqp_value value = {type, buffer_slice(&inner)};
        if (type == AMQP_TABLE || level == 2)
            amqp_table_put(&outer, SLICE("k"), value);
        else
            amqp_array_put(&outer, value);
        buffer_free(&inner);
        inner = outer;
    }
    bool valid = amqp_table_is_valid(buffer_slice(&inner));
    buffer_free(&inner);
    return valid;
}

static void test_nesting_is_valid_up_to_the_depth_limit(void **state G_GNUC_UNUSED)
{
    assert_true(is_valid_at_depth(AMQP_TABLE, AMQP_TABLE_MAX_DEPTH));
    assert_true(is_valid_at_depth(AMQP_ARRAY, AMQP_TABLE_MAX_DEPTH));
    assert_false(is_valid_at_depth(AMQP_TABLE, AMQP_TABLE_MAX_DEPTH + 1));
    assert_false(is_valid_at_depth(AMQP_ARRAY, AMQP_TABLE_MAX_DEPTH + 1));
}

static void test_integers_keep_their_sign(void **state G_GNUC_UNUSED)
{
    const struct {
        struct slice entry;
        int64_t integer;
    } cases[] = {
        {ENTRY("b\xfe"), -2},
        {ENTRY("B\xfe"), 0xfe},
        {ENTRY("s\xff\xfe"), -2},
        {ENTRY("u\xff\xfe"), 0xfffe},
        {ENTRY("I\xff\xff\xff\xfe"), -2},
        {ENTRY("i\xff\xff\xff\xfe"), 0xfffffffe},
        {ENTRY("l\x80\0\0\0\0\0\0\0"), INT64_MIN},
        {ENTRY("L\0\0\0\1\0\0\0\0"), 1LL << 32},
    };
    int64_t integer;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(amqp_value_to_integer(value_in(cases[i].entry), &integer));
        assert_int_equal(integer, cases[i].integer);
    }
    assert_false(amqp_value_to_integer(value_in(ENTRY("t\1")), &integer));
}

static void test_floats_and_doubles_are_read_as_reals(void **state G_GNUC_UNUSED)
{
    double real;
    assert_true(amqp_value_to_real(value_in(ENTRY("f\x3f\xc0\0\0")), &real) && real == 1.5);
    assert_true(amqp_value_to_real(value_in(ENTRY("d\xc0\4\0\0\0\0\0\0")), &real) && real == -2.5);
    assert_false(amqp_value_to_real(value_in(ENTRY("I1234")), &real));
}

static void test_only_integers_are_equal_across_types(void **state G_GNUC_UNUSED)
{
    assert_true(amqp_value_equal(value_in(ENTRY("b\1")), value_in(ENTRY("I\0\0\0\1"))));
    assert_false(amqp_value_equal(value_in(ENTRY("b\xff")), value_in(ENTRY("B\xff"))));
    assert_false(amqp_value_equal(value_in(ENTRY("b\1")), value_in(ENTRY("t\1"))));
    assert_true(amqp_value_equal(value_in(ENTRY("S\0\0\0\1z")), value_in(ENTRY("S\0\0\0\1z"))));
    assert_false(amqp_value_equal(value_in(ENTRY("S\0\0\0\1z")), value_in(ENTRY("x\0\0\0\1z"))));
}

static void test_lookup_finds_the_first_entry_if_its_type_fits(void **state G_GNUC_UNUSED)
{
    struct buffer out = {0};
    amqp_table_put_string(&out, "name", SLICE("first"));
    amqp_table_put_string(&out, "name", SLICE("second"));
    amqp_table_put_bool(&out, "yes", true);
    amqp_table_put_bool(&out, "no", false);
    amqp_table_put_integer(&out, "k", -1);
    amqp_table_put_table(&out, "inner", ENTRY("V"));
    struct slice table = buffer_slice(&out);

    assert_slice_equal(amqp_table_get(table, SLICE("name"), AMQP_STRING), SLICE("first"));
    assert_slice_equal(amqp_table_get(table, SLICE("name"), AMQP_BYTES), SLICE(""));
    assert_slice_equal(amqp_table_get(table, SLICE("nam"), AMQP_STRING), SLICE(""));
    assert_slice_equal(amqp_table_get(table, SLICE("inner"), AMQP_TABLE), ENTRY("V"));
    assert_true(amqp_value_equal(value_in(table), value_in(ENTRY("b\xff"))));
    assert_true(amqp_table_get_bool(table, SLICE("yes")));
    assert_false(amqp_table_get_bool(table, SLICE("no")));
    assert_false(amqp_table_get_bool(table, SLICE("k")));
    buffer_free(&out);
}

static void test_sorting_orders_names_and_keeps_duplicates_in_place(void **state G_GNUC_UNUSED)
{
    struct buffer out = {0};
    amqp_table_sort(&out, SLICE("\1zB2\2xyV\1zB1\1xV\0V"));
    assert_slice_equal(buffer_slice(&out), SLICE("\0V\1xV\2xyV\1zB2\1zB1"));
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_type_round_trips_and_is_invalid_when_cut),
        cmocka_unit_test(test_unknown_type_or_bad_nested_value_is_invalid),
        cmocka_unit_test(test_nesting_is_valid_up_to_the_depth_limit),
        cmocka_unit_test(test_integers_keep_their_sign),
        cmocka_unit_test(test_floats_and_doubles_are_read_as_reals),
        cmocka_unit_test(test_only_integers_are_equal_across_types),
        cmocka_unit_test(test_lookup_finds_the_first_entry_if_its_type_fits),
        cmocka_unit_test(test_sorting_orders_names_and_keeps_duplicates_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
