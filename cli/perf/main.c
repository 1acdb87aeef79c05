/* warren-perf: runs named workloads against any AMQP 0-9-1 broker. */
#include "cli/perf/crowd.h"
#include "cli/perf/size.h"
#include "cli/perf/steady.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    EXIT_USAGE = 2,
    EXIT_SIGNAL_BASE = 128 /* as a shell reports it */
};

static bool (*const runners[])(struct driver *, const struct workload *) = {
    [WORKLOAD_DIRECT] = steady_run,          [WORKLOAD_FANOUT] = steady_run,
    [WORKLOAD_TOPIC] = steady_run,           [WORKLOAD_FILL] = size_fill,
    [WORKLOAD_DRAIN] = size_drain,           [WORKLOAD_CONNECTIONS] = size_open_connections,
    [WORKLOAD_QUEUES] = size_declare_queues, [WORKLOAD_GIVEN] = steady_run,
};

/* If this fails, the connection that finds no descriptor says so. */
static void allow_many_connections(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool run_workloads(struct driver *driver)
{
    const GArray *chosen = driver->options->workloads;
    for (unsigned i = 0; i < chosen->len; i++) {
        const struct workload *workload = &g_array_index(chosen, struct workload, i);
        driver->workload_name = workload->name;
        driver->progress = driver->progress_at_tick = 0;
        bool ok =
            (workload_is_crowd(workload) ? crowd_run : runners[workload->kind])(driver, workload);
        driver_clear_progress(driver);
        if (!ok)
            return error_wrap(&driver->error, "%s", workload->name);
    }
    return true;
}

static int run(const struct options *options)
{
    struct driver driver;
    int status = EXIT_SUCCESS;
    allow_many_connections();
    if (!driver_init(&driver, options) || !run_workloads(&driver)) {
        fprintf(stderr, "warren-perf: %s\n", driver.error.text);
        status = driver.signal ? EXIT_SIGNAL_BASE + driver.signal : EXIT_FAILURE;
    }
    driver_free(&driver);
    return status;
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    setlocale(LC_CTYPE, ""); /* for the quotation marks in GLib's messages */
    struct options options;
    struct error error;
    int status = EXIT_USAGE;
    if (options_parse(argv, &options, &error))
        status = run(&options);
    else
        fprintf(stderr, "warren-perf: %s; see --help-all\n", error.text);
    options_free(&options);
    return status;
}
