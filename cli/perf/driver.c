#include "cli/perf/driver.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"

#include <inttypes.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static const ev_tstamp TICK_S = 0.25;

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct driver *driver = CONTAINER_OF(timer, struct driver, tick);
    driver->silent_s = driver->heard ? 0 : driver->silent_s + TICK_S;
    driver->heard = false;
    if (driver->silent_s >= driver->timeout_s)
        driver_fail(driver, "the broker sent nothing for %g s", driver->silent_s);

    if (driver->shows_progress)
        fprintf(stderr, ERASE_LINE "%s: %s; %" PRIu64 " so far, %.0f/s", driver->workload_name,
                driver->phase, driver->progress,
                (double)(driver->progress - driver->progress_at_tick) / TICK_S);
    driver->progress_at_tick = driver->progress;
}

static void on_signal(struct ev_loop *ev G_GNUC_UNUSED, ev_signal *watcher,
                      int events G_GNUC_UNUSED)
{
    struct driver *driver = watcher->data;
    driver->signal = watcher->signum;
    driver_fail(driver, "interrupted");
}

static void watch_signal(struct driver *driver, ev_signal *watcher, int signal)
{
    ev_signal_init(watcher, on_signal, signal);
    watcher->data = driver;
    ev_signal_start(driver->loop->ev, watcher);
}

bool driver_init(struct driver *driver, const struct options *options)
{
    *driver = (struct driver){.loop = loop_new(),
                              .options = options,
                              .timeout_s = options->timeout_s,
                              .shows_progress = isatty(STDERR_FILENO)};
    if (!address_resolve(options->url.host, options->url.port, &driver->address, &driver->error) ||
        !client_url_load_tls(&options->url, &driver->tls, &driver->error))
        return false;

    ev_now_update(driver->loop->ev);
    ev_timer_init(&driver->tick, on_tick, TICK_S, TICK_S);
    ev_timer_start(driver->loop->ev, &driver->tick);
    watch_signal(driver, &driver->interrupt, SIGINT);
    watch_signal(driver, &driver->terminate, SIGTERM);
    return true;
}

void driver_free(struct driver *driver)
{
    ev_timer_stop(driver->loop->ev, &driver->tick);
    ev_signal_stop(driver->loop->ev, &driver->interrupt);
    ev_signal_stop(driver->loop->ev, &driver->terminate);
    loop_free(driver->loop);
    SSL_CTX_free(driver->tls);
}

void driver_begin(struct driver *driver, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(driver->phase, sizeof(driver->phase), format, arguments);
    va_end(arguments);
}

bool driver_fail(struct driver *driver, const char *format, ...)
{
    if (driver->failed)
        return false;
    driver->failed = true;
    ev_break(driver->loop->ev, EVBREAK_ONE);

    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return error_set(&driver->error, "%s (%s)", cause, driver->phase);
}

bool driver_turn(struct driver *driver)
{
    if (!driver->failed)
        ev_run(driver->loop->ev, EVRUN_ONCE);
    return !driver->failed;
}

bool driver_run_for(struct driver *driver, double seconds)
{
    uint64_t end_ns = clock_monotonic_ns() + (uint64_t)(seconds * 1e9);
    while (clock_monotonic_ns() < end_ns && driver_turn(driver))
        continue;
    return !driver->failed;
}

static void on_standard_input(struct ev_loop *ev, ev_io *watcher, int events G_GNUC_UNUSED)
{
    char ignored[256];
    if (read(watcher->fd, ignored, sizeof(ignored)) <= 0)
        ev_io_stop(ev, watcher);
}

bool driver_run_until_input_ends(struct driver *driver)
{
    ev_io input;
    ev_io_init(&input, on_standard_input, STDIN_FILENO, EV_READ);
    ev_io_start(driver->loop->ev, &input);
    driver_begin(driver, "holding until standard input ends");
    while (ev_is_active(&input) && driver_turn(driver))
        driver->heard = true;
    ev_io_stop(driver->loop->ev, &input);
    return !driver->failed;
}

void driver_clear_progress(const struct driver *driver)
{
    if (driver->shows_progress)
        fputs(ERASE_LINE, stderr);
}
