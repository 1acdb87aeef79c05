#include "cli/perf/pacer.h"

#include "lib/base/macros.h"

#include <sys/timerfd.h>
#include <unistd.h>

enum {
    NS_PER_S = 1000000000,
    MIN_INTERVAL_NS = 50000 /* at higher rates, a tick releases several messages */
};

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    struct pacer *pacer = CONTAINER_OF(watcher, struct pacer, timer);
    uint64_t ticks;
    if (read(watcher->fd, &ticks, sizeof(ticks)) != sizeof(ticks))
        return;
    pacer->ticks += ticks;
    loop_defer(pacer->loop, pacer->task);
}

bool pacer_start(struct pacer *pacer, struct loop *loop, uint64_t per_second, struct task *task,
                 struct error *error)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (fd < 0)
        return error_from_errno(error, "create a timer");

    uint64_t interval_ns = MAX((NS_PER_S + per_second - 1) / per_second, MIN_INTERVAL_NS);
    struct timespec interval = {(time_t)(interval_ns / NS_PER_S), (long)(interval_ns % NS_PER_S)};
    timerfd_settime(fd, 0, &(struct itimerspec){interval, interval}, NULL);

    *pacer = (struct pacer){
        .loop = loop, .task = task, .per_second = per_second, .interval_ns = interval_ns};
    ev_io_init(&pacer->timer, on_tick, fd, EV_READ);
    ev_io_start(loop->ev, &pacer->timer);
    return true;
}

void pacer_stop(struct pacer *pacer)
{
    if (!ev_is_active(&pacer->timer))
        return;
    ev_io_stop(pacer->loop->ev, &pacer->timer);
    close(pacer->timer.fd);
}

uint64_t pacer_due(const struct pacer *pacer)
{
    uint64_t elapsed_ns = pacer->ticks * pacer->interval_ns;
    return elapsed_ns / NS_PER_S * pacer->per_second +
           elapsed_ns % NS_PER_S * pacer->per_second / NS_PER_S;
}
