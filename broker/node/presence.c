#include "broker/node/presence.h"

#include "lib/base/identity.h"
#include "lib/base/node_link.h"

#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    FEEDS_PER_PERIOD = 4
};

struct presence {
    struct loop *loop;
    const struct config *config;
    const char *pid_file;
    char *namesake_dir; /* to which the link led before; may be NULL */
    ev_timer watchdog;
};

static void feed_watchdog(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer G_GNUC_UNUSED,
                          int events G_GNUC_UNUSED)
{
    sd_notify(false, "WATCHDOG=1");
}

static bool write_pid(const char *path, struct error *error)
{
    g_autofree char *text = g_strdup_printf("%d\n", getpid());
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644,
                                    &failure) ||
           error_set(error, "WARREN_PID_FILE: %s", failure->message);
}

struct presence *presence_open(struct loop *loop, const struct config *config, struct error *error)
{
    const char *pid_file = identity_variable("WARREN_PID_FILE");
    if (pid_file && !write_pid(pid_file, error))
        return NULL;
    char *namesake_dir = node_link_read(config->node_name);
    struct error trouble;
    if (!node_link_make(config->node_name, config->data_dir, &trouble))
        log_info("warrenctl will need WARREN_DATA_DIR to find this node: %s", trouble.text);

    struct presence *presence = g_new(struct presence, 1);
    *presence = (struct presence){
        .loop = loop, .config = config, .pid_file = pid_file, .namesake_dir = namesake_dir};
    uint64_t period_us;
    if (sd_watchdog_enabled(false, &period_us) > 0) {
        ev_timer_init(&presence->watchdog, feed_watchdog, 0,
                      (double)period_us / G_USEC_PER_SEC / FEEDS_PER_PERIOD);
        ev_timer_start(loop->ev, &presence->watchdog);
        ev_unref(loop->ev);
    }
    return presence;
}

void presence_close(struct presence *presence, bool has_failed)
{
    if (ev_is_active(&presence->watchdog)) {
        ev_ref(presence->loop->ev);
        ev_timer_stop(presence->loop->ev, &presence->watchdog);
    }
    struct error unused;
    if (has_failed && presence->namesake_dir)
        node_link_make(presence->config->node_name, presence->namesake_dir, &unused);
    node_link_remove(presence->config->node_name, presence->config->data_dir);
    g_free(presence->namesake_dir);
    if (presence->pid_file)
        unlink(presence->pid_file);
    g_free(presence);
}

void presence_say_ready(void)
{
    sd_notify(false, "READY=1\nSTATUS=running");
}

void presence_say_app_stopped(void)
{
    sd_notify(false, "READY=1\nSTATUS=the application is stopped");
}

void presence_say_exiting(void)
{
    sd_notify(false, "STOPPING=1");
}
