/* weight.h: the share of new clients that a node should get, from its capacity and its load. Pure.
 */
#pragma once

#include "lbagent/exam.h"

enum {
    /* Never 0, so that an alarm on every node still lets in the consumers that will clear it. */
    MIN_WEIGHT_PERCENT = 10,
    MAX_WEIGHT_PERCENT = 256,
};

enum load {
    LOAD_LOOP,
    LOAD_CONNECTIONS,
    LOAD_MEMORY,
    LOAD_DISK,
    LOADS
};
extern const char *const load_names[LOADS];

struct weight_options {
    unsigned capacity_percent;
    unsigned slow_start_ms;
};

/* Zeroed, it has had no reading. */
struct weight {
    unsigned percent;
    double loads[LOADS]; /* each a share of its limit, smoothed */
    uint64_t uptime_ms, busy_ms;
    uint64_t ready_since_ms; /* by the node's uptime */
};

/* Takes one reading of a ready node. `has_returned` says that it was not ready before. */
void weight_update(struct weight *weight, const struct weight_options *options,
                   const struct vitals *vitals, bool has_returned);
