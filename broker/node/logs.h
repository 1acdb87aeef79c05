/* logs.h: sends the process's log to the console, a file, journald and a tap, each at its own
 * level. Any thread may call these. What is still waiting is written when the process exits or
 * crashes, unless an output stalls for two seconds. */
#pragma once

#include "broker/node/log_config.h"

/* Call once, before other threads start. Until it has succeeded, lines go to standard error. */
bool logs_open(const struct log_config *config, struct error *error);

/* Says why the process ends, at any level, and on the console even if that is off. */
void logs_last_words(const char *text);

/* Of every output, whatever the topic. logs_level() is the lowest among them. */
void logs_set_level(enum log_level level);
enum log_level logs_level(void);

/* NULL if there is no file. */
const char *logs_file_path(void);

/* Opens the file anew before its next line, as after logrotate has moved it. */
void logs_reopen(void);

/* Blocks until the file has rotated, so it belongs on a worker. */
bool logs_rotate(struct error *error);

/* Gets the lines from log.exchange.level up, on the thread that logs and under a lock: it must
 * not log. Once logs_set_tap() has returned, the previous tap is no longer called. */
typedef void logs_tap(void *context, const struct log_line *line);
void logs_set_tap(logs_tap *tap, void *context);

/* Gives the latest lines, which are kept in memory, oldest first. It must not log either. */
#define LOGS_RECENT_LINES 1000U
void logs_visit_recent(logs_tap *visit, void *context);

/* As text or as a JSON object, without a newline. */
void logs_format(GString *out, const struct log_line *line, bool as_json);
