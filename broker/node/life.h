/* life.h: what a node's process is doing, and what it has been asked to do next. Its application is
 * all that serves clients; the process can outlive that. Runs on the loop. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/loop.h"

enum life_state {
    LIFE_BOOTING,
    LIFE_RUNNING,
    LIFE_STOPPING,
    LIFE_STOPPED,
    LIFE_RESETTING,
};

enum life_goal {
    GOAL_RUN,
    GOAL_STOP_APP,
    GOAL_EXIT,
};

struct life {
    struct loop *loop;
    uint64_t began_ns; /* by clock_monotonic_ns() */
    enum life_state state;
    enum life_goal goal;
    struct error start_error; /* why the latest start failed; empty if it did not */
    bool is_dwelling;
};

const char *life_state_name(enum life_state state);
uint64_t life_uptime_ms(const struct life *life);

/* Takes effect after this turn, or once a start or stop that is under way has ended. Nothing
 * replaces GOAL_EXIT. */
void life_aim(struct life *life, enum life_goal goal);

/* Runs the loop in this state, for as long as that is the goal's. */
void life_dwell(struct life *life, enum life_state state);
