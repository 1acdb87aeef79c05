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

    struct memory_amount watermark_setting;
    uint64_t watermark, disk_free_limit; /* in bytes */

    uint64_t machine_memory, configured_queue_memory, usual_queue_memory;
    uint64_t last_under_watermark_ms;
};

void alarms_init(struct alarms *alarms, const struct config *config, uint64_t machine_memory);

/* Both take effect with the next alarms_update(). */
void alarms_set_memory_watermark(struct alarms *alarms, struct memory_amount watermark);
void alarms_set_disk_free_limit(struct alarms *alarms, struct memory_amount limit);

/* Returns true if an alarm has been raised or cleared. As memory gets tight, it first lowers
 * queue_memory_limit, and raises the alarm only if paging out has not been enough. */
bool alarms_update(struct alarms *alarms, const struct alarm_readings *readings);

/* As connection.blocked gives it; NULL if there is no alarm. */
const char *alarms_reason(const struct alarms *alarms);
