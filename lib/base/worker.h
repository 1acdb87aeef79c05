/* worker.h: runs whatever can block on other threads, and reports back on the loop. */
#pragma once

#include "lib/base/loop.h"

/* Embedded in a struct that holds everything the job needs: run() touches nothing else. */
struct job {
    void (*run)(struct job *job);    /* on a worker thread */
    void (*finish)(struct job *job); /* then on the loop; may free the job */
};

/* An interface, so that a test can run jobs itself, in any order. */
struct worker {
    void (*submit)(struct worker *worker, struct job *job);
};

/* Never calls finish() before returning. */
static inline void worker_submit(struct worker *worker, struct job *job)
{
    worker->submit(worker, job);
}

/* Unfinished jobs keep loop_run() running. */
struct worker *worker_pool_new(struct loop *loop, int threads);

/* Every job must have finished. */
void worker_pool_free(struct worker *worker);
