/* health.h: the verdict on the node, from its examinations. Pure, apart from the log.
 *
 * A balancer drops all clients of a node that is down. So that verdict is kept for a node that is
 * of no use to them, and one that is merely unfit for more is drained. */
#pragma once

#include "lbagent/checkers.h"
#include "lbagent/weight.h"

enum health_state {
    HEALTH_UNKNOWN, /* the agent has only just started */
    HEALTH_UP,
    HEALTH_DRAINING,
    HEALTH_DOWN,
};

struct health_options {
    unsigned interval_ms;
    unsigned max_misses; /* this many intervals in a row without an answer mean down */
    struct weight_options weight;
};

struct health {
    struct health_options options;
    enum health_state state;
    char reason[256]; /* one line of printable ASCII */
    struct weight weight;
    uint64_t round_trip_us, changes;
    struct checkers checkers;

    /* Time is counted in intervals, so that a pause of the agent is not held against the node. */
    unsigned misses, bad_listener_exams, stalled_exams;
    uint64_t current_write;
    struct error last_failure;
};

void health_init(struct health *health, const struct health_options *options);

/* Call the first at every interval. Both log a change of state, and nothing else. */
void health_tick(struct health *health);
void health_take_exam(struct health *health, const struct exam *exam);

/* 0 unless the node is up. */
unsigned health_percent(const struct health *health);

/* What the node shows in GET /api/appliance, as JSON; NULL before the first verdict. Release it
 * with free(). */
char *health_report(const struct health *health);
