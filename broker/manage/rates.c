#include "broker/manage/rates.h"

#include "broker/manage/running.h"
#include "broker/manage/shares.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_SAMPLE_STEPS = 500,
    MS_PER_S = 1000
};

#define NAMED(name, range)                                                                         \
    {                                                                                              \
        name, name "_details", range                                                               \
    }

static const struct {
    const char *name, *details;
    enum range_kind range;
} shown[] = {
    [MEASURE_RECV_OCT] = NAMED("recv_oct", RANGE_DATA_RATES),
    [MEASURE_SEND_OCT] = NAMED("send_oct", RANGE_DATA_RATES),
    [MEASURE_MESSAGES] = NAMED("messages", RANGE_LENGTHS),
    [MEASURE_READY] = NAMED("messages_ready", RANGE_LENGTHS),
    [MEASURE_UNACKED] = NAMED("messages_unacknowledged", RANGE_LENGTHS),
    [MEASURE_PUBLISH] = NAMED("publish", RANGE_MSG_RATES),
    [MEASURE_DELIVER] = NAMED("deliver", RANGE_MSG_RATES),
    [MEASURE_DELIVER_NO_ACK] = NAMED("deliver_no_ack", RANGE_MSG_RATES),
    [MEASURE_GET] = NAMED("get", RANGE_MSG_RATES),
    [MEASURE_GET_NO_ACK] = NAMED("get_no_ack", RANGE_MSG_RATES),
    [MEASURE_GET_EMPTY] = NAMED("get_empty", RANGE_MSG_RATES),
    [MEASURE_REDELIVER] = NAMED("redeliver", RANGE_MSG_RATES),
    [MEASURE_ACK] = NAMED("ack", RANGE_MSG_RATES),
    [MEASURE_DELIVER_GET] = NAMED("deliver_get", RANGE_MSG_RATES),
    [MEASURE_CONFIRM] = NAMED("confirm", RANGE_MSG_RATES),
    [MEASURE_RETURN_UNROUTABLE] = NAMED("return_unroutable", RANGE_MSG_RATES),
    [MEASURE_DROP_UNROUTABLE] = NAMED("drop_unroutable", RANGE_MSG_RATES),
    [MEASURE_CONNECTION_CREATED] = NAMED("connection_created", RANGE_NODE_STATS),
    [MEASURE_CONNECTION_CLOSED] = NAMED("connection_closed", RANGE_NODE_STATS),
    [MEASURE_CHANNEL_CREATED] = NAMED("channel_created", RANGE_NODE_STATS),
    [MEASURE_CHANNEL_CLOSED] = NAMED("channel_closed", RANGE_NODE_STATS),
    [MEASURE_QUEUE_DECLARED] = NAMED("queue_declared", RANGE_NODE_STATS),
    [MEASURE_QUEUE_CREATED] = NAMED("queue_created", RANGE_NODE_STATS),
    [MEASURE_QUEUE_DELETED] = NAMED("queue_deleted", RANGE_NODE_STATS),
    [MEASURE_MEM_USED] = NAMED("mem_used", RANGE_NODE_STATS),
    [MEASURE_FD_USED] = NAMED("fd_used", RANGE_NODE_STATS),
    [MEASURE_CONNECTIONS] = NAMED("sockets_used", RANGE_NODE_STATS),
    [MEASURE_DISK_FREE] = NAMED("disk_free", RANGE_NODE_STATS),
    [MEASURE_PUBLISH_IN] = NAMED("publish_in", RANGE_MSG_RATES),
    [MEASURE_PUBLISH_OUT] = NAMED("publish_out", RANGE_MSG_RATES),
};

static bool read_seconds(const struct call *call, const char *name, gint64 *seconds)
{
    const char *text = (const char *)call_query(call, name).data;
    return text && g_ascii_string_to_signed(text, 10, INT32_MIN, INT32_MAX, seconds, NULL);
}

bool rates_read_ranges(struct call *call)
{
    static const char *const names[RANGE_KINDS][2] = {
        [RANGE_LENGTHS] = {"lengths_age", "lengths_incr"},
        [RANGE_MSG_RATES] = {"msg_rates_age", "msg_rates_incr"},
        [RANGE_DATA_RATES] = {"data_rates_age", "data_rates_incr"},
        [RANGE_NODE_STATS] = {"node_stats_age", "node_stats_incr"},
    };
    for (enum range_kind kind = 0; kind < RANGE_KINDS; kind++) {
        gint64 age = 0;
        gint64 step = 0;
        if (!read_seconds(call, names[kind][0], &age) || !read_seconds(call, names[kind][1], &step))
            continue;
        if (age <= 0 || step <= 0 || age / step > MAX_SAMPLE_STEPS)
            return call_fail(call, MHD_HTTP_BAD_REQUEST,
                             "Invalid range parameters: age %" PRId64 ", incr %" PRId64, age, step);
        call->ranges[kind] = (struct retention){(uint32_t)age, (uint32_t)step};
    }
    return true;
}

void series_read(struct series *series, const struct manage *manage, enum subject subject,
                 void *object)
{
    measures_read(subject, object, &series->present);
    series->history = sampler_history(manage->sampler, object);
    if (subject == SUBJECT_QUEUE && series->history->count && !placement_runs_here(manage, object))
        series->history = sampler_history(manage->sampler, NULL); /* it has moved away */
    series->first = samplings[subject].first;
}

static const struct share *first_share(const struct call *call, enum subject subject, void *object)
{
    return subject <= SUBJECT_QUEUE ? shares_first(call, subject, object) : NULL;
}

size_t series_read_all(struct series parts[MOST_MEMBERS], const struct call *call,
                       enum subject subject, void *object)
{
    const struct sampling *sampling = &samplings[subject];
    size_t count = 1;
    series_read(parts, call->manage, subject, object);
    for (const struct share *share = first_share(call, subject, object);
         share && count < MOST_MEMBERS; share = share->next) {
        struct series *part = &parts[count++];
        share_read_measures(share, &part->present);
        part->first = sampling->first;
        part->history = share->history.width == sampling->last - sampling->first + 1
                            ? &share->history
                            : sampler_history(call->manage->sampler, NULL);
    }
    return count;
}

/* More digits would only be noise. */
static json_t *json_rate(double rate)
{
    return json_real(round(rate * 1e6) / 1e6);
}

static uint64_t sum_at(const struct series *parts, size_t count, enum measure measure,
                       uint64_t at_ms, uint64_t now_ms)
{
    uint64_t sum = 0;
    for (const struct series *part = parts; part < parts + count; part++)
        sum += history_value(part->history, measure - part->first, at_ms,
                             (struct history_reading){now_ms, &part->present.of[part->first]});
    return sum;
}

/* The newest first, and none from before the history begins. */
static void add_samples(json_t *details, const struct call *call, const struct series *parts,
                        size_t count, enum measure measure)
{
    const struct retention *range = &call->ranges[shown[measure].range];
    uint64_t step_ms = (uint64_t)range->step_s * MS_PER_S;
    uint64_t now_ms = loop_now_ms(call->manage->host.loop);
    uint64_t start_ms = 0;
    for (size_t i = 0; i < count; i++)
        start_ms = MAX(start_ms, MIN(history_start_ms(parts[i].history), now_ms));
    uint64_t newest_ms = MAX(now_ms - now_ms % step_ms, start_ms);
    uint64_t steps = MIN(range->age_s / range->step_s, (newest_ms - start_ms) / step_ms);

    json_t *samples = json_array();
    double newest = 0;
    double oldest = 0;
    double total = 0;
    for (uint64_t i = 0; i <= steps; i++) {
        uint64_t at_ms = newest_ms - i * step_ms;
        uint64_t value = sum_at(parts, count, measure, at_ms, now_ms);
        json_array_append_new(samples, json_pack("{sI sI}", "sample", (json_int_t)value,
                                                 "timestamp", (json_int_t)at_ms));
        total += oldest = (double)value;
        newest = i == 0 ? oldest : newest;
    }
    json_object_set_new(details, "samples", samples);
    json_object_set_new(details, "avg", json_rate(total / (double)(steps + 1)));
    json_object_set_new(details, "avg_rate",
                        json_rate((newest - oldest) / (double)MAX(steps * range->step_s, 1)));
}

static json_t *details_of(const struct call *call, const struct series *parts, size_t count,
                          enum measure measure)
{
    double rate = 0;
    for (size_t i = 0; i < count; i++)
        rate += history_rate(parts[i].history, measure - parts[i].first);
    json_t *details = json_object();
    json_object_set_new_nocheck(details, "rate", json_rate(rate));
    if (call->ranges[shown[measure].range].step_s)
        add_samples(details, call, parts, count, measure);
    return details;
}

json_t *rates_add(json_t *object, const struct call *call, const struct series *parts, size_t count,
                  enum measure first, enum measure last)
{
    for (enum measure measure = first; measure <= last; measure++) {
        uint64_t sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += parts[i].present.of[measure];
        json_object_set_new_nocheck(object, shown[measure].name, json_integer((json_int_t)sum));
        json_object_set_new_nocheck(object, shown[measure].details,
                                    details_of(call, parts, count, measure));
    }
    return object;
}

static enum subject subject_of(const struct row *row)
{
    return row->variant % SUBJECTS;
}

static enum measure measure_of(const struct row *row)
{
    return row->variant / SUBJECTS;
}

int64_t rates_get_count(const struct row *row)
{
    uint64_t sum = measure_one(subject_of(row), row->object, measure_of(row));
    for (const struct share *share = first_share(row->call, subject_of(row), row->object); share;
         share = share->next) {
        struct measures measures;
        share_read_measures(share, &measures);
        sum += measures.of[measure_of(row)];
    }
    return (int64_t)sum;
}

json_t *rates_get_details(const struct row *row)
{
    struct series parts[MOST_MEMBERS];
    size_t count = series_read_all(parts, row->call, subject_of(row), row->object);
    return details_of(row->call, parts, count, measure_of(row));
}

json_t *rates_get_message_stats(const struct row *row)
{
    struct series parts[MOST_MEMBERS];
    size_t count = series_read_all(parts, row->call, subject_of(row), row->object);
    enum measure first = measure_of(row);
    enum measure last = samplings[subject_of(row)].last;
    for (const struct series *part = parts; part < parts + count; part++) {
        for (enum measure measure = first; measure <= last; measure++) {
            if (part->present.of[measure])
                return rates_add(json_object(), row->call, parts, count, first, last);
        }
    }
    return NULL;
}

json_t *rates_get_no_pairs(const struct row *row G_GNUC_UNUSED)
{
    return json_array();
}
