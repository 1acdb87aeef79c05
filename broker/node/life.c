#include "broker/node/life.h"

#include "lib/base/clock.h"

const char *life_state_name(enum life_state state)
{
    static const char *const names[] = {[LIFE_BOOTING] = "booting",
                                        [LIFE_RUNNING] = "running",
                                        [LIFE_STOPPING] = "stopping",
                                        [LIFE_STOPPED] = "stopped",
                                        [LIFE_RESETTING] = "resetting"};
    return names[state];
}

uint64_t life_uptime_ms(const struct life *life)
{
    return (clock_monotonic_ns() - life->began_ns) / 1000000;
}

void life_aim(struct life *life, enum life_goal goal)
{
    if (life->goal == goal || life->goal == GOAL_EXIT)
        return;
    life->goal = goal;
    if (!life->is_dwelling)
        return;
    life->is_dwelling = false;
    life->state = goal == GOAL_RUN ? LIFE_BOOTING : LIFE_STOPPING;
    ev_break(life->loop->ev, EVBREAK_ONE);
}

void life_dwell(struct life *life, enum life_state state)
{
    if (life->goal != (state == LIFE_RUNNING ? GOAL_RUN : GOAL_STOP_APP))
        return;
    life->state = state;
    life->is_dwelling = true;
    while (life->is_dwelling)
        loop_run(life->loop);
}
