/* manual_worker.h: a worker without threads, whose jobs run and finish in a seeded order. */
#pragma once

#include "lib/base/worker.h"

#include <glib.h>

struct manual_worker {
    struct worker worker;
    GRand *rand;
    GQueue submitted, ran;
};

/* Borrows rand. It holds no memory while it has no jobs. */
struct manual_worker manual_worker_make(GRand *rand);

/* Each picks one job at random, and returns false if there is none. A step runs or finishes. */
bool manual_worker_run_one(struct manual_worker *manual);
bool manual_worker_finish_one(struct manual_worker *manual);
bool manual_worker_step(struct manual_worker *manual);
