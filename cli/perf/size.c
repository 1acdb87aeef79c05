#include "cli/perf/size.h"

#include "cli/perf/consumer.h"
#include "cli/perf/publisher.h"
#include "cli/perf/report.h"
#include "cli/perf/topology.h"
#include "lib/base/clock.h"

#include <inttypes.h>

static const char *backlog_name(const struct driver *driver)
{
    return driver->options->queue ? driver->options->queue : "perf-backlog";
}

/* Without `passive`, declares the queue if it is missing. */
static bool count_backlog(struct driver *driver, bool passive, uint64_t *count)
{
    struct line line = {0};
    driver_begin(driver, "counting the queue's messages");
    if (line_open(&line, driver))
        line_call(&line, &(struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                               .queue = slice_of_string(backlog_name(driver)),
                                               .passive = passive,
                                               .durable = true});
    line_close(&line);
    *count = line.messages_counted;
    return !driver->failed;
}

static bool expect_backlog(struct driver *driver, uint64_t expected)
{
    uint64_t count;
    return count_backlog(driver, true, &count) &&
           (count == expected ||
            driver_fail(driver, "queue %s holds %" PRIu64 " messages instead of %" PRIu64,
                        backlog_name(driver), count, expected));
}

bool size_fill(struct driver *driver, const struct workload *workload)
{
    /* With no consumer, a window would never move. */
    struct shape shape = workload->shape;
    shape.window = 0;
    struct slice queue = slice_of_string(backlog_name(driver));
    const char *exchange = driver->options->exchange;
    struct publisher_plan plan = {.shape = &shape,
                                  .exchange = slice_of_string(exchange ? exchange : ""),
                                  .routing_keys = &queue,
                                  .routing_key_count = 1,
                                  .limit = shape.messages};
    driver_begin(driver, "checking the options");
    if (!shape.unconfirmed)
        return driver_fail(driver, "--unconfirmed must be at least 1 here");
    if (!count_backlog(driver, false, &plan.first_sequence))
        return false;

    struct publisher publisher;
    driver_begin(driver, "publishing");
    bool ok = publisher_open(&publisher, driver, &plan) && publisher_start(&publisher);
    uint64_t start_ns = clock_monotonic_ns();
    while (ok && !publisher_is_done(&publisher)) {
        ok = driver_turn(driver);
        driver->progress = publisher.confirms.settled_through;
    }
    struct round round = report_round(shape.messages, start_ns, NULL);
    publisher_close(&publisher);

    /* What an exchange does with the messages is not known here. */
    if (driver->failed ||
        (!exchange && !expect_backlog(driver, plan.first_sequence + shape.messages)))
        return false;
    report_print(driver, workload, &round, 1);
    return true;
}

bool size_drain(struct driver *driver, const struct workload *workload)
{
    uint64_t count = workload->shape.messages;
    if (!(count ? expect_backlog(driver, count) : count_backlog(driver, true, &count)))
        return false;

    struct consumer consumer;
    struct consumer_plan plan = {
        .shape = &workload->shape, .queue = backlog_name(driver), .sequence_step = 1};
    driver_begin(driver, "consuming %" PRIu64 " messages", count);
    uint64_t start_ns = clock_monotonic_ns();
    bool ok = consumer_open(&consumer, driver, &plan);
    while (ok && consumer.consumed < count)
        ok = driver_turn(driver);
    ok = ok && consumer_finish(&consumer);
    struct round round = report_round(consumer.consumed, start_ns, NULL);
    consumer_close(&consumer);

    if (!ok || !expect_backlog(driver, 0))
        return false;
    report_print(driver, workload, &round, 1);
    return true;
}

bool size_open_connections(struct driver *driver, const struct workload *workload)
{
    uint64_t count = workload->shape.connections;
    g_autofree struct line *lines = g_new0(struct line, count);
    driver_begin(driver, "connecting");
    uint64_t start_ns = clock_monotonic_ns();
    while (driver->progress < count && line_open(&lines[driver->progress], driver))
        driver->progress++;

    if (!driver->failed) {
        struct round round = report_round(count, start_ns, NULL);
        report_print(driver, workload, &round, 1);
        if (driver->options->hold)
            driver_run_until_input_ends(driver);
    }
    driver_begin(driver, "closing");
    for (uint64_t i = 0; i < count; i++)
        line_close(&lines[i]);
    return !driver->failed;
}

bool size_declare_queues(struct driver *driver, const struct workload *workload)
{
    g_autofree char *unique = topology_unique_name();
    const char *prefix = driver->options->queue ? driver->options->queue : unique;
    struct line line = {0};
    driver_begin(driver, "declaring queues named %s-*", prefix);
    bool ok = line_open(&line, driver);

    uint64_t start_ns = clock_monotonic_ns();
    for (; ok && driver->progress < workload->shape.queues; driver->progress++) {
        g_autofree char *name = g_strdup_printf("%s-%" PRIu64, prefix, driver->progress);
        ok = line_declare_queue(&line, name);
    }
    struct round round = report_round(workload->shape.queues, start_ns, NULL);
    line_close(&line);
    if (!driver->failed)
        report_print(driver, workload, &round, 1);
    return !driver->failed;
}
