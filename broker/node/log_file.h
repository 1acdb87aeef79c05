/* log_file.h: a private file of log lines that rotates: NAME.0 is the newest of the older ones.
 * Everything here blocks, and any thread may call it. */
#pragma once

#include "broker/node/log_config.h"
#include "lib/base/slice.h"

struct log_file;

/* Creates its folder if need be. It stays open until the process ends. */
struct log_file *log_file_open(const char *path, const struct log_rotation *rotation,
                               struct error *error);
const char *log_file_path(const struct log_file *file);

/* Rotates first if it is time to, or if the line would take the file past its size. */
bool log_file_write(struct log_file *file, struct slice line, struct error *error);

/* On failure, both carry on with the file that was open. */
bool log_file_rotate(struct log_file *file, struct error *error);
bool log_file_reopen(struct log_file *file, struct error *error);
