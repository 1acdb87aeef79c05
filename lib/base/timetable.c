#include "lib/base/timetable.h"

#include "lib/base/macros.h"
#include "lib/base/order.h"

/* So that a step of the wall clock is noticed. */
enum {
    LONGEST_SLEEP_MS = 1000
};

static int compare_due(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return order_u64(((const struct timer *)a)->due_ms, ((const struct timer *)b)->due_ms);
}

static struct timer *earliest(const struct timetable *timetable)
{
    GSequenceIter *first = g_sequence_get_begin_iter(timetable->timers);
    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

static void rearm(struct timetable *timetable)
{
    const struct timer *next = earliest(timetable);
    ev_tstamp wait_ms = LONGEST_SLEEP_MS;
    if (next)
        wait_ms = MIN(wait_ms, (ev_tstamp)next->due_ms - ev_now(timetable->loop->ev) * 1000);
    timetable->wake.repeat = MAX(wait_ms, 0.01) / 1000; /* zero would stop it */
    ev_timer_again(timetable->loop->ev, &timetable->wake);
}

void timetable_fire(struct timetable *timetable)
{
    struct timer *timer;
    while ((timer = earliest(timetable)) && timer->due_ms <= timetable_now_ms(timetable)) {
        timer_cancel(timer);
        loop_defer(timetable->loop, &timer->task);
    }
    rearm(timetable);
}

static void on_wake(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *watcher, int events G_GNUC_UNUSED)
{
    timetable_fire(CONTAINER_OF(watcher, struct timetable, wake));
}

struct timetable *timetable_new(struct loop *loop)
{
    struct timetable *timetable = g_new0(struct timetable, 1);
    timetable->loop = loop;
    timetable->timers = g_sequence_new(NULL);
    ev_timer_init(&timetable->wake, on_wake, 0, 0);
    rearm(timetable);
    ev_unref(loop->ev);
    return timetable;
}

void timetable_free(struct timetable *timetable)
{
    ev_ref(timetable->loop->ev);
    ev_timer_stop(timetable->loop->ev, &timetable->wake);
    g_sequence_free(timetable->timers);
    g_free(timetable);
}

void timer_set_by(struct timetable *timetable, struct timer *timer, uint64_t due_ms)
{
    if (timer->place && timer->due_ms <= due_ms)
        return;
    if (timer->place)
        g_sequence_remove(timer->place);
    timer->due_ms = due_ms;
    timer->place = g_sequence_insert_sorted(timetable->timers, timer, compare_due, NULL);
    if (g_sequence_iter_is_begin(timer->place))
        rearm(timetable);
}

void timer_cancel(struct timer *timer)
{
    if (timer->place)
        g_sequence_remove(timer->place);
    timer->place = NULL;
    task_cancel(&timer->task);
}
