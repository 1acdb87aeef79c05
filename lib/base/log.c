#include "lib/base/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

const char *const log_level_names[] = {"debug", "info", "warning", "error", "none", NULL};

static void write_to_standard_error(const struct log_line *line)
{
    g_autoptr(GString) out = g_string_sized_new(256);
    log_line_append(out, line);
    g_string_append_c(out, '\n');
    (void)fwrite(out->str, 1, out->len, stderr);
}

static atomic_uint threshold = LOG_LEVEL_INFO;
static atomic_uint topic_thresholds[LOG_TOPIC_COUNT];
static log_sink *current_sink = write_to_standard_error;

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_set_topic_level(enum log_topic topic, enum log_level level)
{
    topic_thresholds[topic] = level;
}

void log_set_sink(log_sink *sink)
{
    current_sink = sink;
}

void log_append_time(GString *out, gint64 time_us)
{
    time_t seconds = time_us / G_USEC_PER_SEC;
    struct tm utc;
    char text[32];
    size_t len = strftime(text, sizeof(text), "%F %T", gmtime_r(&seconds, &utc));
    g_string_append_printf(out, "%.*s.%06d+00:00", (int)len, text, (int)(time_us % G_USEC_PER_SEC));
}

void log_append_escaped(GString *out, const char *text)
{
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            g_string_append_unichar(out, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void log_line_append(GString *out, const struct log_line *line)
{
    log_append_time(out, line->time_us);
    g_string_append_printf(out, " [%s] ", log_level_names[line->level]);
    log_append_escaped(out, line->text);
}

void log_about(enum log_topic topic, enum log_level level, const char *format, ...)
{
    if (level < threshold || level < topic_thresholds[topic])
        return;

    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    current_sink(&(struct log_line){level, g_get_real_time(), text});
}
