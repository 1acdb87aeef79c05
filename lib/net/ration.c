#include "lib/net/ration.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"

enum {
    NS_PER_TURN = 2 * 1000 * 1000
};

struct ration {
    struct loop *loop; /* NULL while nothing waits */
    struct task_list waiting;
    struct task serve;
};

static void serve(struct task *task)
{
    struct ration *ration = CONTAINER_OF(task, struct ration, serve);
    uint64_t end_ns = clock_monotonic_ns() + NS_PER_TURN;
    struct task *next;
    while ((next = TAILQ_FIRST(&ration->waiting))) {
        if (clock_monotonic_ns() >= end_ns) {
            loop_yield(ration->loop, task);
            return;
        }
        task_cancel(next);
        next->run(next);
    }
    ration->loop = NULL;
}

void ration_defer(struct loop *loop, struct task *task)
{
    static _Thread_local struct ration ration = {.serve.run = serve};
    if (!ration.loop) {
        ration.loop = loop;
        TAILQ_INIT(&ration.waiting);
        loop_defer(loop, &ration.serve);
    }
    WR_ASSERT(ration.loop == loop);
    task_schedule(task, &ration.waiting);
}
