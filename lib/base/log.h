/* log.h: one line per event, from any thread: on standard error, or to the program's sink.
 * Control characters and invalid UTF-8 are escaped, so a client's text cannot forge a line. */
#pragma once

#include <glib.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
    LOG_LEVEL_NONE,
};

/* Indexed by level, and ended by NULL. */
extern const char *const log_level_names[];

/* What a line is about. Each topic can be quieter than the rest. */
enum log_topic {
    LOG_TOPIC_GENERAL,
    LOG_TOPIC_CONNECTION,
    LOG_TOPIC_CHANNEL,
    LOG_TOPIC_COUNT
};

struct log_line {
    enum log_level level;
    gint64 time_us;   /* since 1970 */
    const char *text; /* not yet escaped */
};

/* Borrows the line, on the thread that logs it. */
typedef void log_sink(const struct log_line *line);

/* Lines below this level are not even formatted. The default is LOG_LEVEL_INFO. */
void log_set_level(enum log_level level);
void log_set_topic_level(enum log_topic topic, enum log_level level);

/* Call before other threads log. */
void log_set_sink(log_sink *sink);

void log_about(enum log_topic topic, enum log_level level, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

#define log_write(...) log_about(LOG_TOPIC_GENERAL, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

/* As "TIME [LEVEL] TEXT", without a newline; and two of its parts. */
void log_line_append(GString *out, const struct log_line *line);
void log_append_time(GString *out, gint64 time_us);
void log_append_escaped(GString *out, const char *text);
