#include "manual_worker.h"

#include "lib/base/macros.h"
#include "unit.h"

static void submit(struct worker *worker, struct job *job)
{
    g_queue_push_tail(&CONTAINER_OF(worker, struct manual_worker, worker)->submitted, job);
}

struct manual_worker manual_worker_make(GRand *rand)
{
    return (struct manual_worker){.worker = {submit}, .rand = rand};
}

static struct job *pop_any(GRand *rand, GQueue *jobs)
{
    return jobs->length ? g_queue_pop_nth(jobs, (guint)unit_rand_below(rand, jobs->length)) : NULL;
}

bool manual_worker_run_one(struct manual_worker *manual)
{
    struct job *job = pop_any(manual->rand, &manual->submitted);
    if (!job)
        return false;
    job->run(job);
    g_queue_push_tail(&manual->ran, job);
    return true;
}

bool manual_worker_finish_one(struct manual_worker *manual)
{
    struct job *job = pop_any(manual->rand, &manual->ran);
    if (!job)
        return false;
    job->finish(job);
    return true;
}

bool manual_worker_step(struct manual_worker *manual)
{
    return (g_rand_boolean(manual->rand) && manual_worker_finish_one(manual)) ||
           manual_worker_run_one(manual) || manual_worker_finish_one(manual);
}
