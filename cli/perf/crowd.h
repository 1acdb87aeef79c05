/* crowd.h: the workloads in which many connections and channels share one queue, or churn. */
#pragma once

#include "cli/perf/driver.h"

bool crowd_run(struct driver *driver, const struct workload *workload);
