#include "broker/process/process.h"

#include "broker/node/data_dir.h"
#include "broker/node/logs.h"
#include "broker/node/presence.h"
#include "broker/process/app.h"
#include "lib/base/clock.h"
#include "lib/net/control_socket.h"
#include "lib/net/stream.h"

#include <signal.h>
#include <unistd.h>

enum {
    MANAGE_THREADS = 2,
    SPARE_LIFETIME_SECONDS = 1
};

static const int heeded_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct process {
    struct manage_host host;
    struct config *reloaded; /* host.config, once start_app has read the settings anew */
    struct machine machine;
    struct alarms alarms;
    struct life life;
    struct app *app; /* only while it runs */
    ev_signal signals[G_N_ELEMENTS(heeded_signals)];
    ev_timer free_spares;
};

/* They do not keep the loop running, so that it can still be run until all else is done. */
static void heed_signals(struct process *process, void (*heed)(struct ev_loop *, ev_signal *, int))
{
    for (size_t i = 0; i < G_N_ELEMENTS(heeded_signals); i++) {
        ev_signal_init(&process->signals[i], heed, heeded_signals[i]);
        process->signals[i].data = process;
        ev_signal_start(process->host.loop->ev, &process->signals[i]);
        ev_unref(process->host.loop->ev);
    }
}

/* Wrappers repeat SIGTERM; only a second Ctrl-C means "now". */
static void stop_heeding_signals(struct process *process)
{
    for (size_t i = 0; i < G_N_ELEMENTS(heeded_signals); i++) {
        if (!ev_is_active(&process->signals[i]))
            continue;
        ev_ref(process->host.loop->ev);
        ev_signal_stop(process->host.loop->ev, &process->signals[i]);
        if (heeded_signals[i] != SIGINT)
            (void)signal(heeded_signals[i], SIG_IGN);
    }
}

static void on_signal(struct ev_loop *ev G_GNUC_UNUSED, ev_signal *watcher,
                      int events G_GNUC_UNUSED)
{
    struct process *process = watcher->data;
    if (watcher->signum != SIGHUP) {
        log_info("stopping on signal %s", sigabbrev_np(watcher->signum));
        life_aim(&process->life, GOAL_EXIT);
        return;
    }
    logs_reopen();
    if (process->app)
        app_reload_certificates(process->app);
}

static void dwell(struct process *process, enum life_state state)
{
    life_dwell(&process->life, state);
    if (process->life.goal == GOAL_EXIT) {
        presence_say_exiting();
        stop_heeding_signals(process);
    }
}

static bool start_app(struct process *process, struct error *error)
{
    alarms_init(&process->alarms, process->host.config, process->machine.memory_bytes);
    process->app = app_start(&process->host, error);
    return process->app;
}

static void on_free_spares(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer G_GNUC_UNUSED,
                           int events G_GNUC_UNUSED)
{
    stream_free_spares();
}

static void run_app(struct process *process)
{
    const struct config *config = process->host.config;
    log_info("warren %s is ready: node %s, data in %s", WARREN_VERSION, config->node_name,
             config->data_dir);
    presence_say_ready();
    ev_timer_init(&process->free_spares, on_free_spares, SPARE_LIFETIME_SECONDS,
                  SPARE_LIFETIME_SECONDS);
    ev_timer_start(process->host.loop->ev, &process->free_spares);
    dwell(process, LIFE_RUNNING);
    ev_timer_stop(process->host.loop->ev, &process->free_spares);
    app_stop(g_steal_pointer(&process->app));
}

/* Serves the control socket alone. */
static bool idle(struct process *process, struct error *error)
{
    struct manage *manage = manage_open(&process->host, error);
    if (!manage)
        return false;
    process->alarms.memory = process->alarms.disk = false; /* nothing measures them now */
    log_info("the application is stopped");
    presence_say_app_stopped();
    dwell(process, LIFE_STOPPED);
    manage_close(manage);
    loop_run(process->host.loop);
    return true;
}

static void discard_config(struct config *config)
{
    if (config)
        config_free(config);
    g_free(config);
}

static bool reload_config(struct process *process, struct error *error)
{
    struct config *config = g_new(struct config, 1);
    if (!config_load(config, error)) {
        discard_config(config);
        return false;
    }
    config_log_notices(config);
    discard_config(process->reloaded);
    process->host.config = process->reloaded = config;
    return true;
}

/* Unlike the first start, this one may fail without ending the process. */
static void restart_app(struct process *process)
{
    struct life *life = &process->life;
    struct error error;
    life->state = LIFE_BOOTING;
    life->start_error = (struct error){0};
    if (reload_config(process, &error) && start_app(process, &error)) {
        run_app(process);
        return;
    }
    if (*error.text)
        log_error("cannot start: %s", error.text);
    life->start_error = error;
    life_aim(life, GOAL_STOP_APP);
}

static bool live(struct process *process, struct error *error)
{
    heed_signals(process, on_signal);
    bool ok = start_app(process, error);
    if (ok)
        run_app(process);
    else
        ok = !*error->text;
    while (ok && process->life.goal != GOAL_EXIT) {
        if (process->life.goal == GOAL_RUN)
            restart_app(process);
        else
            ok = idle(process, error);
    }
    stop_heeding_signals(process);
    discard_config(process->reloaded);
    return ok;
}

static bool live_on_loop(struct process *process, struct error *error)
{
    struct manage_host *host = &process->host;
    host->loop = loop_new();
    host->worker = worker_pool_new(host->loop, MANAGE_THREADS);
    process->life = (struct life){.loop = host->loop, .began_ns = clock_monotonic_ns()};
    struct presence *presence = presence_open(host->loop, host->config, error);
    bool ok = presence && live(process, error);
    if (presence)
        presence_close(presence, !ok);
    worker_pool_free(host->worker);
    loop_free(host->loop);
    return ok;
}

bool process_run(const struct config *config, struct error *error)
{
    struct process process = {.host = {.config = config,
                                       .machine = &process.machine,
                                       .alarms = &process.alarms,
                                       .life = &process.life,
                                       .control_fd = -1}};
    int data_dir_fd = data_dir_open(config->data_dir, error);
    bool is_measured = data_dir_fd >= 0 && machine_open(&process.machine, data_dir_fd, error);
    if (is_measured)
        process.host.control_fd = control_socket_open(config->data_dir, error);

    bool ok = process.host.control_fd >= 0
                  ? live_on_loop(&process, error)
                  : error_wrap(error, "data directory %s", config->data_dir);

    if (process.host.control_fd >= 0)
        control_socket_close(process.host.control_fd, config->data_dir);
    if (is_measured)
        machine_close(&process.machine);
    if (data_dir_fd >= 0)
        close(data_dir_fd);
    return ok;
}
