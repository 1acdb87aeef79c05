/* pacer.h: says how many messages are due at a fixed rate, and schedules a task as that grows.
 * It uses a timerfd because libev's own timers wait in whole milliseconds. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/loop.h"

/* Zeroed, it is stopped. */
struct pacer {
    struct loop *loop;
    struct task *task;
    ev_io timer;
    uint64_t per_second, interval_ns, ticks;
};

bool pacer_start(struct pacer *pacer, struct loop *loop, uint64_t per_second, struct task *task,
                 struct error *error);
void pacer_stop(struct pacer *pacer);

/* In all, since the start. */
uint64_t pacer_due(const struct pacer *pacer);
