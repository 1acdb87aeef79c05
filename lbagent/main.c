/* warren-lbagent: runs beside a node, and tells the balancers whether to send clients there. */

#include "lbagent/agent_check.h"
#include "lbagent/http_check.h"
#include "lbagent/options.h"
#include "lbagent/probe.h"
#include "lbagent/rounds.h"
#include "lib/base/log.h"

#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

enum {
    EXIT_USAGE = 2
};

static void on_stop_signal(struct ev_loop *ev, ev_signal *watcher G_GNUC_UNUSED,
                           int events G_GNUC_UNUSED)
{
    ev_break(ev, EVBREAK_ALL);
}

static void run_until_signalled(struct loop *loop)
{
    ev_signal terminate;
    ev_signal interrupt;
    ev_signal_init(&terminate, on_stop_signal, SIGTERM);
    ev_signal_init(&interrupt, on_stop_signal, SIGINT);
    ev_signal_start(loop->ev, &terminate);
    ev_signal_start(loop->ev, &interrupt);

    sd_notify(false, "READY=1");
    loop_run(loop);

    ev_signal_stop(loop->ev, &terminate);
    ev_signal_stop(loop->ev, &interrupt);
}

static bool serve(struct loop *loop, const struct options *options, struct error *error)
{
    struct health health;
    health_init(&health, &options->health);
    struct agent_check *agent = agent_check_open(loop, &options->agent_address, &health, error);
    if (!agent)
        return false;
    struct http_server *http = http_check_open(loop, &options->http_address, &health, error);
    if (!http) {
        agent_check_close(agent);
        return false;
    }

    log_info("warren-lbagent " WARREN_VERSION
             " probes the node in %s; agent check on %s, HTTP on %s",
             options->data_dir, address_format(&options->agent_address).text,
             address_format(&options->http_address).text);
    struct rounds *rounds = rounds_start(loop, options->data_dir, &health);
    run_until_signalled(loop);
    rounds_stop(rounds);
    http_server_close(http);
    agent_check_close(agent);
    loop_run(loop); /* until the last connection has closed, which each does by a deadline */
    rounds_free(rounds);
    return true;
}

int main(int argc, char **argv)
{
    if (argc > 1 && g_str_equal(argv[1], "probe"))
        return probe_main(argc - 1, argv + 1);

    struct options options;
    struct error error;
    if (!options_parse(argc, argv, &options, &error)) {
        (void)fprintf(stderr, "warren-lbagent: %s\n", error.text);
        return EXIT_USAGE;
    }
    if (options.shows_version) {
        puts("warren-lbagent " WARREN_VERSION);
        return EXIT_SUCCESS;
    }

    (void)signal(SIGPIPE, SIG_IGN); /* a closed log must not take the node out of service */
    struct loop *loop = loop_new();
    bool served = serve(loop, &options, &error);
    if (!served)
        log_error("%s", error.text);
    loop_free(loop);
    g_free(options.data_dir);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
