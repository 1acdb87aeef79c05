/* main.c: builds a node's parts, joins them, and runs them until a signal says stop. */
#include "broker/announce/announce.h"
#include "broker/manage/manage.h"
#include "broker/node/alarms.h"
#include "broker/node/command_line.h"
#include "broker/node/data_dir.h"
#include "broker/node/logs.h"
#include "broker/node/machine.h"
#include "broker/session/server.h"
#include "lib/net/control_socket.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define DISK_RESERVE_BYTES (16 * MIB)
enum {
    SPOOL_THREADS = 4,
    MANAGE_THREADS = 2
};

/* jemalloc reads this. Freed memory goes back to the system promptly, since alarms watch it, and
 * the loop's cache is deep enough for a turn's worth of messages. */
const char *malloc_conf =
    "background_thread:true,dirty_decay_ms:200,muzzy_decay_ms:0,narenas:2,"
    "oversize_threshold:0,tcache_nslots_small_max:2048,lg_tcache_nslots_mul:6";

struct node {
    struct config config;
    int data_dir_fd, control_fd;
    struct machine machine;
    struct alarms alarms;

    struct loop *loop;
    struct timetable *timetable;
    struct worker *journal_worker, *spool_worker, *catalog_worker, *manage_worker;
    struct disk *disk;
    struct catalog *catalog;
    struct store *store;
    struct dispatch *dispatch;
    struct tls_reloader *tls;
    struct server *server;
    struct announcer *announcer;
    struct manage *manage;

    ev_timer tick;
    ev_signal terminate, interrupt, hang_up;
};

static void check_resources(struct node *node)
{
    const struct alarm_readings readings = {.now_ms = loop_now_ms(node->loop),
                                            .memory_used = machine_memory_used(&node->machine),
                                            .queue_memory_used = store_resident_bytes(node->store),
                                            .disk_free = machine_disk_free(&node->machine)};
    if (alarms_update(&node->alarms, &readings)) {
        server_set_alarm(node->server, alarms_reason(&node->alarms));
        announcer_note_alarms(node->announcer, &node->alarms);
    }
    store_set_memory_limit(node->store, node->alarms.queue_memory_limit);
}

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct node *node = CONTAINER_OF(timer, struct node, tick);
    store_tick(node->store);
    if (node->server)
        check_resources(node);
}

static void on_signal(struct ev_loop *ev, ev_signal *watcher, int events G_GNUC_UNUSED)
{
    log_info("stopping on signal %s", sigabbrev_np(watcher->signum));
    ev_break(ev, EVBREAK_ONE);
}

static void on_hang_up(struct ev_loop *ev G_GNUC_UNUSED, ev_signal *watcher,
                       int events G_GNUC_UNUSED)
{
    struct node *node = CONTAINER_OF(watcher, struct node, hang_up);
    logs_reopen();
    manage_reload_tls(node->manage);
    if (node->tls)
        tls_reloader_force(node->tls);
}

static bool open_tls(struct node *node, struct error *error)
{
    const struct tls_config *config = &node->config.ssl_options;
    if (g_hash_table_size(node->config.tls.listeners) == 0)
        return true;
    node->tls = tls_reloader_open(node->loop, node->spool_worker, &config->options, error);
    return node->tls;
}

static struct catalog *open_catalog(const struct node *node, struct error *error)
{
    const struct config *config = &node->config;
    g_autofree char *directory = g_build_filename(config->data_dir, "catalog", NULL);
    g_autofree gpointer *tag_list = g_hash_table_get_keys_as_array(config->default_user_tags, NULL);
    g_autofree char *tags = g_strjoinv(",", (char **)tag_list);
    struct catalog_options options = {
        .loop = node->loop,
        .worker = node->catalog_worker,
        .default_vhost = config->default_vhost,
        .default_queue_type =
            g_str_equal(config->default_queue_type, "quorum") ? QUEUE_QUORUM : QUEUE_CLASSIC,
        .most_vhosts = config->vhost_max,
        .seed = {.user = config->definitions_path ? NULL : config->default_user,
                 .password = config->default_pass,
                 .tags = tags,
                 .permitted = {config->default_permissions.configure,
                               config->default_permissions.write,
                               config->default_permissions.read}}};
    slice_find_among(slice_of_string(config->password_hashing_module), password_algorithm_names,
                     &options.password_algorithm);
    return catalog_open(directory, &options, error);
}

static bool open_data(struct node *node, struct error *error)
{
    const struct config *config = &node->config;
    node->data_dir_fd = data_dir_open(config->data_dir, error);
    if (node->data_dir_fd < 0 || !machine_open(&node->machine, node->data_dir_fd, error))
        return false;
    alarms_init(&node->alarms, config, node->machine.memory_bytes);

    node->catalog = open_catalog(node, error);
    if (!node->catalog)
        return false;

    node->disk = disk_new(node->data_dir_fd);
    node->store =
        store_open(&(struct store_options){.loop = node->loop,
                                           .disk = node->disk,
                                           .journal_worker = node->journal_worker,
                                           .spool_worker = node->spool_worker,
                                           .journal_file_bytes = config->journal_file_bytes,
                                           .reserve_bytes = DISK_RESERVE_BYTES,
                                           .memory_bytes = node->alarms.queue_memory_limit},
                   error);
    return node->store;
}

static bool open_manage(struct node *node, struct error *error)
{
    node->control_fd = control_socket_open(node->config.data_dir, error);
    if (node->control_fd < 0)
        return false;
    node->manage = manage_open(&(struct manage_host){.loop = node->loop,
                                                     .worker = node->manage_worker,
                                                     .config = &node->config,
                                                     .machine = &node->machine,
                                                     .alarms = &node->alarms,
                                                     .control_fd = node->control_fd},
                               error);
    return node->manage;
}

static bool start(struct node *node, struct error *error)
{
    if (!open_tls(node, error))
        return false;
    if (!open_data(node, error))
        return error_wrap(error, "data directory %s", node->config.data_dir);
    if (!open_manage(node, error))
        return false;
    ev_now_update(node->loop->ev);
    ev_timer_again(node->loop->ev, &node->tick);
    node->dispatch = dispatch_new(
        node->catalog, &(struct queue_host){
                           .loop = node->loop, .store = node->store, .timetable = node->timetable});
    while (dispatch_is_recovering(node->dispatch))
        ev_run(node->loop->ev, EVRUN_ONCE);

    node->server = server_open(&(struct server_options){.loop = node->loop,
                                                        .timetable = node->timetable,
                                                        .config = &node->config,
                                                        .catalog = node->catalog,
                                                        .dispatch = node->dispatch,
                                                        .tls = node->tls},
                               error);
    if (!node->server)
        return false;
    node->announcer = announcer_open(node->server);
    check_resources(node);
    return manage_attach(
        node->manage,
        &(struct manage_app){node->catalog, node->store, node->dispatch, node->server}, error);
}

static void serve(struct node *node)
{
    struct ev_loop *ev = node->loop->ev;
    ev_signal_init(&node->terminate, on_signal, SIGTERM);
    ev_signal_init(&node->interrupt, on_signal, SIGINT);
    ev_signal_init(&node->hang_up, on_hang_up, SIGHUP);
    ev_signal_start(ev, &node->hang_up);
    ev_signal_start(ev, &node->terminate);
    ev_signal_start(ev, &node->interrupt);
    log_info("warren %s is ready: node %s, data in %s", WARREN_VERSION, node->config.node_name,
             node->config.data_dir);
    loop_run(node->loop);
    ev_signal_stop(ev, &node->terminate);
    ev_signal_stop(ev, &node->interrupt);
    ev_signal_stop(ev, &node->hang_up);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN); /* wrappers repeat it; only a second Ctrl-C means "now" */
}

/* Undoes as much of start() as succeeded. */
static void stop(struct node *node)
{
    ev_timer_stop(node->loop->ev, &node->tick);
    if (node->manage) {
        manage_detach(node->manage);
        g_clear_pointer(&node->manage, manage_close);
    }
    if (node->control_fd >= 0)
        control_socket_close(node->control_fd, node->config.data_dir);
    if (node->dispatch) {
        dispatch_begin_shutdown(node->dispatch);
        g_clear_pointer(&node->server, server_close);
        g_clear_pointer(&node->announcer, announcer_close);
        loop_finish_turn(node->loop); /* so that the last rejections become dead letters */
        dispatch_stop(node->dispatch);
        store_stop(node->store);
    }
    g_clear_pointer(&node->tls, tls_reloader_close);
    loop_run(node->loop); /* until the clients have been told and the workers are idle */

    g_clear_pointer(&node->dispatch, dispatch_free);
    g_clear_pointer(&node->store, store_free);
    g_clear_pointer(&node->catalog, catalog_free);
    g_free(node->disk);
    if (node->machine.memory_bytes)
        machine_close(&node->machine);
    if (node->data_dir_fd >= 0)
        close(node->data_dir_fd);
}

static bool run(struct node *node, struct error *error)
{
    node->loop = loop_new();
    node->timetable = timetable_new(node->loop);
    node->journal_worker = worker_pool_new(node->loop, 1);
    node->catalog_worker = worker_pool_new(node->loop, 1);
    node->spool_worker = worker_pool_new(node->loop, SPOOL_THREADS);
    node->manage_worker = worker_pool_new(node->loop, MANAGE_THREADS);
    ev_timer_init(&node->tick, on_tick, 0, STORE_TICK_MS / 1000.0);

    bool started = start(node, error);
    if (started)
        serve(node);
    stop(node);

    worker_pool_free(node->journal_worker);
    worker_pool_free(node->catalog_worker);
    worker_pool_free(node->spool_worker);
    worker_pool_free(node->manage_worker);
    timetable_free(node->timetable);
    loop_free(node->loop);
    return started;
}

static void prepare_process(void)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    (void)signal(SIGPIPE, SIG_IGN); /* a closed log pipe must not end the node */
    (void)signal(SIGHUP, SIG_IGN);  /* it asks for a reload, which only a serving node can do */
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is an error like a full disk */
}

int main(int argc, char **argv)
{
    command_line_handle(argc, argv);
    prepare_process();

    struct node node = {.data_dir_fd = -1, .control_fd = -1};
    struct error error;
    bool succeeded = config_load(&node.config, &error) && logs_open(&node.config.log, &error);
    config_log_notices(&node.config);
    succeeded = succeeded && run(&node, &error);
    if (succeeded) {
        log_info("stopped");
    } else {
        error_wrap(&error, "cannot start");
        logs_last_words(error.text);
    }
    config_free(&node.config);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
