/* loop.h: a libev loop, plus work put off until its events have been handled.
 *
 * A turn is: poll, event callbacks, deferred tasks, output tasks. Putting work off batches it, and
 * keeps a callback from re-entering or freeing its caller. One thread owns a loop. */
#pragma once

#include <ev.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* For watchers whose callbacks may call loop_hurry(). */
enum {
    LOOP_URGENT_PRIORITY = 2
};

TAILQ_HEAD(task_list, task);

/* Embedded in its owner, which sets `run`. Scheduling a task that is waiting does nothing. */
struct task {
    void (*run)(struct task *task);
    struct task_list *list;
    TAILQ_ENTRY(task) link;
};

struct loop {
    struct ev_loop *ev;
    struct task_list deferred, output, next_turn;
    ev_check after_urgent;
    ev_prepare turn_end;
    ev_idle stay_awake;
};

struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* Runs until ev_break(), or until no watcher is active and no task waits. */
void loop_run(struct loop *loop);

/* Runs the tasks of one turn without polling. loop_run() does this by itself. */
void loop_finish_turn(struct loop *loop);

/* Runs the waiting tasks once the urgent watchers have been handled, ahead of other events. */
void loop_hurry(struct loop *loop);

/* Wall-clock time at the start of this turn. */
static inline uint64_t loop_now_ms(const struct loop *loop)
{
    return (uint64_t)(ev_now(loop->ev) * 1000);
}

static inline void task_schedule(struct task *task, struct task_list *list)
{
    if (task->list)
        return;
    task->list = list;
    TAILQ_INSERT_TAIL(list, task, link);
}

static inline void task_cancel(struct task *task)
{
    if (!task->list)
        return;
    TAILQ_REMOVE(task->list, task, link);
    task->list = NULL;
}

/* Runs and removes every task in a list, also those added meanwhile. */
void task_list_run(struct task_list *list);

/* Reschedules every task of one list at the end of another. */
void task_list_move(struct task_list *from, struct task_list *to);

/* Runs the task in this turn, before output; from an output task, in the next turn. */
static inline void loop_defer(struct loop *loop, struct task *task)
{
    task_schedule(task, &loop->deferred);
}

/* The same for every task of a list, which is left empty. */
static inline void loop_defer_all(struct loop *loop, struct task_list *tasks)
{
    task_list_move(tasks, &loop->deferred);
}

/* Runs the task last in this turn, when everything that could add to its output has run. */
static inline void loop_defer_output(struct loop *loop, struct task *task)
{
    task_schedule(task, &loop->output);
}

/* Runs the task after the next poll: how a long job lets everyone else take a turn. */
static inline void loop_yield(struct loop *loop, struct task *task)
{
    task_schedule(task, &loop->next_turn);
}

/* The same, even if the task's own work has deferred it again, which would keep it in this turn. */
static inline void loop_postpone(struct loop *loop, struct task *task)
{
    task_cancel(task);
    loop_yield(loop, task);
}
