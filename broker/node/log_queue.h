/* log_queue.h: carries lines to a thread that writes them, so that no output can hold up its
 * caller. It holds a bounded amount; what it drops, it counts and later owns up to in a line. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/log.h"
#include "lib/base/macros.h"

#define LOG_QUEUE_BYTES MIB

struct log_queue;

/* Runs on the queue's thread. */
typedef bool log_writer(const struct log_line *line, struct error *error);

/* It lasts until the process ends. Borrows the name, which is such as "the console". */
struct log_queue *log_queue_new(const char *name, log_writer *write);

/* Copies the line. One that is urgent goes in even when the queue is full. */
void log_queue_push(struct log_queue *queue, const struct log_line *line, bool is_urgent);

/* Whether all that was pushed has been dealt with. A signal handler may ask. */
bool log_queue_is_idle(const struct log_queue *queue);
