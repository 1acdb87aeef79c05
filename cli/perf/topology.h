/* topology.h: the queues, exchange and bindings of a steady workload, under names of its own.
 * Those that the options name exist already, and are neither declared nor deleted. */
#pragma once

#include "cli/perf/driver.h"
#include "lib/base/slice.h"

struct topology {
    const struct workload *workload;
    char *name; /* of the exchange, and the start of each queue's */
    char **queues;
    struct slice exchange;
    /* Key i leads to queue i modulo their number, or through a fanout exchange to all of them. */
    struct slice *routing_keys;
    size_t routing_key_count;
    bool declared; /* perhaps only in part */
};

/* Release it with g_free(). */
char *topology_unique_name(void);

/* Borrows the workload and the options. */
void topology_init(struct topology *topology, const struct workload *workload,
                   const struct options *options);
void topology_free(struct topology *topology);

bool topology_declare(struct topology *topology, struct driver *driver);

/* Deletes it all, and fails if a queue still held messages. After an earlier failure it makes a
 * brief attempt, and adds to that error if something may have been left behind. */
bool topology_delete(const struct topology *topology, struct driver *driver);
