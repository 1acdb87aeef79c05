#include "broker/node/logs.h"

#include "broker/node/log_file.h"
#include "broker/node/log_queue.h"
#include "lib/base/durable.h"

#include <errno.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <syslog.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#define JOURNALD_SOCKET "/run/systemd/journal/socket"
enum {
    FLUSH_TIMEOUT_MS = 2000
};

enum output_kind {
    TO_CONSOLE,
    TO_FILE,
    TO_JOURNALD,
    TO_TAP,
    OUTPUT_COUNT
};

struct output {
    bool is_on, is_json;
    enum log_level level;
    struct log_queue *queue; /* the console has one even when it is off; the tap has none */
};

static struct {
    GMutex lock; /* over the levels, the tap and the recent lines */
    struct output outputs[OUTPUT_COUNT];
    int console_fd;
    struct log_file *file;
    atomic_bool must_reopen;
    logs_tap *tap;
    void *tap_context;
    struct log_line recent[LOGS_RECENT_LINES]; /* a ring, which owns its texts */
    size_t line_count;
} logs;

void logs_format(GString *out, const struct log_line *line, bool as_json)
{
    if (!as_json) {
        log_line_append(out, line);
        return;
    }
    g_autoptr(GString) time = g_string_new(NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    log_append_time(time, line->time_us);
    log_append_escaped(text, line->text);
    json_t *object = json_pack("{ssssss}", "time", time->str, "level", log_level_names[line->level],
                               "msg", text->str);
    char *json = json_dumps(object, JSON_COMPACT);
    g_string_append(out, json);
    free(json);
    json_decref(object);
}

static GString *format_for(enum output_kind kind, const struct log_line *line)
{
    GString *out = g_string_sized_new(256);
    logs_format(out, line, logs.outputs[kind].is_json);
    return g_string_append_c(out, '\n');
}

static bool write_to_console(const struct log_line *line, struct error *error)
{
    g_autoptr(GString) out = format_for(TO_CONSOLE, line);
    return write_fully(logs.console_fd, slice_of(out->str, out->len)) ||
           error_from_errno(error, "cannot write to it");
}

static bool write_to_file(const struct log_line *line, struct error *error)
{
    if (atomic_exchange(&logs.must_reopen, false) && !log_file_reopen(logs.file, error))
        log_error("%s; keeping the one that is open", error->text);
    g_autoptr(GString) out = format_for(TO_FILE, line);
    return log_file_write(logs.file, slice_of(out->str, out->len), error);
}

static bool write_to_journald(const struct log_line *line, struct error *error)
{
    static const int priorities[] = {LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR};
    g_autoptr(GString) text = g_string_new(NULL);
    log_append_escaped(text, line->text);
    errno = -(sd_journal_send)("MESSAGE=%s", text->str, "PRIORITY=%d", priorities[line->level],
                               "SYSLOG_IDENTIFIER=warren-server", NULL);
    return errno == 0 || error_from_errno(error, "cannot send to it");
}

static void remember(const struct log_line *line)
{
    struct log_line *slot = &logs.recent[logs.line_count++ % LOGS_RECENT_LINES];
    g_free((char *)slot->text);
    *slot = (struct log_line){line->level, line->time_us, g_strdup(line->text)};
}

static void distribute(const struct log_line *line)
{
    g_mutex_lock(&logs.lock);
    remember(line);
    for (struct output *output = logs.outputs; output < logs.outputs + OUTPUT_COUNT; output++) {
        if (!output->is_on || line->level < output->level)
            continue;
        if (output->queue)
            log_queue_push(output->queue, line, false);
        else
            logs.tap(logs.tap_context, line);
    }
    g_mutex_unlock(&logs.lock);
}

/* Without the lock, which a failed assertion may hold. */
void logs_last_words(const char *text)
{
    const struct log_line line = {LOG_LEVEL_ERROR, g_get_real_time(), text};
    if (!logs.outputs[TO_CONSOLE].queue)
        log_error("%s", text);
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        if (logs.outputs[i].queue)
            log_queue_push(logs.outputs[i].queue, &line, true);
    }
}

static void flush(void)
{
    int waited_ms = 0;
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        const struct log_queue *queue = logs.outputs[i].queue;
        while (queue && !log_queue_is_idle(queue) && waited_ms++ < FLUSH_TIMEOUT_MS)
            poll(NULL, 0, 1);
    }
}

static void on_crash(int number)
{
    flush();
    (void)raise(number);
}

/* GLib reports a failed assertion here. */
static void on_glib_message(const char *message)
{
    g_autofree char *text = g_strdup(message + strspn(message, "*\n"));
    logs_last_words(g_strchomp(text));
}

static void flush_at_the_end(void)
{
    static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++) {
        struct sigaction present; /* a sanitizer's handler stays */
        if (sigaction(crashes[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            sigaction(crashes[i],
                      &(struct sigaction){.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND},
                      NULL);
    }
    g_set_printerr_handler(on_glib_message);
    (void)atexit(flush);
}

static enum log_level lowest_level(void)
{
    enum log_level lowest = LOG_LEVEL_NONE;
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        if (logs.outputs[i].is_on)
            lowest = MIN(lowest, logs.outputs[i].level);
    }
    return lowest;
}

static struct output output_of(const struct log_output_config *config, bool is_on)
{
    return (struct output){.is_on = is_on, .is_json = config->is_json, .level = config->level};
}

bool logs_open(const struct log_config *config, struct error *error)
{
    logs.file = config->path ? log_file_open(config->path, &config->rotation, error) : NULL;
    if (config->path && !logs.file)
        return false;
    bool wants_journald = config->journald == FLAG_TRUE;
    bool has_journald = wants_journald && g_file_test(JOURNALD_SOCKET, G_FILE_TEST_EXISTS);
    /* A service's console leads to journald too, which would get each line twice. */
    bool has_console = config->console == FLAG_UNSET ? !has_journald : config->console == FLAG_TRUE;

    logs.console_fd = config->uses_stdout ? STDOUT_FILENO : STDERR_FILENO;
    logs.outputs[TO_CONSOLE] = output_of(&config->to_console, has_console);
    logs.outputs[TO_FILE] = output_of(&config->to_file, logs.file);
    logs.outputs[TO_JOURNALD] = output_of(&config->to_journald, has_journald);
    logs.outputs[TO_TAP] = output_of(&config->to_exchange, false);
    logs.outputs[TO_CONSOLE].queue = log_queue_new("the console", write_to_console);
    if (logs.file)
        logs.outputs[TO_FILE].queue = log_queue_new("the log file", write_to_file);
    if (has_journald)
        logs.outputs[TO_JOURNALD].queue = log_queue_new("journald", write_to_journald);
    flush_at_the_end();
    for (enum log_topic topic = 0; topic < LOG_TOPIC_COUNT; topic++)
        log_set_topic_level(topic, config->topic_levels[topic]);
    log_set_level(lowest_level());
    log_set_sink(distribute);
    if (wants_journald && !has_journald)
        log_warning("log.journald has no effect: journald is not running");
    return true;
}

void logs_set_level(enum log_level level)
{
    for (enum log_topic topic = 0; topic < LOG_TOPIC_COUNT; topic++)
        log_set_topic_level(topic, LOG_LEVEL_DEBUG);
    g_mutex_lock(&logs.lock);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        logs.outputs[i].level = level;
    log_set_level(lowest_level());
    g_mutex_unlock(&logs.lock);
}

enum log_level logs_level(void)
{
    g_mutex_lock(&logs.lock);
    enum log_level level = lowest_level();
    g_mutex_unlock(&logs.lock);
    return level;
}

void logs_set_tap(logs_tap *tap, void *context)
{
    g_mutex_lock(&logs.lock);
    logs.tap = tap;
    logs.tap_context = context;
    logs.outputs[TO_TAP].is_on = tap;
    log_set_level(lowest_level());
    g_mutex_unlock(&logs.lock);
}

void logs_visit_recent(logs_tap *visit, void *context)
{
    g_mutex_lock(&logs.lock);
    for (size_t i = logs.line_count - MIN(logs.line_count, LOGS_RECENT_LINES); i < logs.line_count;
         i++)
        visit(context, &logs.recent[i % LOGS_RECENT_LINES]);
    g_mutex_unlock(&logs.lock);
}

const char *logs_file_path(void)
{
    return logs.file ? log_file_path(logs.file) : NULL;
}

void logs_reopen(void)
{
    logs.must_reopen = true;
    if (logs.file)
        log_info("reopening the log file %s", logs_file_path());
}

bool logs_rotate(struct error *error)
{
    if (!logs.file)
        return error_set(error, "the node has no log file: set log.dir or WARREN_LOG_BASE");
    flush();
    return log_file_rotate(logs.file, error);
}
