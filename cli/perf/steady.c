#include "cli/perf/steady.h"

#include "cli/perf/consumer.h"
#include "cli/perf/publisher.h"
#include "cli/perf/report.h"
#include "cli/perf/topology.h"
#include "lib/base/clock.h"

#include <inttypes.h>

struct traffic {
    struct driver *driver;
    const struct workload *workload;
    struct topology topology;
    struct publisher *publishers;
    struct consumer *consumers; /* one per queue */
    size_t publisher_count, consumer_count;
    uint64_t *variant_counts; /* NULL if each queue keeps a sequence of its own */
    struct histogram latency_ns;
    struct round rounds[MAX_ROUNDS];
};

static uint64_t deliveries(const struct traffic *traffic)
{
    uint64_t total = 0;
    for (size_t i = 0; i < traffic->consumer_count; i++)
        total += traffic->consumers[i].consumed;
    return total;
}

static uint64_t consumed_by_slowest(const struct traffic *traffic)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < traffic->consumer_count; i++)
        least = MIN(least, traffic->consumers[i].consumed);
    return least;
}

static void move_window(void *context, struct consumer *consumer)
{
    struct traffic *traffic = context;
    if (traffic->workload->kind == WORKLOAD_FANOUT)
        publisher_set_consumed(traffic->publishers, consumed_by_slowest(traffic));
    else if (traffic->workload->kind != WORKLOAD_DIRECT)
        publisher_set_consumed(traffic->publishers, deliveries(traffic));
    else
        publisher_set_consumed(&traffic->publishers[consumer - traffic->consumers],
                               consumer->consumed);
}

static bool open_consumers(struct traffic *traffic)
{
    bool takes_turns = traffic->workload->kind == WORKLOAD_TOPIC;
    for (size_t i = 0; i < traffic->consumer_count; i++) {
        struct consumer_plan plan = {.shape = &traffic->workload->shape,
                                     .queue = traffic->topology.queues[i],
                                     .first_sequence = takes_turns ? i : 0,
                                     .sequence_step = takes_turns ? traffic->consumer_count : 1,
                                     .variant_counts = traffic->variant_counts,
                                     .latency_ns = &traffic->latency_ns,
                                     .on_batch = move_window,
                                     .context = traffic};
        if (!consumer_open(&traffic->consumers[i], traffic->driver, &plan))
            return false;
    }
    return true;
}

static bool open_publishers(struct traffic *traffic)
{
    const struct topology *topology = &traffic->topology;
    size_t keys_each = topology->routing_key_count / traffic->publisher_count;
    for (size_t i = 0; i < traffic->publisher_count; i++) {
        struct publisher_plan plan = {.shape = &traffic->workload->shape,
                                      .exchange = topology->exchange,
                                      .routing_keys = &topology->routing_keys[i * keys_each],
                                      .routing_key_count = keys_each,
                                      .limit = UINT64_MAX};
        if (!publisher_open(&traffic->publishers[i], traffic->driver, &plan))
            return false;
    }
    return true;
}

static bool start(struct traffic *traffic)
{
    driver_begin(traffic->driver, "connecting");
    bool ok = open_publishers(traffic) && open_consumers(traffic);
    for (size_t i = 0; ok && i < traffic->publisher_count; i++)
        ok = publisher_start(&traffic->publishers[i]);
    return ok;
}

/* Stops publishing, and waits until every message is accounted for. */
static bool finish(struct traffic *traffic)
{
    struct driver *driver = traffic->driver;
    uint64_t expected = 0;
    for (size_t i = 0; i < traffic->publisher_count; i++) {
        publisher_stop(&traffic->publishers[i]);
        expected += traffic->publishers[i].published;
    }
    if (traffic->workload->kind == WORKLOAD_FANOUT)
        expected *= traffic->consumer_count;

    driver_begin(driver, "waiting for the last messages");
    while (deliveries(traffic) < expected)
        if (!driver_turn(driver))
            return error_wrap(&driver->error, "%" PRIu64 " of %" PRIu64 " messages never arrived",
                              expected - deliveries(traffic), expected);

    driver_begin(driver, "waiting for the last confirms");
    for (size_t i = 0; i < traffic->publisher_count; i++)
        while (!publisher_is_done(&traffic->publishers[i]))
            if (!driver_turn(driver))
                return false;

    driver_begin(driver, "closing");
    for (size_t i = 0; i < traffic->consumer_count; i++)
        if (!consumer_finish(&traffic->consumers[i]))
            return false;
    return deliveries(traffic) == expected ||
           driver_fail(driver, "more messages arrived than were published");
}

/* One round that takes in every message, so that no delay escapes its extremes. */
static void measure_while_held(struct traffic *traffic)
{
    uint64_t start_ns = clock_monotonic_ns();
    if (!driver_run_until_input_ends(traffic->driver) || !finish(traffic))
        return;
    int64_t least_ns = INT64_MAX;
    for (size_t i = 0; i < traffic->consumer_count; i++)
        least_ns = MIN(least_ns, traffic->consumers[i].least_latency_ns);
    traffic->rounds[0] = report_round(deliveries(traffic), start_ns, &traffic->latency_ns);
    traffic->rounds[0].least_latency_us = (double)least_ns / 1e3;
}

bool steady_run(struct driver *driver, const struct workload *workload)
{
    const struct options *options = driver->options;
    g_autofree struct traffic *traffic = g_new0(struct traffic, 1);
    traffic->driver = driver;
    traffic->workload = workload;
    traffic->consumer_count = workload->shape.queues;
    traffic->publisher_count = workload->kind == WORKLOAD_DIRECT ? workload->shape.queues : 1;
    traffic->consumers = g_new0(struct consumer, traffic->consumer_count);
    traffic->publishers = g_new0(struct publisher, traffic->publisher_count);
    if (workload->kind == WORKLOAD_GIVEN && workload->shape.variants * workload->shape.queues > 1)
        traffic->variant_counts = g_new0(uint64_t, workload->shape.variants);
    topology_init(&traffic->topology, workload, options);

    bool started = topology_declare(&traffic->topology, driver) && start(traffic);
    if (started && options->hold)
        measure_while_held(traffic);
    else if (started &&
             report_rounds(driver, traffic->topology.name, &traffic->latency_ns, traffic->rounds))
        finish(traffic);
    for (size_t i = 0; i < traffic->consumer_count; i++)
        consumer_close(&traffic->consumers[i]);
    for (size_t i = 0; i < traffic->publisher_count; i++)
        publisher_close(&traffic->publishers[i]);
    if (topology_delete(&traffic->topology, driver))
        report_print(driver, workload, traffic->rounds,
                     options->hold ? 1 : (size_t)options->rounds);

    topology_free(&traffic->topology);
    g_free(traffic->variant_counts);
    g_free(traffic->consumers);
    g_free(traffic->publishers);
    return !driver->failed;
}
