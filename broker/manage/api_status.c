/* api_status.c: a node's status, in the shape of `rabbitmqctl status --formatter json`. */
#include "broker/manage/call.h"
#include "broker/manage/measures.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/node/logs.h"

#include <openssl/crypto.h>
#include <sys/utsname.h>
#include <unistd.h>

static void add_identity(json_t *status, const struct config *config)
{
    struct utsname system = {0};
    uname(&system);
    json_object_update_new(
        status, json_pack("{si ss ss ss so ss so}", "pid", getpid(), "os", system.sysname,
                          "product_name", "warren", "product_version", WARREN_VERSION,
                          "rabbitmq_version", json_from_text(config->version), "crypto_lib_version",
                          OpenSSL_version(OPENSSL_VERSION), "active_plugins", node_plugin_names()));
}

static void add_life(json_t *status, const struct manage *manage)
{
    const struct life *life = manage->host.life;
    json_int_t uptime_s = (json_int_t)(life_uptime_ms(life) / 1000);
    json_object_update_new(
        status, json_pack("{ss so* sI sb ss}", "state", life_state_name(life->state), "start_error",
                          *life->start_error.text ? json_from_text(life->start_error.text) : NULL,
                          "uptime", uptime_s, "is_under_maintenance",
                          manage->app.server && server_is_drained(manage->app.server), "log_level",
                          log_level_names[logs_level()]));
}

static void add_wait(json_t *status, const struct cluster *cluster)
{
    g_autofree char *what = cluster ? cluster_waiting_for(cluster) : NULL;
    if (what)
        json_object_set_new(status, "waiting_for", json_from_text(what));
}

static void add_files(json_t *status, const struct config *config)
{
    g_autofree char *data_dir = g_canonicalize_filename(config->data_dir, NULL);
    g_autofree char *log =
        logs_file_path() ? g_canonicalize_filename(logs_file_path(), NULL) : NULL;
    json_object_update_new(status,
                           json_pack("{so so s[o*]}", "data_directory", json_from_text(data_dir),
                                     "config_files", node_config_files(config), "log_files",
                                     json_from_text(log)));
}

static void add_alarm(json_t *alarms, const char *node, const char *resource, bool is_raised)
{
    if (is_raised)
        json_array_append_new(alarms, json_pack("{ss ss so}", "type", "resource_limit", "resource",
                                                resource, "node", json_from_text(node)));
}

json_t *status_alarms(const struct manage *manage)
{
    const struct manage_host *host = &manage->host;
    json_t *alarms = json_array();
    add_alarm(alarms, host->config->node_name, "memory", host->alarms->memory);
    add_alarm(alarms, host->config->node_name, "disk", host->alarms->disk);
    g_autofree struct cluster_status *status = node_cluster_status(manage);
    FOR_EACH_MEMBER (member, status) {
        add_alarm(alarms, member->name, "memory", !member->is_self && member->has_memory_alarm);
        add_alarm(alarms, member->name, "disk", !member->is_self && member->has_disk_alarm);
    }
    return alarms;
}

static void add_thresholds(json_t *status, const struct manage *manage)
{
    const struct alarms *alarms = manage->host.alarms;
    const struct memory_amount *setting = &alarms->watermark_setting;
    json_object_update_new(
        status,
        json_pack("{so so sI sI}", "alarms", status_alarms(manage),
                  "vm_memory_high_watermark_setting",
                  setting->is_relative ? json_pack("{sf}", "relative", setting->share)
                                       : json_pack("{sI}", "absolute", (json_int_t)setting->bytes),
                  "vm_memory_high_watermark_limit", (json_int_t)alarms->watermark,
                  "disk_free_limit", (json_int_t)alarms->disk_free_limit));
}

static void add_resources(json_t *status, struct manage *manage)
{
    struct measures node;
    measures_read(SUBJECT_NODE, manage, &node);
    json_object_update_new(
        status,
        json_pack("{so sI s{sIsI} si}", "memory", node_memory(manage, false), "disk_free",
                  (json_int_t)node.of[MEASURE_DISK_FREE], "file_descriptors", "total_used",
                  (json_int_t)node.of[MEASURE_FD_USED], "total_limit",
                  (json_int_t)node.of[MEASURE_FD_TOTAL], "cpu_cores", (int)machine_processors()));
    if (!manage->app.server)
        return;
    json_object_set_new(status, "totals",
                        json_pack("{sI sI sI}", "virtual_host_count",
                                  (json_int_t)node.of[MEASURE_VHOSTS], "queue_count",
                                  (json_int_t)node.of[MEASURE_QUEUES], "connection_count",
                                  (json_int_t)node.of[MEASURE_CONNECTIONS]));
}

static const char *purpose_of(const char *protocol)
{
    if (g_str_has_prefix(protocol, "amqp"))
        return "AMQP 0-9-1";
    if (g_str_equal(protocol, "clustering"))
        return "communication between nodes";
    return strstr(protocol, "prometheus") ? "Prometheus metrics" : "HTTP API";
}

json_t *status_listeners(const struct manage *manage)
{
    json_t *listeners = json_array();
    g_autoptr(GArray) ports = node_open_ports(manage);
    FOR_EACH_OPEN_PORT (port, ports) {
        struct address_text address = address_format(port->address);
        *strrchr(address.text, ':') = '\0';
        json_array_append_new(listeners,
                              json_pack("{so ss ss si ss+}", "node",
                                        json_from_text(manage->host.config->node_name), "protocol",
                                        port->protocol, "interface", address.text, "port",
                                        address_port(port->address), "purpose",
                                        purpose_of(port->protocol), port->tls ? " over TLS" : ""));
    }
    return listeners;
}

/* With ?brief=true, only what takes no time to find out: warrenctl asks before each command. */
static void show_status(struct call *call)
{
    struct manage *manage = call->manage;
    json_t *status = json_pack("{so}", "name", json_from_text(manage->host.config->node_name));
    add_life(status, manage);
    add_wait(status, manage->host.cluster);
    if (!call_query_is_true(call, "brief")) {
        add_identity(status, manage->host.config);
        add_files(status, manage->host.config);
        add_thresholds(status, manage);
        add_resources(status, manage);
        json_object_set_new(status, "listeners", status_listeners(manage));
    }
    call_reply(call, MHD_HTTP_OK, status);
}

static gboolean add_setting(gpointer key, gpointer value, gpointer settings)
{
    json_object_set_new(settings, key, json_from_text(value));
    return false;
}

static void show_environment(struct call *call)
{
    json_t *settings = json_object();
    g_tree_foreach(call->manage->host.config->applied, add_setting, settings);
    call_reply(call, MHD_HTTP_OK, settings);
}

static void add_log_line(void *lines, const struct log_line *line)
{
    g_autoptr(GString) message = g_string_new(NULL);
    log_append_escaped(message, line->text);
    json_array_append_new(
        lines, json_pack("{sI ss so}", "timestamp", (json_int_t)line->time_us / 1000, "level",
                         log_level_names[line->level], "msg", json_from_text(message->str)));
}

/* From memory, so that no request reads a file. */
static void show_log(struct call *call)
{
    json_t *lines = json_array();
    logs_visit_recent(add_log_line, lines);
    call_reply(call, MHD_HTTP_OK, lines);
}

const struct route status_routes[] = {
    {"GET", "/api/node", ACCESS_ADMINISTRATOR, show_status, .flags = ROUTE_WHILE_STOPPED},
    {"GET", "/api/node/environment", ACCESS_ADMINISTRATOR, show_environment,
     .flags = ROUTE_WHILE_STOPPED | ROUTE_FOR_ANY_NODE},
    {"GET", "/api/node/log", ACCESS_ADMINISTRATOR, show_log, .flags = ROUTE_FOR_ANY_NODE},
    {0},
};
