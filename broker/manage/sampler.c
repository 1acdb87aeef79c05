#include "broker/manage/sampler.h"

#include "broker/manage/internal.h"
#include "lib/base/clock.h"

#define BYTES_PER_SUBJECT (8 * MIB)

enum {
    SLICE_NS = 500 * 1000,
    STEPS_PER_LOOK_AT_CLOCK = 32
};

/* A little more than a minute, ten minutes, an hour, eight hours and a day. */
static const struct retention for_a_day[] = {{65, 0},      {610, 5},      {3660, 60},
                                             {29400, 600}, {88200, 1800}, {0}};
static const struct retention for_an_hour[] = {{65, 0}, {610, 5}, {3660, 60}, {0}};
static const struct retention for_ten_minutes[] = {{65, 0}, {630, 30}, {0}};

const struct sampling samplings[SUBJECTS] = {
    [SUBJECT_NODE] = {MEASURE_RECV_OCT, MEASURE_DISK_FREE, for_a_day},
    [SUBJECT_VHOST] = {MEASURE_RECV_OCT, MEASURE_DROP_UNROUTABLE, for_a_day},
    [SUBJECT_EXCHANGE] = {MEASURE_PUBLISH_IN, MEASURE_PUBLISH_OUT, for_an_hour},
    [SUBJECT_QUEUE] = {MEASURE_MESSAGES, MEASURE_DELIVER_GET, for_an_hour},
    [SUBJECT_CONNECTION] = {MEASURE_RECV_OCT, MEASURE_SEND_OCT, for_ten_minutes},
    [SUBJECT_CHANNEL] = {MEASURE_PUBLISH, MEASURE_DROP_UNROUTABLE, for_ten_minutes},
};

struct sampler {
    struct manage *manage;
    GHashTable *histories; /* by object */
    ev_periodic tick;

    /* The round that is under way, or else the last one. */
    struct task step;
    struct walk walk;
    uint64_t round_ms, previous_ms; /* the latter is 0 in the first round */
    size_t active, bytes;           /* so far, of the walk's subject */
    struct {
        size_t active, bytes;
    } last_seen[SUBJECTS];
};

static void free_history(gpointer history)
{
    history_free(history);
    g_free(history);
}

static bool are_all_zero(const uint64_t *values, size_t count)
{
    while (count > 0 && values[count - 1] == 0)
        count--;
    return count == 0;
}

static void sample(struct sampler *sampler, void *object)
{
    enum subject subject = sampler->walk.subject;
    const struct sampling *sampling = &samplings[subject];
    struct measures measures;
    measures_read(subject, object, &measures);
    const uint64_t *values = &measures.of[sampling->first];
    uint16_t width = (uint16_t)(sampling->last - sampling->first + 1);

    if (!sampler->previous_ms)
        sampler_forget(sampler, object);
    struct history *history = g_hash_table_lookup(sampler->histories, object);
    if (!history && are_all_zero(values, width))
        return;
    if (!history) {
        history = g_new(struct history, 1);
        *history = (struct history){.width = width};
        g_hash_table_insert(sampler->histories, object, history);
    }
    history_record(history, (struct history_reading){sampler->round_ms, values},
                   sampler->previous_ms, sampling->retention,
                   BYTES_PER_SUBJECT / MAX(sampler->last_seen[subject].active, 1));
    sampler->active += history->count > 1;
    sampler->bytes += history_bytes(history);
}

static void begin_subject(struct sampler *sampler, enum subject subject)
{
    sampler->active = sampler->bytes = 0;
    walk_start(&sampler->walk, sampler->manage, subject);
}

/* Returns false at the end of the round. */
static bool advance(struct sampler *sampler)
{
    void *object = NULL;
    if (walk_step(&sampler->walk, &object)) {
        if (object)
            sample(sampler, object);
        return true;
    }
    enum subject subject = sampler->walk.subject;
    sampler->last_seen[subject].active = sampler->active;
    sampler->last_seen[subject].bytes = sampler->bytes;
    walk_free(&sampler->walk);
    if (subject + 1 == SUBJECTS)
        return false;
    begin_subject(sampler, subject + 1);
    return true;
}

static void on_step(struct task *task)
{
    struct sampler *sampler = CONTAINER_OF(task, struct sampler, step);
    uint64_t end_ns = clock_monotonic_ns() + SLICE_NS;
    for (unsigned steps = 1; advance(sampler); steps++) {
        if (steps % STEPS_PER_LOOK_AT_CLOCK == 0 && clock_monotonic_ns() > end_ns) {
            loop_yield(sampler->manage->host.loop, task);
            return;
        }
    }
}

static void begin_round(struct sampler *sampler, uint64_t round_ms, uint64_t previous_ms)
{
    sampler->previous_ms = previous_ms;
    sampler->round_ms = round_ms;
    begin_subject(sampler, SUBJECT_NODE);
    loop_yield(sampler->manage->host.loop, &sampler->step);
}

static void abandon_round(struct sampler *sampler)
{
    if (sampler->step.list)
        walk_free(&sampler->walk);
    task_cancel(&sampler->step);
}

/* Rounds are at multiples of the interval, which is where clients ask for samples. */
static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_periodic *tick, int events G_GNUC_UNUSED)
{
    struct sampler *sampler = CONTAINER_OF(tick, struct sampler, tick);
    const struct manage_host *host = &sampler->manage->host;
    uint64_t now_ms = loop_now_ms(host->loop) + 1;
    uint64_t round_ms = now_ms - now_ms % host->config->http.statistics_interval_ms;
    if (!sampler->step.list && round_ms != sampler->round_ms)
        begin_round(sampler, round_ms, sampler->round_ms);
}

void sampler_reset(struct sampler *sampler)
{
    abandon_round(sampler);
    begin_round(sampler, loop_now_ms(sampler->manage->host.loop), 0);
}

struct sampler *sampler_new(struct manage *manage)
{
    struct sampler *sampler = g_new(struct sampler, 1);
    *sampler = (struct sampler){.manage = manage,
                                .histories = g_hash_table_new_full(NULL, NULL, NULL, free_history),
                                .step.run = on_step};
    ev_periodic_init(&sampler->tick, on_tick, 0,
                     (ev_tstamp)manage->host.config->http.statistics_interval_ms / 1000, NULL);
    ev_periodic_start(manage->host.loop->ev, &sampler->tick);
    sampler_reset(sampler);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    abandon_round(sampler);
    ev_periodic_stop(sampler->manage->host.loop->ev, &sampler->tick);
    g_hash_table_destroy(sampler->histories);
    g_free(sampler);
}

const struct history *sampler_history(const struct sampler *sampler, const void *object)
{
    static const struct history none;
    const struct history *history = g_hash_table_lookup(sampler->histories, object);
    return history ? history : &none;
}

void sampler_forget(struct sampler *sampler, const void *object)
{
    g_hash_table_remove(sampler->histories, object);
}

size_t sampler_bytes(const struct sampler *sampler)
{
    size_t bytes = 0;
    for (enum subject subject = 0; subject < SUBJECTS; subject++)
        bytes += sampler->last_seen[subject].bytes;
    return bytes;
}
