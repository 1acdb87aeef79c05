#include "broker/process/app.h"

#include "broker/announce/announce.h"
#include "broker/link/links.h"
#include "broker/manage/changes.h"
#include "broker/manage/loader.h"
#include "broker/node/data_dir.h"
#include "lib/base/clock.h"
#include "lib/base/data_names.h"
#include "lib/base/log.h"

#define DISK_RESERVE_BYTES (16 * MIB)
enum {
    SPOOL_THREADS = 4,
    WIND_DOWN_MS = 5000
};

struct app {
    struct manage_host host;
    struct timetable *timetable;
    struct worker *journal_worker, *spool_worker, *catalog_worker;
    struct disk *disk;
    struct catalog *catalog;
    struct store *store;
    struct queue_host queue_host;
    struct dispatch *dispatch;
    struct tls_reloader *tls;
    struct server *server;
    struct announcer *announcer;
    struct links *links;
    struct manage *manage;
    struct cluster *cluster; /* NULL on a standalone node */
    unsigned restarts;
    ev_timer tick;
};

static void hold_publishers(struct app *app)
{
    struct alarms alarms = *app->host.alarms;
    const char *reason = NULL;
    if (app->cluster) {
        const struct cluster_standing *standing = cluster_standing(app->cluster);
        alarms.memory |= standing->has_memory_alarm;
        alarms.disk |= standing->has_disk_alarm;
        reason = standing->holds_lease ? NULL : "out of touch with the cluster";
    }
    reason = reason ? reason : alarms_reason(&alarms);
    if (reason != server_alarm(app->server))
        server_set_alarm(app->server, reason);
}

static void resume(struct app *app)
{
    struct error error;
    if (server_resume(app->server, &error))
        return;
    log_error("stopping the application: %s", error.text);
    life_aim(app->host.life, GOAL_STOP_APP);
}

static void heed_cluster(void *context)
{
    struct app *app = context;
    if (!app->server)
        return;
    const struct cluster_standing *standing = cluster_standing(app->cluster);
    hold_publishers(app);
    if (standing->expulsion) {
        log_error("stopping the application: %s", standing->expulsion);
        life_aim(app->host.life, GOAL_STOP_APP);
    } else if (standing->pause) {
        server_pause(app->server);
        server_close_clients(app->server, "the node is paused because of a network partition");
    } else {
        resume(app);
    }
    if (standing->restarts != app->restarts)
        server_close_clients(app->server, "the node is the loser of a network partition");
    app->restarts = standing->restarts;
}

static void check_lease(void *context)
{
    cluster_check_lease(context);
}

static void report_count(void *context, const struct entry *entry, enum limit limit, uint64_t count)
{
    census_report(cluster_census(context), entry, limit, count);
}

static uint64_t count_elsewhere(void *context, const struct entry *entry, enum limit limit)
{
    return census_count_elsewhere(cluster_census(context), entry, limit);
}

static const struct server_cluster_hooks cluster_hooks = {check_lease, report_count,
                                                          count_elsewhere};

static uint64_t count_clients(void *context)
{
    const struct app *app = context;
    return app->server ? server_connection_count(app->server) : 0;
}

static void check_resources(void *context)
{
    struct app *app = context;
    struct alarms *alarms = app->host.alarms;
    const struct alarm_readings readings = {.now_ms = loop_now_ms(app->host.loop),
                                            .memory_used = machine_memory_used(app->host.machine),
                                            .queue_memory_used = store_resident_bytes(app->store),
                                            .disk_free = machine_disk_free(app->host.machine)};
    if (alarms_update(alarms, &readings)) {
        hold_publishers(app);
        if (app->cluster)
            cluster_set_alarms(app->cluster, alarms->memory, alarms->disk);
        announcer_note_alarms(app->announcer, alarms);
    }
    store_set_memory_limit(app->store, alarms->queue_memory_limit);
    server_limit_hoarding(app->server, readings.memory_used, alarms->watermark);
}

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct app *app = CONTAINER_OF(timer, struct app, tick);
    store_tick(app->store);
    if (app->server)
        check_resources(app);
}

static bool open_tls(struct app *app, struct error *error)
{
    const struct config *config = app->host.config;
    if (g_hash_table_size(config->tls.listeners) == 0)
        return true;
    app->tls =
        tls_reloader_open(app->host.loop, app->spool_worker, &config->ssl_options.options, error);
    return app->tls;
}

static bool open_catalog(struct app *app, struct error *error)
{
    const struct config *config = app->host.config;
    g_autofree char *directory = g_build_filename(config->data_dir, CATALOG_DIRECTORY, NULL);
    g_autofree gpointer *tag_list = g_hash_table_get_keys_as_array(config->default_user_tags, NULL);
    g_autofree char *tags = g_strjoinv(",", (char **)tag_list);
    struct catalog_options options = {
        .loop = app->host.loop,
        .worker = app->catalog_worker,
        .default_vhost = config->default_vhost,
        .cluster_name = slice_of_string(config->cluster_name),
        .default_queue_type =
            g_str_equal(config->default_queue_type, "quorum") ? QUEUE_QUORUM : QUEUE_CLASSIC,
        .most_vhosts = config->vhost_max,
        .vhost_defaults = config->vhost_defaults.entries,
        .seed = {.user = config->definitions_path ? NULL : config->default_user,
                 .password = config->default_pass,
                 .tags = tags,
                 .permitted = {config->default_permissions.configure,
                               config->default_permissions.write,
                               config->default_permissions.read}}};
    slice_find_among(slice_of_string(config->password_hashing_module), password_algorithm_names,
                     &options.password_algorithm);
    if (!cluster_open(&(struct cluster_options){config, options, heed_cluster, count_clients, app},
                      &app->cluster, error))
        return false;
    app->host.cluster = app->cluster;
    if (app->cluster)
        return true;
    app->catalog = catalog_open(directory, &options, error);
    return app->catalog || error_wrap(error, "data directory %s", config->data_dir);
}

static char *describe_owner(void *context, uint64_t owner)
{
    const struct app *app = context;
    return catalog_describe_id(app->catalog, owner);
}

static bool open_store(struct app *app, struct error *error)
{
    const struct manage_host *host = &app->host;
    app->disk = disk_new(host->machine->data_dir_fd);
    app->store =
        store_open(&(struct store_options){.loop = host->loop,
                                           .disk = app->disk,
                                           .journal_worker = app->journal_worker,
                                           .spool_worker = app->spool_worker,
                                           .journal_file_bytes = host->config->journal_file_bytes,
                                           .holds_replicas = app->cluster,
                                           .reserve_bytes = DISK_RESERVE_BYTES,
                                           .memory_bytes = host->alarms->queue_memory_limit,
                                           .describe_owner = describe_owner,
                                           .context = app},
                   error);
    return app->store;
}

/* Its replicas lack what they have since vouched for, which the others would take as consumed. */
static bool distrust_store(struct app *app, struct error *error)
{
    log_warning("this data directory is an earlier copy; its replicas will be filled again");
    store_assume_damage(app->store);
    uint64_t ticket = store_request_sync(app->store);
    ev_timer_again(app->host.loop->ev, &app->tick);
    while (store_sync_state(app->store, ticket) == STORE_SYNC_PENDING &&
           app->host.life->goal == GOAL_RUN)
        ev_run(app->host.loop->ev, EVRUN_ONCE);
    if (store_has_failed(app->store))
        return error_set(error, "the journal cannot be written");
    return store_sync_state(app->store, ticket) == STORE_SYNC_DONE;
}

/* Gives up, with an empty error, if the node is told to stop meanwhile. */
static bool await_admission(struct app *app, struct error *error)
{
    enum cluster_admission admission;
    *error = (struct error){0};
    for (;;) {
        admission = cluster_admit(app->cluster, error);
        if (admission == CLUSTER_WAITING && app->host.life->goal == GOAL_RUN)
            ev_run(app->host.loop->ev, EVRUN_ONCE);
        else if (admission != CLUSTER_OUTDATED || !distrust_store(app, error))
            break;
    }
    if (admission == CLUSTER_ADMITTED)
        app->catalog = cluster_catalog(app->cluster);
    return app->catalog;
}

static void recover(struct app *app)
{
    struct loop *loop = app->host.loop;
    ev_now_update(loop->ev);
    ev_timer_again(loop->ev, &app->tick);
    app->queue_host =
        (struct queue_host){.loop = loop, .store = app->store, .timetable = app->timetable};
    app->dispatch =
        dispatch_new(app->catalog, &app->queue_host,
                     app->cluster ? cluster_replicate(app->cluster, &app->queue_host) : NULL);
    while (dispatch_is_recovering(app->dispatch) ||
           (app->cluster && cluster_is_linking(app->cluster)))
        ev_run(loop->ev, EVRUN_ONCE);
}

/* Each node's default is its own name, so the first to start decides for all. */
static void name_cluster(const struct app *app)
{
    const struct entry_key key = {DEFINITION_GLOBAL_PARAMETER,
                                  .name = SLICE(CLUSTER_NAME_PARAMETER)};
    if (catalog_find_entry(app->catalog, &key))
        return;
    g_autoptr(GStringChunk) storage = g_string_chunk_new(256);
    json_t *name = json_from_text(app->host.config->cluster_name);
    const struct change change = change_merging(&key, json_pack("{so}", "value", name), storage);
    catalog_submit(app->catalog, &change, NULL);
}

static bool serve(struct app *app, struct error *error)
{
    app->server =
        server_new(&(struct server_options){.loop = app->host.loop,
                                            .timetable = app->timetable,
                                            .config = app->host.config,
                                            .catalog = app->catalog,
                                            .dispatch = app->dispatch,
                                            .tls = app->tls,
                                            .cluster = app->cluster ? &cluster_hooks : NULL,
                                            .context = app->cluster});
    app->announcer = announcer_open(app->server);
    app->links = links_open(app->server, app->host.alarms, app->cluster);
    check_resources(app);
    if (app->cluster) {
        heed_cluster(app);
        name_cluster(app);
    }
    const char *definitions = app->host.config->definitions_path;
    return (!definitions ||
            loader_load_path(app->host.loop, app->catalog, definitions,
                             app->host.config->skips_unchanged_definitions, error)) &&
           server_listen(app->server, error) &&
           manage_attach(app->manage,
                         &(struct manage_app){app->catalog, app->store, app->dispatch, app->server,
                                              app->links, check_resources, app},
                         error);
}

static bool start(struct app *app, struct error *error)
{
    if (!open_tls(app, error))
        return false;
    const char *data_dir = app->host.config->data_dir;
    if (!data_dir_finish_reset(app->host.machine->data_dir_fd, error))
        return error_wrap(error, "data directory %s", data_dir);
    if (!open_catalog(app, error))
        return false;
    if (!open_store(app, error))
        return error_wrap(error, "data directory %s", data_dir);
    app->manage = manage_open(&app->host, error);
    if (!app->manage || (app->cluster && !await_admission(app, error)))
        return false;
    recover(app);
    return serve(app, error);
}

struct app *app_start(const struct manage_host *host, struct error *error)
{
    struct app *app = g_new(struct app, 1);
    *app = (struct app){.host = *host,
                        .timetable = timetable_new(host->loop),
                        .journal_worker = worker_pool_new(host->loop, 1),
                        .catalog_worker = worker_pool_new(host->loop, 1),
                        .spool_worker = worker_pool_new(host->loop, SPOOL_THREADS)};
    ev_timer_init(&app->tick, on_tick, 0, STORE_TICK_MS / 1000.0);
    if (start(app, error))
        return app;
    app_stop(app);
    return NULL;
}

/* Lets what is under way arrive, so that the next start repeats nothing. */
static void wind_down(struct app *app)
{
    struct loop *loop = app->host.loop;
    loop_finish_turn(loop); /* so that the last rejections become dead letters */
    dispatch_stop_forwarding(app->dispatch);
    uint64_t end_ms = clock_monotonic_ms() + WIND_DOWN_MS;
    while (dispatch_is_forwarding(app->dispatch) && clock_monotonic_ms() < end_ms)
        ev_run(loop->ev, EVRUN_ONCE);
    if (app->cluster)
        cluster_collect_settlements(app->cluster);
}

/* Undoes as much of start() as succeeded. */
void app_stop(struct app *app)
{
    struct loop *loop = app->host.loop;
    if (app->manage) {
        manage_detach(app->manage);
        g_clear_pointer(&app->manage, manage_close);
    }
    if (app->dispatch) {
        dispatch_begin_shutdown(app->dispatch);
        if (app->links)
            links_close(app->links);
        g_clear_pointer(&app->server, server_close);
        g_clear_pointer(&app->announcer, announcer_close);
        wind_down(app);
        ev_timer_stop(loop->ev, &app->tick);
        dispatch_stop(app->dispatch);
        store_stop(app->store);
    }
    if (app->cluster)
        cluster_stop(app->cluster);
    g_clear_pointer(&app->tls, tls_reloader_close);
    loop_run(loop);

    g_clear_pointer(&app->links, links_free);
    g_clear_pointer(&app->dispatch, dispatch_free);
    g_clear_pointer(&app->store, store_free);
    if (app->cluster)
        cluster_free(app->cluster);
    else
        g_clear_pointer(&app->catalog, catalog_free);
    g_clear_pointer(&app->disk, disk_free);
    loop_run(loop); /* for what the freeing has put off */
    worker_pool_free(app->journal_worker);
    worker_pool_free(app->catalog_worker);
    worker_pool_free(app->spool_worker);
    timetable_free(app->timetable);
    g_free(app);
}

void app_reload_certificates(struct app *app)
{
    manage_reload_tls(app->manage);
    if (app->tls)
        tls_reloader_force(app->tls);
}
