#include "lbagent/weight.h"

#include <math.h>

/* The part that one reading has in the average. */
static const double SMOOTHING = 0.1;
/* A smaller change is taken for noise. */
static const double LEAST_CHANGE = 0.05;

const char *const load_names[LOADS] = {"loop", "connections", "memory", "disk"};

/* Up to here a load costs no weight; from here the weight falls evenly, until the limit. */
static const double easy_loads[LOADS] = {
    [LOAD_LOOP] = 0.2, [LOAD_CONNECTIONS] = 0.2, [LOAD_MEMORY] = 0.5, [LOAD_DISK] = 0.5};

static double share(uint64_t used, uint64_t limit)
{
    return used < limit ? (double)used / (double)limit : 1;
}

static void smooth_loads(struct weight *weight, const struct vitals *vitals)
{
    bool is_first = weight->percent == 0;
    bool has_span =
        !is_first && vitals->uptime_ms > weight->uptime_ms && vitals->busy_ms >= weight->busy_ms;
    const double loads[LOADS] = {
        [LOAD_LOOP] = has_span ? share(vitals->busy_ms - weight->busy_ms,
                                       vitals->uptime_ms - weight->uptime_ms)
                               : weight->loads[LOAD_LOOP],
        [LOAD_CONNECTIONS] = share(vitals->connections, vitals->connection_limit),
        [LOAD_MEMORY] = share(vitals->mem_used, vitals->mem_limit),
        [LOAD_DISK] = share(vitals->disk_free_limit, vitals->disk_free),
    };
    for (enum load load = 0; load < LOADS; load++)
        weight->loads[load] += (loads[load] - weight->loads[load]) * (is_first ? 1 : SMOOTHING);
    weight->uptime_ms = vitals->uptime_ms;
    weight->busy_ms = vitals->busy_ms;
}

/* What the scarcest resource has left, from 0 to 1. */
static double headroom(const struct weight *weight)
{
    double least = 1;
    for (enum load load = 0; load < LOADS; load++)
        least = fmin(least, (1 - weight->loads[load]) / (1 - easy_loads[load]));
    return least;
}

void weight_update(struct weight *weight, const struct weight_options *options,
                   const struct vitals *vitals, bool has_returned)
{
    if (has_returned || vitals->uptime_ms < weight->uptime_ms)
        *weight = (struct weight){.ready_since_ms = vitals->uptime_ms};
    smooth_loads(weight, vitals);

    double warmth = share(vitals->uptime_ms - weight->ready_since_ms, options->slow_start_ms);
    double wanted =
        fmax(round(options->capacity_percent * headroom(weight) * warmth), MIN_WEIGHT_PERCENT);
    if (fabs(wanted - weight->percent) >= options->capacity_percent * LEAST_CHANGE ||
        wanted == MIN_WEIGHT_PERCENT || wanted == options->capacity_percent || !weight->percent)
        weight->percent = (unsigned)wanted;
}
