#include "unit.h"

#include "lib/base/log.h"

#include <sys/mman.h>
#include <unistd.h>

/* What logging the text writes to standard error. The caller frees it. */
static char *logged(enum log_level level, const char *text)
{
    int real = dup(STDERR_FILENO);
    int capture = memfd_create("log", 0);
    dup2(capture, STDERR_FILENO);
    log_write(level, "%s", text);
    dup2(real, STDERR_FILENO);
    close(real);

    char line[8192];
    ssize_t len = pread(capture, line, sizeof(line), 0);
    close(capture);
    assert_true(len >= 0);
    return g_strndup(line, (size_t)len);
}

static void test_line_holds_the_time_the_level_and_the_text(void **state G_GNUC_UNUSED)
{
    g_autofree char *line = logged(LOG_LEVEL_WARNING, "100%s");
    assert_true(g_regex_match_simple(
        "^\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d\\.\\d{6}\\+00:00 \\[warning] 100%s\n$", line, 0,
        0));
}

static void test_only_control_characters_and_invalid_utf8_are_escaped(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"a\r\n[error] forged", "] a\\x0d\\x0a[error] forged\n"},
        {"\x1b[2J\x7f", "] \\x1b[2J\\x7f\n"},
        {"\xc2\x9b", "] \\xc2\\x9b\n"},
        {"\xff\xc0\x8a\xed\xa0\x80", "] \\xff\\xc0\\x8a\\xed\\xa0\\x80\n"},
        {"cut \xe2\x82", "] cut \\xe2\\x82\n"},
        {"größe € 🐇", "] größe € 🐇\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = logged(LOG_LEVEL_INFO, cases[i][0]);
        assert_contains(line, cases[i][1]);
    }
}

static void test_long_text_is_cut_to_one_line(void **state G_GNUC_UNUSED)
{
    g_autofree char *text = g_strnfill(100000, '\n');
    g_autofree char *line = logged(LOG_LEVEL_INFO, text);
    assert_ptr_equal(strchr(line, '\n'), line + strlen(line) - 1);
}

static void test_events_below_the_level_are_dropped(void **state G_GNUC_UNUSED)
{
    log_set_level(LOG_LEVEL_ERROR);
    g_autofree char *warning = logged(LOG_LEVEL_WARNING, "x");
    g_autofree char *error = logged(LOG_LEVEL_ERROR, "x");
    log_set_level(LOG_LEVEL_INFO);
    assert_string_equal(warning, "");
    assert_contains(error, "[error] x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_line_holds_the_time_the_level_and_the_text),
        cmocka_unit_test(test_only_control_characters_and_invalid_utf8_are_escaped),
        cmocka_unit_test(test_long_text_is_cut_to_one_line),
        cmocka_unit_test(test_events_below_the_level_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
