#include "unit.h"

#include "lib/base/settings.h"

#include <errno.h>
#include <unistd.h>

static bool record(void *context, const struct settings_entry *entry, struct error *error)
{
    g_string_append_printf(context, "%s=<%s>", entry->key, entry->value);
    return strcmp(entry->value, "bad") != 0 || error_set(error, "not this one");
}

static void assert_parses_as(const char *text, const char *expected)
{
    g_autoptr(GString) seen = g_string_new(NULL);
    struct error error;
    if (!settings_parse("a.conf", slice_of_string(text), record, seen, &error))
        fail_msg("%s", error.text);
    assert_string_equal(seen->str, expected);
}

static struct error error_of(struct slice text)
{
    g_autoptr(GString) seen = g_string_new(NULL);
    struct error error;
    assert_false(settings_parse("a.conf", text, record, seen, &error));
    return error;
}

static void test_settings_are_visited_in_order_without_their_spaces(void **state G_GNUC_UNUSED)
{
    assert_parses_as("b=1\n\n \ta.b \t= two words \nb = x=y", "b=<1>a.b=<two words>b=<x=y>");
    assert_parses_as("k\u00a0=\u00a0v\u00a0\nl = '\u00a0'", "k=<v>l=<\u00a0>");
    assert_parses_as("", "");
}

static void test_byte_order_mark_and_any_line_ending_are_accepted(void **state G_GNUC_UNUSED)
{
    assert_parses_as("\xef\xbb\xbfk = 1\r\nl = 2\rm = 3\n", "k=<1>l=<2>m=<3>");
    assert_parses_as("\xef\xbb\xbf", "");
}

static void test_comment_starts_only_between_words(void **state G_GNUC_UNUSED)
{
    assert_parses_as("# a = 1\n  #\nb = 2 # two\nc = pass#word", "b=<2>c=<pass#word>");
}

static void test_quotes_keep_spaces_and_hashes(void **state G_GNUC_UNUSED)
{
    assert_parses_as("a = ' x # y ' # z\nb = \"it's\"\nc = ''", "a=< x # y >b=<it's>c=<>");
}

static void test_variables_are_replaced_once(void **state G_GNUC_UNUSED)
{
    g_setenv("A_1", "x # $(A_1)", true);
    assert_parses_as("a = $(A_1)/$(A_1)\nb = '$(A_1)'\nc = $A_1 $( $() $(a b)",
                     "a=<x # $(A_1)/x # $(A_1)>b=<x # $(A_1)>c=<$A_1 $( $() $(a b)>");
}

static void test_dot_in_a_name_may_be_escaped(void **state G_GNUC_UNUSED)
{
    assert_parses_as("users.j\\.doe = 1", "users.j.doe=<1>");
}

static void test_error_names_the_file_the_line_and_the_key(void **state G_GNUC_UNUSED)
{
    const struct {
        struct slice text;
        const char *error;
    } cases[] = {
        {SLICE("a = 1\r\n\r\n# c\r\nkey = bad"), "a.conf:4: key: not this one"},
        {SLICE("key ="), "a.conf:1: key: the value is missing"},
        {SLICE("key = # none"), "a.conf:1: key: the value is missing"},
        {SLICE("\nkey = 'open"), "a.conf:2: key: a value that starts with a quote"},
        {SLICE("key = 'a' b"), "a.conf:1: key: a value that starts with a quote"},
        {SLICE("key"), "a.conf:1: key: expected 'key = value'"},
        {SLICE("k = $(NOT_SET_)"), "a.conf:1: k: the environment variable NOT_SET_ is not set"},
        {SLICE("[{rabbit, []}]."), "a.conf:1: expected 'key = value', not Erlang terms"},
        {SLICE("include no-such.conf"), "a.conf:1: cannot read ./no-such.conf"},
        {SLICE("= 1"), "expected 'key = value'"},
        {SLICE("\xff\xfek\0=\0v\0"), "a.conf is not UTF-8 text"},
        {SLICE("k = v\0w"), "a.conf is not UTF-8 text"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error error = error_of(cases[i].text);
        assert_contains(error.text, cases[i].error);
    }
}

static void test_malformed_line_does_not_reveal_its_value(void **state G_GNUC_UNUSED)
{
    const struct slice lines[] = {SLICE("default_pass secret"), SLICE("default_pass:secret"),
                                  SLICE("default_pass secret=="), SLICE("default_pass:secret=="),
                                  SLICE("=secret")};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        struct error error = error_of(lines[i]);
        assert_contains(error.text, "expected 'key = value'");
        assert_null(strstr(error.text, "secret"));
    }
}

static void test_file_loads_unless_it_is_too_large_or_missing(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) seen = g_string_new(NULL);
    g_autofree char *path = NULL;
    struct error error;
    int fd = g_file_open_tmp(NULL, &path, NULL);
    assert_int_equal(write(fd, "a = 1\n", 6), 6);
    assert_true(settings_load(path, record, seen, &error));
    assert_string_equal(seen->str, "a=<1>");

    assert_int_equal(ftruncate(fd, SETTINGS_MAX_FILE_BYTES + 1), 0);
    assert_false(settings_load(path, record, seen, &error));
    assert_contains(error.text, "is larger than");

    close(fd);
    unlink(path);
    assert_false(settings_load(path, record, seen, &error));
    assert_contains(error.text, path);
    assert_int_equal(error.os_code, ENOENT);

    assert_false(settings_load(g_get_tmp_dir(), record, seen, &error));
    assert_int_equal(error.os_code, EISDIR);
}

static void test_sizes_take_decimal_and_binary_units(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},
                 {"12B", 12},
                 {"2kB", 2000},
                 {"2 KiB", 2048},
                 {"3mb", 3000000},
                 {"3MiB", 3 << 20},
                 {"5GB", 5000000000},
                 {"5G", 5000000000},
                 {"5Gi", 5ULL << 30},
                 {"5GiB", 5ULL << 30},
                 {"1TB", 1000000000000},
                 {"1TiB", 1ULL << 40}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t bytes = 1;
        struct error error;
        assert_true(settings_parse_size(cases[i].text, 0, UINT64_MAX, &bytes, &error));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void test_malformed_or_overflowing_size_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[] = {
        "", "MB", "-1", "+1", "1.5GB", "1XB", "1iB", "1kBB", "16777216TiB", "18446744073709551616"};
    uint64_t bytes;
    struct error error;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_false(settings_parse_size(cases[i], 0, UINT64_MAX, &bytes, &error));
        assert_contains(error.text, cases[i]);
    }
    assert_false(settings_parse_size("1KiB", 0, 1023, &bytes, &error));
    assert_false(settings_parse_size("1KiB", 1025, 2000, &bytes, &error));
}

static void test_number_must_be_whole_and_in_range(void **state G_GNUC_UNUSED)
{
    static const char *const refused[] = {"", "0", "11", "-1", "1.0", "0x1", "1s"};
    uint64_t number = 0;
    struct error error;
    assert_true(settings_parse_number("10", 1, 10, &number, &error));
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        assert_false(settings_parse_number(refused[i], 1, 10, &number, &error));
        assert_contains(error.text, "from 1 to 10");
    }
    assert_int_equal(number, 10);
}

static void test_unknown_boolean_lists_the_choices(void **state G_GNUC_UNUSED)
{
    bool value;
    struct error error;
    assert_true(settings_parse_bool("TRUE", &value, &error) && value);
    assert_true(settings_parse_bool("false", &value, &error) && !value);
    assert_true(settings_parse_bool("on", &value, &error) && value);
    assert_true(settings_parse_bool("off", &value, &error) && !value);
    assert_false(settings_parse_bool("maybe", &value, &error));
    assert_string_equal(error.text, "'maybe' is not one of: false, true, off, on");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_settings_are_visited_in_order_without_their_spaces),
        cmocka_unit_test(test_byte_order_mark_and_any_line_ending_are_accepted),
        cmocka_unit_test(test_comment_starts_only_between_words),
        cmocka_unit_test(test_quotes_keep_spaces_and_hashes),
        cmocka_unit_test(test_variables_are_replaced_once),
        cmocka_unit_test(test_dot_in_a_name_may_be_escaped),
        cmocka_unit_test(test_error_names_the_file_the_line_and_the_key),
        cmocka_unit_test(test_malformed_line_does_not_reveal_its_value),
        cmocka_unit_test(test_file_loads_unless_it_is_too_large_or_missing),
        cmocka_unit_test(test_sizes_take_decimal_and_binary_units),
        cmocka_unit_test(test_malformed_or_overflowing_size_is_refused),
        cmocka_unit_test(test_number_must_be_whole_and_in_range),
        cmocka_unit_test(test_unknown_boolean_lists_the_choices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
