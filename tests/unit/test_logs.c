#include "unit.h"

#include "broker/node/log_queue.h"
#include "broker/node/logs.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The logs last as long as their process, so each scenario gets one. Returns its log file. */
static char *log_of(void (*scenario)(void), int expected_signal)
{
    struct log_config config;
    log_config_init(&config);
    config.console = FLAG_FALSE;
    config.to_file.level = LOG_LEVEL_INFO;
    config.to_exchange.level = LOG_LEVEL_DEBUG;
    close(g_file_open_tmp(NULL, &config.path, NULL));
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        if (logs_open(&config, &error))
            scenario();
        exit(EXIT_SUCCESS);
    }
    int status;
    waitpid(child, &status, 0);
    assert_int_equal(status & 0x7f, expected_signal);
    char *text;
    assert_true(g_file_get_contents(config.path, &text, NULL, NULL));
    unlink(config.path);
    log_config_free(&config);
    return text;
}

static void fail_an_assertion(void)
{
    for (int i = 1; i <= 2000; i++)
        log_info("line %d", i);
    WR_ASSERT(getpid() == 0);
}

static void test_failed_assertion_follows_the_lines_before_it(void **state G_GNUC_UNUSED)
{
    g_autofree char *log = log_of(fail_an_assertion, SIGABRT);
    assert_contains(log, "line 2000\n");
    assert_contains(strstr(log, "line 2000\n"), "assertion failed: (getpid() == 0)");
}

static void keep_line(void *context, const struct log_line *line)
{
    g_string_append_printf(context, "<%s %s>", log_level_names[line->level], line->text);
}

static void tap_and_change_the_level(void)
{
    g_autoptr(GString) tapped = g_string_new(NULL);
    logs_set_tap(keep_line, tapped);
    log_debug("one");
    logs_set_level(LOG_LEVEL_ERROR);
    log_warning("two");
    log_error("three");
    logs_set_tap(NULL, NULL);
    log_error("four");
    log_error("tapped %s.", tapped->str);
}

static void test_tap_has_its_own_level_until_all_are_set(void **state G_GNUC_UNUSED)
{
    g_autofree char *log = log_of(tap_and_change_the_level, 0);
    assert_contains(log, "tapped <debug one><error three>.");
    assert_null(strstr(log, "] one"));
    assert_null(strstr(log, "] two"));
}

static GMutex stall;
static GString *written;

static bool write_after_the_stall(const struct log_line *line, struct error *error G_GNUC_UNUSED)
{
    g_mutex_lock(&stall);
    g_string_append_printf(written, "%.50s\n", line->text);
    g_mutex_unlock(&stall);
    return true;
}

static void test_stalled_output_drops_lines_and_says_how_many(void **state G_GNUC_UNUSED)
{
    g_autofree char *text = g_strnfill(LOG_QUEUE_BYTES / 3, 'x');
    written = g_string_new(NULL);
    struct log_queue *queue = log_queue_new("it", write_after_the_stall);
    g_mutex_lock(&stall);
    for (int i = 0; i < 10; i++)
        log_queue_push(queue, &(struct log_line){.text = text}, false);
    text[0] = '!';
    log_queue_push(queue, &(struct log_line){.text = text}, true);
    assert_false(log_queue_is_idle(queue));
    g_mutex_unlock(&stall);
    while (!log_queue_is_idle(queue))
        g_thread_yield();
    assert_contains(written->str, "x\ndropped 8 log line(s) that it could not take\n!x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_failed_assertion_follows_the_lines_before_it),
        cmocka_unit_test(test_tap_has_its_own_level_until_all_are_set),
        cmocka_unit_test(test_stalled_output_drops_lines_and_says_how_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
