#include "cli/perf/report.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const struct {
    const char *name;
    double percent;
} percentiles[REPORT_PERCENTILES] = {
    {"p50", 50}, {"p95", 95}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100},
};

struct round report_round(uint64_t count, uint64_t start_ns, const struct histogram *latency_ns)
{
    struct round round = {.count = count,
                          .seconds = (double)(clock_monotonic_ns() - start_ns) / 1e9,
                          .has_latency = latency_ns && count > 0};
    for (size_t i = 0; round.has_latency && i < REPORT_PERCENTILES; i++)
        round.latency_us[i] =
            (double)histogram_percentile(latency_ns, percentiles[i].percent) / 1e3;
    return round;
}

bool report_rounds(struct driver *driver, const char *name, struct histogram *latency_ns,
                   struct round *rounds)
{
    const struct options *options = driver->options;
    driver_begin(driver, "warming up");
    bool ok = driver_run_for(driver, options->warm_up_s);

    for (int i = 0; ok && i < options->rounds; i++) {
        driver_begin(driver, "round %d of %d on %s-*", i + 1, options->rounds, name);
        if (latency_ns)
            memset(latency_ns, 0, sizeof(*latency_ns));
        uint64_t before = driver->progress;
        uint64_t start_ns = clock_monotonic_ns();
        clock_t busy_before = clock();
        ok = driver_run_for(driver, options->round_s);
        rounds[i] = report_round(driver->progress - before, start_ns, latency_ns);
        rounds[i].busy_s = (double)(clock() - busy_before) / CLOCKS_PER_SEC;
    }
    return ok;
}

static double rate_of(const struct round *round)
{
    return (double)round->count / round->seconds;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

struct summary {
    double rate;
    struct round total;
};

static struct summary summarise(const struct round *rounds, size_t round_count)
{
    struct summary summary = {0};
    double values[MAX_ROUNDS];
    for (size_t r = 0; r < round_count; r++) {
        values[r] = rate_of(&rounds[r]);
        summary.total.count += rounds[r].count;
        summary.total.seconds += rounds[r].seconds;
        summary.total.busy_s += rounds[r].busy_s;
    }
    summary.rate = median(values, round_count);

    for (size_t i = 0; i < REPORT_PERCENTILES; i++) {
        size_t count = 0;
        for (size_t r = 0; r < round_count; r++)
            if (rounds[r].has_latency)
                values[count++] = rounds[r].latency_us[i];
        if (count == 0)
            break;
        double middle = median(values, count);
        summary.total.latency_us[i] = percentiles[i].percent < 100 ? middle : values[count - 1];
        summary.total.has_latency = true;
    }
    return summary;
}

static const char *unit_of(const struct workload *workload)
{
    switch (workload->kind) {
    case WORKLOAD_CONNECTIONS:
    case WORKLOAD_CONNECTION_CHURN:
        return "connections";
    case WORKLOAD_QUEUES:
    case WORKLOAD_QUEUE_CHURN:
        return "queues";
    case WORKLOAD_BINDING_CHURN:
        return "bindings";
    case WORKLOAD_RPC:
        return "calls";
    default:
        return "messages";
    }
}

static void print_text(const struct workload *workload, const struct summary *summary)
{
    printf("%-12s %9.0f %s/s", workload->name, summary->rate, unit_of(workload));
    if (summary->total.has_latency) {
        printf("   latency in us:");
        for (size_t i = 0; i < REPORT_PERCENTILES; i++)
            printf("  %s %6.0f", percentiles[i].name, summary->total.latency_us[i]);
    } else {
        printf("   %" G_GUINT64_FORMAT " in %.2f s", summary->total.count, summary->total.seconds);
    }
    putchar('\n');
}

static json_t *round_to_json(const struct round *round, double rate)
{
    json_t *latency = round->has_latency ? json_object() : NULL;
    for (size_t i = 0; latency && i < REPORT_PERCENTILES; i++)
        json_object_set_new(latency, percentiles[i].name, json_real(round->latency_us[i]));
    return json_pack("{sf sI sf so?}", "rate", rate, "count", (json_int_t)round->count, "seconds",
                     round->seconds, "latency_us", latency);
}

static void print_json(const struct driver *driver, const struct workload *workload,
                       const struct summary *summary, const struct round *rounds,
                       size_t round_count)
{
    json_t *shape = json_object();
    for (const struct shape_field *field = shape_fields; field < shape_fields + SHAPE_FIELD_COUNT;
         field++)
        json_object_set_new(shape, field->name,
                            json_integer((json_int_t)shape_get(&workload->shape, field)));
    json_t *each_round = json_array();
    for (size_t r = 0; r < round_count; r++)
        json_array_append_new(each_round, round_to_json(&rounds[r], rate_of(&rounds[r])));

    g_autofree char *broker = g_utf8_make_valid(driver->broker, -1);
    json_t *line = json_pack("{ss ss ss}", "workload", workload->name, "broker", broker, "unit",
                             unit_of(workload));
    json_object_update_new(line, round_to_json(&summary->total, summary->rate));
    if (driver->options->hold && rounds->has_latency)
        json_object_set_new(line, "least_latency_us", json_real(rounds->least_latency_us));
    if (summary->total.busy_s > 0)
        json_object_set_new(line, "client_busy",
                            json_real(summary->total.busy_s / summary->total.seconds));
    json_object_set_new(line, "shape", shape);
    json_object_set_new(line, "rounds", each_round);
    json_dumpf(line, stdout, JSON_REAL_PRECISION(10));
    putchar('\n');
    json_decref(line);
}

void report_print(const struct driver *driver, const struct workload *workload,
                  const struct round *rounds, size_t round_count)
{
    WR_ASSERT(round_count > 0 && round_count <= MAX_ROUNDS);
    struct summary summary = summarise(rounds, round_count);
    driver_clear_progress(driver);
    if (driver->options->json)
        print_json(driver, workload, &summary, rounds, round_count);
    else
        print_text(workload, &summary);
    fflush(stdout);
}
