/* report.h: what a workload measured, and its line on standard output, as text or JSON. */
#pragma once

#include "cli/perf/driver.h"
#include "cli/perf/histogram.h"

enum {
    REPORT_PERCENTILES = 5 /* p50, p95, p99, p99.9 and the maximum */
};

struct round {
    uint64_t count;
    double seconds;
    double busy_s; /* this program's processor time; only from report_rounds() */
    bool has_latency;
    double latency_us[REPORT_PERCENTILES];
    double least_latency_us; /* only with --hold */
};

/* A round that ends now. latency_ns may be NULL. */
struct round report_round(uint64_t count, uint64_t start_ns, const struct histogram *latency_ns);

/* Runs the loop through the warm-up and each round, counting the driver's progress. `name` starts
 * the names of the queues. latency_ns may be NULL. */
bool report_rounds(struct driver *driver, const char *name, struct histogram *latency_ns,
                   struct round *rounds);

/* The rate and each percentile are medians over the rounds; the maximum is the highest of all. */
void report_print(const struct driver *driver, const struct workload *workload,
                  const struct round *rounds, size_t round_count);
