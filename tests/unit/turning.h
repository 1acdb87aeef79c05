/* turning.h: for tests that turn the loop themselves. */
#pragma once

#include "unit.h"

#include "lib/base/loop.h"

/* Handles what is ready, without waiting. */
static inline void turn(struct loop *loop)
{
    ev_run(loop->ev, EVRUN_NOWAIT);
}

/* For showing that something does not happen. */
static inline void turn_until_settled(struct loop *loop)
{
    for (int i = 0; i < 100; i++)
        turn(loop);
}

static inline bool check_in_time(gint64 until_us, const char *file, int line)
{
    _assert_true(g_get_monotonic_time() < until_us, "the condition came true in time", file, line);
    return true;
}

/* Fails the test after 20 s. */
#define TURN_UNTIL(loop, condition)                                                                \
    for (gint64 until_us = g_get_monotonic_time() + 20 * G_TIME_SPAN_SECOND;                       \
         !(condition) && check_in_time(until_us, __FILE__, __LINE__);)                             \
    turn(loop)
