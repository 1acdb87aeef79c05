/* api_nodes.c: shows the nodes and their resources. */
#include "broker/manage/canvass.h"
#include "broker/manage/rates.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/node/logs.h"
#include "lib/base/plugins.h"

#include <openssl/crypto.h>
#include <unistd.h>

struct slice node_get_name(const struct row *row)
{
    return slice_of_string(row->call->manage->host.config->node_name);
}

static json_t *describe_enabled(const char *name)
{
    return json_pack("{ss ss sb}", "name", name, "description", name, "enabled", true);
}

json_t *node_add_software(json_t *object, const struct config *config)
{
    json_t *types = json_array();
    for (const char *const *name = exchange_type_names; *name; name++)
        json_array_append_new(types, describe_enabled(*name));
    json_array_append_new(types, describe_enabled(EXCHANGE_DELAYED_TYPE));
    json_object_update_new(object, json_pack("{so ss ss ss ss so}", "rabbitmq_version",
                                             json_from_text(config->version), "erlang_version",
                                             NO_ERLANG, "erlang_full_version", NO_ERLANG,
                                             "crypto_lib_version", OpenSSL_version(OPENSSL_VERSION),
                                             "rates_mode", "basic", "exchange_types", types));
    return object;
}

static json_int_t share_of(uint64_t part, uint64_t total, bool in_percent)
{
    return (json_int_t)(in_percent && part ? MAX((part * 100 + total / 2) / total, 1) : part);
}

json_t *node_memory(const struct manage *manage, bool in_percent)
{
    /* Parts of Erlang's runtime. Tools demand them all. */
    static const char *const absent[] = {
        "allocated_unused",
        "atom",
        "code",
        "connection_channels",
        "connection_other",
        "connection_readers",
        "connection_writers",
        "metadata_store",
        "metadata_store_ets",
        "metrics",
        "mnesia",
        "msg_index",
        "other_ets",
        "other_proc",
        "plugins",
        "queue_procs",
        "quorum_ets",
        "quorum_queue_dlx_procs",
        "quorum_queue_procs",
        "reserved_unallocated",
        "stream_queue_coordinator_procs",
        "stream_queue_procs",
        "stream_queue_replica_reader_procs",
    };
    uint64_t total = MAX(machine_memory_used(manage->host.machine), 1);
    uint64_t messages = manage->app.store ? MIN(store_resident_bytes(manage->app.store), total) : 0;
    uint64_t history = manage->sampler ? MIN(sampler_bytes(manage->sampler), total - messages) : 0;
    json_t *memory = json_pack("{sI sI sI}", "binary", share_of(messages, total, in_percent),
                               "mgmt_db", share_of(history, total, in_percent), "other_system",
                               share_of(total - messages - history, total, in_percent));
    for (size_t i = 0; i < G_N_ELEMENTS(absent); i++)
        json_object_set_new(memory, absent[i], json_integer(0));
    json_int_t whole = share_of(total, total, in_percent);
    json_object_update_new(memory, in_percent ? json_pack("{sI}", "total", whole)
                                              : json_pack("{ss s{sI sI sI}}", "strategy", "rss",
                                                          "total", "rss", whole, "allocated", whole,
                                                          "erlang", whole));
    return memory;
}

json_t *node_plugin_names(void)
{
    json_t *names = json_array();
    for (const struct plugin *plugin = plugins; plugin->name; plugin++)
        json_array_append_new(names, json_string(plugin->name));
    return names;
}

json_t *node_config_files(const struct config *config)
{
    json_t *files = json_array();
    for (unsigned i = 0; i < config->files->len; i++)
        json_array_append_new(files, json_from_text(g_ptr_array_index(config->files, i)));
    return files;
}

static void add_setup(json_t *node, const struct config *config)
{
    json_t *mechanisms = json_array();
    for (char **name = config->tls.mechanism_names; *name; name++)
        json_array_append_new(mechanisms, describe_enabled(*name));
    json_object_update_new(
        node, json_pack("{so so so so s[o*] s[{ss ss ss}]}", "enabled_plugins", node_plugin_names(),
                        "config_files", node_config_files(config), "auth_mechanisms", mechanisms,
                        "db_dir", json_from_text(config->data_dir), "log_files",
                        json_from_text(logs_file_path()), "applications", "name", "warren",
                        "description", "warren", "version", WARREN_VERSION));
}

static void add_resources(json_t *node, const struct call *call)
{
    /* Descriptors are what runs out here, where RabbitMQ runs out of processes or sockets. */
    static const struct {
        const char *name;
        enum measure measure;
    } counts[] = {
        {"uptime", MEASURE_UPTIME_MS},
        {"mem_limit", MEASURE_MEM_LIMIT},
        {"disk_free_limit", MEASURE_DISK_FREE_LIMIT},
        {"fd_total", MEASURE_FD_TOTAL},
        {"sockets_total", MEASURE_FD_TOTAL},
        {"proc_total", MEASURE_FD_TOTAL},
        {"proc_used", MEASURE_FD_USED},
    };
    const struct manage_host *host = &call->manage->host;
    struct series series;
    series_read(&series, call->manage, SUBJECT_NODE, call->manage);
    rates_add(node, call, &series, 1, MEASURE_CONNECTION_CREATED, MEASURE_DISK_FREE);
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        json_object_set_new(node, counts[i].name,
                            json_integer((json_int_t)series.present.of[counts[i].measure]));
    json_object_set_new(node, "store_failed",
                        json_boolean(store_has_failed(call->manage->app.store)));
    json_object_update_new(
        node, json_pack("{sb sb ss si si so}", "mem_alarm", host->alarms->memory, "disk_free_alarm",
                        host->alarms->disk, "mem_calculation_strategy", "rss", "processors",
                        machine_processors(), "run_queue", ev_pending_count(host->loop->ev),
                        "os_pid", json_sprintf("%d", getpid())));
}

json_t *node_partitions(const struct cluster_status *status,
                        const struct cluster_member_status *member)
{
    json_t *names = json_array();
    FOR_EACH_MEMBER (other, status) {
        if (member->parted_from >> (other - status->members) & 1)
            json_array_append_new(names, json_from_text(other->name));
    }
    return names;
}

static json_t *describe_member(const struct cluster_status *status,
                               const struct cluster_member_status *member)
{
    return json_pack("{so ss sb sb so}", "name", json_from_text(member->name), "type",
                     member->is_disc ? "disc" : "ram", "running", member->is_running,
                     "being_drained", member->is_draining, "partitions",
                     node_partitions(status, member));
}

static json_t *describe_links(const struct cluster_status *status)
{
    json_t *links = json_array();
    FOR_EACH_MEMBER (member, status) {
        const struct mesh_link_status *link = &member->link;
        if (member->is_self || !link->is_linked)
            continue;
        json_array_append_new(
            links,
            json_pack("{so ss si ss si sI sI}", "name", json_from_text(member->name), "peer_addr",
                      address_format_host(&link->peer).text, "peer_port", address_port(&link->peer),
                      "sock_addr", address_format_host(&link->local).text, "sock_port",
                      address_port(&link->local), "send_bytes", (json_int_t)link->bytes_sent,
                      "recv_bytes", (json_int_t)link->bytes_received));
    }
    return links;
}

static json_t *describe(const struct call *call)
{
    const struct config *config = call->manage->host.config;
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    json_t *node =
        json_pack("{so ss sb sb s[] so}", "name", json_from_text(config->node_name), "type", "disc",
                  "running", true, "being_drained", server_is_drained(call->manage->app.server),
                  "partitions", "cluster_links", describe_links(status));
    FOR_EACH_MEMBER (member, status) {
        if (member->is_self)
            json_object_update_new(node, describe_member(status, member));
    }
    if (call_query_is_true(call, "disable_stats"))
        return node;
    add_resources(node, call);
    add_setup(node, config);
    if (call_query_is_true(call, "memory"))
        json_object_set_new(node, "memory", node_memory(call->manage, false));
    return node_add_software(node, config);
}

static void list(struct call *call)
{
    json_t *nodes = json_pack("[o]", describe(call));
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    FOR_EACH_MEMBER (member, status) {
        if (!member->is_self && !call->deputy && !canvass_has_heard(call, member->name))
            json_array_append_new(nodes, describe_member(status, member));
    }
    listing_reply_json(call, nodes, "name");
}

static void show_unreached(struct call *call)
{
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    const struct cluster_member_status *member = node_find_member(status, call_param(call, "node"));
    if (member)
        shape_reply_json(call, describe_member(status, member));
    else
        call_not_found(call);
}

static void show(struct call *call)
{
    if (node_is_here(call, call_param(call, "node"), show_unreached))
        shape_reply_json(call, describe(call));
}

static void show_memory(struct call *call)
{
    if (node_check_name(call))
        shape_reply_json(
            call, json_pack("{so}", "memory", node_memory(call->manage, call->route->variant)));
}

static void reset_history(struct call *call)
{
    if (!node_check_name(call))
        return;
    sampler_reset(call->manage->sampler);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

const struct route node_routes[] = {
    {"GET", "/api/nodes", ACCESS_MONITORING, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/nodes/{node}", ACCESS_MONITORING, .handle = show},
    {"GET", "/api/nodes/{node}/memory", ACCESS_MONITORING, .handle = show_memory},
    {"GET", "/api/nodes/{node}/memory/relative", ACCESS_MONITORING, .handle = show_memory,
     .variant = true},
    {"DELETE", "/api/reset", ACCESS_ADMINISTRATOR, reset_history, .flags = ROUTE_EVERYWHERE},
    {"DELETE", "/api/reset/{node}", ACCESS_ADMINISTRATOR, .handle = reset_history},
    {0},
};
