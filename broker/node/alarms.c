#include "broker/node/alarms.h"

#include "lib/base/macros.h"

enum {
    PAGE_OUT_GRACE_MS = 1000
};

static uint64_t in_bytes(struct memory_amount amount, uint64_t machine_memory)
{
    return amount.is_relative ? (uint64_t)(amount.share * (double)machine_memory) : amount.bytes;
}

void alarms_init(struct alarms *alarms, const struct config *config, uint64_t machine_memory)
{
    *alarms = (struct alarms){.machine_memory = config->total_memory_bytes ?: machine_memory,
                              .configured_queue_memory = config->queue_memory_bytes};
    alarms_set_memory_watermark(alarms, config->memory_watermark);
    alarms_set_disk_free_limit(alarms, config->disk_free_limit);
    alarms->queue_memory_limit = alarms->usual_queue_memory;
}

void alarms_set_memory_watermark(struct alarms *alarms, struct memory_amount watermark)
{
    alarms->watermark_setting = watermark;
    alarms->watermark = in_bytes(watermark, alarms->machine_memory);
    alarms->usual_queue_memory = CLAMP(alarms->watermark / 4, MIB, alarms->configured_queue_memory);
}

void alarms_set_disk_free_limit(struct alarms *alarms, struct memory_amount limit)
{
    alarms->disk_free_limit = in_bytes(limit, alarms->machine_memory);
}

static bool is_out_of_memory(struct alarms *alarms, const struct alarm_readings *readings)
{
    bool is_tight = readings->memory_used > alarms->watermark / 4 * 3;
    alarms->queue_memory_limit =
        is_tight ? MAX(alarms->usual_queue_memory / 16, MIB) : alarms->usual_queue_memory;
    if (readings->memory_used <= alarms->watermark) {
        alarms->last_under_watermark_ms = readings->now_ms;
        return false;
    }
    bool paging_could_help =
        readings->queue_memory_used >= readings->memory_used - alarms->watermark;
    return alarms->memory || !paging_could_help ||
           readings->now_ms > alarms->last_under_watermark_ms + PAGE_OUT_GRACE_MS;
}

static bool set_alarm(bool *alarm, bool raised, const char *name, const char *measure,
                      uint64_t measured, uint64_t limit)
{
    if (*alarm == raised)
        return false;
    *alarm = raised;
    g_autofree char *measured_text = g_format_size(measured);
    g_autofree char *limit_text = g_format_size(limit);
    log_write(raised ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
              "%s alarm %s: %s is %s, the limit is %s%s", name, raised ? "raised" : "cleared",
              measure, measured_text, limit_text,
              raised ? "; publishers are blocked until it clears" : "");
    return true;
}

bool alarms_update(struct alarms *alarms, const struct alarm_readings *readings)
{
    bool memory_changed = set_alarm(&alarms->memory, is_out_of_memory(alarms, readings), "memory",
                                    "memory in use", readings->memory_used, alarms->watermark);
    bool disk_changed =
        set_alarm(&alarms->disk, readings->disk_free < alarms->disk_free_limit, "disk",
                  "free space", readings->disk_free, alarms->disk_free_limit);
    return memory_changed || disk_changed;
}

const char *alarms_reason(const struct alarms *alarms)
{
    if (alarms->disk)
        return alarms->memory ? "low on disk & memory" : "low on disk";
    return alarms->memory ? "low on memory" : NULL;
}
