/* api_status.c: a node's status, in the shape of `rabbitmqctl status --formatter json`. */
#include "broker/manage/call.h"
#include "broker/manage/routes.h"
#include "broker/node/logs.h"
#include "lib/base/clock.h"
#include "lib/base/plugins.h"

#include <openssl/crypto.h>
#include <sys/utsname.h>
#include <unistd.h>

static json_t *text(const char *string)
{
    return json_from_bytes(slice_of_string(string));
}

static void add_identity(json_t *status, const struct config *config)
{
    struct utsname system = {0};
    uname(&system);
    json_t *active = json_array();
    for (const struct plugin *plugin = plugins; plugin->name; plugin++)
        json_array_append_new(active, json_string(plugin->name));
    json_object_update_new(
        status, json_pack("{si ss ss ss so ss so}", "pid", getpid(), "os", system.sysname,
                          "product_name", "warren", "product_version", WARREN_VERSION,
                          "rabbitmq_version", text(config->version), "crypto_lib_version",
                          OpenSSL_version(OPENSSL_VERSION), "active_plugins", active));
}

static void add_life(json_t *status, const struct manage *manage)
{
    const struct life *life = manage->host.life;
    json_int_t uptime_s = (json_int_t)((clock_monotonic_ns() - life->began_ns) / 1000000000);
    json_object_update_new(
        status, json_pack("{ss so* sI sb ss}", "state", life_state_name(life->state), "start_error",
                          *life->start_error.text ? text(life->start_error.text) : NULL, "uptime",
                          uptime_s, "is_under_maintenance",
                          manage->app.server && server_is_drained(manage->app.server), "log_level",
                          log_level_names[logs_level()]));
}

static void add_files(json_t *status, const struct config *config)
{
    json_t *files = json_array();
    for (unsigned i = 0; i < config->files->len; i++)
        json_array_append_new(files, text(g_ptr_array_index(config->files, i)));
    g_autofree char *data_dir = g_canonicalize_filename(config->data_dir, NULL);
    g_autofree char *log =
        logs_file_path() ? g_canonicalize_filename(logs_file_path(), NULL) : NULL;
    json_object_update_new(status,
                           json_pack("{so so s[o*]}", "data_directory", text(data_dir),
                                     "config_files", files, "log_files", log ? text(log) : NULL));
}

static json_t *describe_alarm(const struct manage_host *host, bool is_raised, const char *resource)
{
    return is_raised ? json_pack("{ss ss so}", "type", "resource_limit", "resource", resource,
                                 "node", text(host->config->node_name))
                     : NULL;
}

static void add_thresholds(json_t *status, const struct manage_host *host)
{
    const struct alarms *alarms = host->alarms;
    const struct memory_amount *setting = &alarms->watermark_setting;
    json_object_update_new(
        status,
        json_pack("{s[o*o*] so sI sI}", "alarms", describe_alarm(host, alarms->memory, "memory"),
                  describe_alarm(host, alarms->disk, "disk"), "vm_memory_high_watermark_setting",
                  setting->is_relative ? json_pack("{sf}", "relative", setting->share)
                                       : json_pack("{sI}", "absolute", (json_int_t)setting->bytes),
                  "vm_memory_high_watermark_limit", (json_int_t)alarms->watermark,
                  "disk_free_limit", (json_int_t)alarms->disk_free_limit));
}

static void add_resources(json_t *status, const struct machine *machine)
{
    json_object_update_new(status,
                           json_pack("{s{s{sI}} sI s{sIsI} si}", "memory", "total", "rss",
                                     (json_int_t)machine_memory_used(machine), "disk_free",
                                     (json_int_t)machine_disk_free(machine), "file_descriptors",
                                     "total_used", (json_int_t)machine_descriptors_open(machine),
                                     "total_limit", (json_int_t)machine_descriptors_max(),
                                     "cpu_cores", (int)machine_processors()));
}

static json_t *count_objects(const struct manage_app *app)
{
    const struct server_counts *counts = server_get_counts(app->server);
    json_int_t vhosts = 0;
    json_int_t queues = 0;
    CATALOG_EACH_ENTRY (entry, app->catalog, DEFINITION_VHOST, (struct slice){0}) {
        vhosts++;
        queues += g_hash_table_size(CONTAINER_OF(entry, struct vhost, entry)->queues);
    }
    return json_pack("{sI sI sI}", "virtual_host_count", vhosts, "queue_count", queues,
                     "connection_count",
                     (json_int_t)(counts->connections_opened - counts->connections_closed));
}

/* With ?brief=true, only what takes no time to find out: warrenctl asks before each command. */
static void show_status(struct call *call)
{
    const struct manage *manage = call->manage;
    json_t *status = json_pack("{so}", "name", text(manage->host.config->node_name));
    add_life(status, manage);
    if (!call_query_is_true(call, "brief")) {
        add_identity(status, manage->host.config);
        add_files(status, manage->host.config);
        add_thresholds(status, &manage->host);
        add_resources(status, manage->host.machine);
        if (manage->app.server)
            json_object_set_new(status, "totals", count_objects(&manage->app));
    }
    call_reply(call, MHD_HTTP_OK, status);
}

static gboolean add_setting(gpointer key, gpointer value, gpointer settings)
{
    json_object_set_new(settings, key, text(value));
    return false;
}

static void show_environment(struct call *call)
{
    json_t *settings = json_object();
    g_tree_foreach(call->manage->host.config->applied, add_setting, settings);
    call_reply(call, MHD_HTTP_OK, settings);
}

const struct route status_routes[] = {
    {"GET", "/api/node", ACCESS_ADMINISTRATOR, show_status, .flags = ROUTE_WHILE_STOPPED},
    {"GET", "/api/node/environment", ACCESS_ADMINISTRATOR, show_environment,
     .flags = ROUTE_WHILE_STOPPED},
    {0},
};
