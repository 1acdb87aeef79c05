/* alarms.h: decides, from measurements, when publishers must be blocked. Pure, apart from the log.
 */
#pragma once

#include "broker/node/config.h"

struct alarm_readings {
    uint64_t now_ms;
    uint64_t memory_used, queue_memory_used, disk_free;
};

struct alarms {
    bool memory, disk;
    uint64_t queue_memory_limit; /* what queues should keep in memory now */

    uint64_t watermark, disk_free_limit, usual_queue_memory;
    uint64_t last_under_watermark_ms;
};

void alarms_init(struct alarms *alarms, const struct config *config, uint64_t machine_memory);

/* Returns true if an alarm has been raised or cleared. As memory gets tight, it first lowers
 * queue_memory_limit, and raises the alarm only if paging out has not been enough. */
bool alarms_update(struct alarms *alarms, const struct alarm_readings *readings);

/* As connection.blocked gives it; NULL if there is no alarm. */
const char *alarms_reason(const struct alarms *alarms);
