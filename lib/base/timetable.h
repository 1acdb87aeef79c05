/* timetable.h: tasks that wait for a wall-clock time. Logic that gets its time and its timers from
 * here can be driven by a test's clock. */
#pragma once

#include "lib/base/loop.h"

#include <glib.h>

struct timetable {
    struct loop *loop;
    const uint64_t *fake_now_ms; /* a test may set this, and then calls timetable_fire() itself */
    GSequence *timers;
    ev_timer wake;
};

/* Embedded in its owner, which sets task.run. */
struct timer {
    struct task task;
    uint64_t due_ms;
    GSequenceIter *place;
};

struct timetable *timetable_new(struct loop *loop);
void timetable_free(struct timetable *timetable);

static inline uint64_t timetable_now_ms(const struct timetable *timetable)
{
    return timetable->fake_now_ms ? *timetable->fake_now_ms : loop_now_ms(timetable->loop);
}

/* Defers the tasks that are due. */
void timetable_fire(struct timetable *timetable);

/* Runs the timer's task at due_ms, or sooner if it is already set for sooner. So moving a deadline
 * back costs nothing: the task finds that it is early, and sets the timer again. Timers do not keep
 * loop_run() running. */
void timer_set_by(struct timetable *timetable, struct timer *timer, uint64_t due_ms);
void timer_cancel(struct timer *timer);

static inline void timer_set_within(struct timetable *timetable, struct timer *timer,
                                    uint64_t wait_ms)
{
    timer_set_by(timetable, timer, timetable_now_ms(timetable) + wait_ms);
}
