/* steady.h: measures publishers and consumers running against each other, in rounds. */
#pragma once

#include "cli/perf/driver.h"

/* Prints the report only if every message was confirmed, and consumed once and in order. */
bool steady_run(struct driver *driver, const struct workload *workload);
