/* history.h: the recent past of a few numbers that are read together, such as one queue's counters.
 *
 * It stores a reading only if it differs from the one before, and keeps fewer readings the older
 * they get. Between two readings, the numbers are taken to have changed evenly. Pure. */
#pragma once

#include "lib/base/buffer.h"

/* Readings up to this age are kept one to a step. A list of these goes from young to old, and ends
 * with a zeroed one. */
struct retention {
    uint32_t age_s, step_s;
};

struct history_reading {
    uint64_t at_ms;
    const uint64_t *values;
};

/* Set the width and zero the rest: the numbers have then always been 0. */
struct history {
    uint16_t width, count;
    uint64_t *spans;
};

void history_free(struct history *history);

size_t history_bytes(const struct history *history);

/* Adds a reading. For the first, previous_ms is when the numbers were last known to be 0, or 0 if
 * they never were. Beyond max_bytes it forgets the oldest, but never the two that give the rate. */
void history_record(struct history *history, struct history_reading reading, uint64_t previous_ms,
                    const struct retention *retention, size_t max_bytes);

/* A number's change a second, between the last two readings. */
double history_rate(const struct history *history, size_t index);

/* The earliest time that history_value() can tell about. */
uint64_t history_start_ms(const struct history *history);

/* `present` is a reading that is newer than any recorded, and no older than at_ms. */
uint64_t history_value(const struct history *history, size_t index, uint64_t at_ms,
                       struct history_reading present);

/* For another node. Unless it is to be whole, it writes only what the rates need. */
void history_append(struct buffer *out, const struct history *history, bool is_whole);
struct history history_read(struct reader *reader);
