#include "lib/base/log.h"

#include <stdio.h>
#include <time.h>

const char *const log_level_names[] = {"debug", "info", "warning", "error", "none", NULL};

static enum log_level threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

static void append_time(GString *line)
{
    gint64 now_us = g_get_real_time();
    time_t seconds = now_us / G_USEC_PER_SEC;
    struct tm utc;
    char text[32];
    size_t len = strftime(text, sizeof(text), "%F %T", gmtime_r(&seconds, &utc));
    g_string_append_printf(line, "%.*s.%06d+00:00", (int)len, text, (int)(now_us % G_USEC_PER_SEC));
}

static void append_escaped(GString *line, const char *text)
{
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            g_string_append_unichar(line, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(line, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < threshold)
        return;

    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    GString *line = g_string_sized_new(256);
    append_time(line);
    g_string_append_printf(line, " [%s] ", log_level_names[level]);
    append_escaped(line, text);
    g_string_append_c(line, '\n');
    (void)fwrite(line->str, 1, line->len, stderr);
    g_string_free(line, TRUE);
}
