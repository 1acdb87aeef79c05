/* size.h: the workloads that do a fixed amount of work once, to see how a broker copes with much of
 * something. Each prints its report if it succeeds. */
#pragma once

#include "cli/perf/driver.h"

/* Continues the numbering of what the queue holds, so that several fills can be drained as one. */
bool size_fill(struct driver *driver, const struct workload *workload);
bool size_drain(struct driver *driver, const struct workload *workload);
bool size_open_connections(struct driver *driver, const struct workload *workload);
bool size_declare_queues(struct driver *driver, const struct workload *workload);
