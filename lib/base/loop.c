#include "lib/base/loop.h"

#include "lib/base/macros.h"

void task_list_run(struct task_list *list)
{
    struct task *task;
    while ((task = TAILQ_FIRST(list))) {
        task_cancel(task);
        task->run(task);
    }
}

void task_list_move(struct task_list *from, struct task_list *to)
{
    struct task *task;
    while ((task = TAILQ_FIRST(from))) {
        task_cancel(task);
        task_schedule(task, to);
    }
}

void loop_finish_turn(struct loop *loop)
{
    task_list_run(&loop->deferred);
    task_list_run(&loop->output);
    task_list_move(&loop->next_turn, &loop->deferred);
}

static void on_turn_end(struct ev_loop *ev, ev_prepare *watcher, int events G_GNUC_UNUSED)
{
    struct loop *loop = CONTAINER_OF(watcher, struct loop, turn_end);
    loop_finish_turn(loop);
    if (TAILQ_EMPTY(&loop->deferred))
        ev_idle_stop(ev, &loop->stay_awake);
    else
        ev_idle_start(ev, &loop->stay_awake);
}

static void on_after_urgent(struct ev_loop *ev G_GNUC_UNUSED, ev_check *watcher,
                            int events G_GNUC_UNUSED)
{
    struct loop *loop = CONTAINER_OF(watcher, struct loop, after_urgent);
    task_list_run(&loop->deferred);
    task_list_run(&loop->output);
}

void loop_hurry(struct loop *loop)
{
    ev_feed_event(loop->ev, &loop->after_urgent, EV_CHECK);
}

/* An active idle watcher keeps the poll from sleeping; it has nothing to do itself. */
static void on_idle(struct ev_loop *ev G_GNUC_UNUSED, ev_idle *watcher G_GNUC_UNUSED,
                    int events G_GNUC_UNUSED)
{
}

struct loop *loop_new(void)
{
    struct loop *loop = g_new0(struct loop, 1);
    loop->ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
    WR_ASSERT(loop->ev);
    TAILQ_INIT(&loop->deferred);
    TAILQ_INIT(&loop->output);
    TAILQ_INIT(&loop->next_turn);
    ev_idle_init(&loop->stay_awake, on_idle);
    ev_check_init(&loop->after_urgent, on_after_urgent);
    ev_set_priority(&loop->after_urgent, LOOP_URGENT_PRIORITY - 1);
    ev_prepare_init(&loop->turn_end, on_turn_end);
    ev_prepare_start(loop->ev, &loop->turn_end);
    ev_unref(loop->ev);
    return loop;
}

static bool has_tasks(const struct loop *loop)
{
    return !TAILQ_EMPTY(&loop->deferred) || !TAILQ_EMPTY(&loop->output) ||
           !TAILQ_EMPTY(&loop->next_turn);
}

void loop_run(struct loop *loop)
{
    /* ev_run() is nonzero when ev_break() left watchers active. */
    while (!ev_run(loop->ev, 0) && has_tasks(loop))
        continue;
}

void loop_free(struct loop *loop)
{
    while (has_tasks(loop))
        loop_finish_turn(loop);
    ev_loop_destroy(loop->ev);
    g_free(loop);
}
