#include "lbagent/rounds.h"

#include "lib/base/macros.h"
#include "lib/base/worker.h"

#include <systemd/sd-daemon.h>

struct rounds {
    struct loop *loop;
    struct health *health;
    struct worker *worker;
    ev_timer tick;
    bool is_examining;

    struct job job;
    struct http *node; /* the job's, as are the exam and the report */
    struct exam exam;
    char *report;
};

static void run_exam(struct job *job)
{
    struct rounds *rounds = CONTAINER_OF(job, struct rounds, job);
    exam_run(rounds->node, &rounds->exam);
    if (rounds->report && rounds->exam.outcome == EXAM_ANSWERED)
        exam_tell(rounds->node, rounds->report);
    g_clear_pointer(&rounds->report, free);
}

static void finish_exam(struct job *job)
{
    struct rounds *rounds = CONTAINER_OF(job, struct rounds, job);
    rounds->is_examining = false;
    health_take_exam(rounds->health, &rounds->exam);
}

static void on_tick(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct rounds *rounds = CONTAINER_OF(timer, struct rounds, tick);
    ev_timer_again(ev, timer); /* or libev would make up for lost time with a burst of ticks */
    sd_notify(false, "WATCHDOG=1");
    health_tick(rounds->health);
    if (rounds->is_examining)
        return;
    rounds->is_examining = true;
    rounds->report = health_report(rounds->health);
    worker_submit(rounds->worker, &rounds->job);
}

struct rounds *rounds_start(struct loop *loop, const char *data_dir, struct health *health)
{
    struct rounds *rounds = g_new(struct rounds, 1);
    *rounds = (struct rounds){.loop = loop,
                              .health = health,
                              .worker = worker_pool_new(loop, 1),
                              .job = {run_exam, finish_exam},
                              .node = http_open_local(data_dir)};
    ev_timer_init(&rounds->tick, on_tick, 0, (ev_tstamp)health->options.interval_ms / 1000);
    ev_timer_start(loop->ev, &rounds->tick);
    return rounds;
}

void rounds_stop(struct rounds *rounds)
{
    ev_timer_stop(rounds->loop->ev, &rounds->tick);
}

void rounds_free(struct rounds *rounds)
{
    worker_pool_free(rounds->worker);
    http_close(rounds->node);
    g_free(rounds);
}
