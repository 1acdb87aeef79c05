/* api_vitals.c: what warren-lbagent judges the node by. It asks twice a second, so all is cheap. */
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "lib/base/clock.h"

/* Each as a client on this host reaches it, which is then also where that client comes from. */
static json_t *list_amqp_listeners(const struct manage *manage)
{
    json_t *listeners = json_array();
    g_autoptr(GArray) ports = node_open_ports(manage);
    FOR_EACH_OPEN_PORT (port, ports) {
        if (!g_str_has_prefix(port->protocol, "amqp"))
            continue;
        union address address = *port->address;
        if (address_is_wildcard(&address)) {
            address = address_loopback();
            address_set_port(&address, address_port(port->address));
        }
        json_array_append_new(listeners,
                              json_pack("{ss sb sb}", "address", address_format(&address).text,
                                        "tls", port->tls != NULL, "proxy_header",
                                        config_trusts_proxy(manage->host.config, &address)));
    }
    return listeners;
}

static json_t *describe_application(const struct manage *manage)
{
    const struct manage_host *host = &manage->host;
    const struct server *server = manage->app.server;
    const struct cluster_standing standing =
        host->cluster ? *cluster_standing(host->cluster) : (struct cluster_standing){0};
    json_t *vitals = json_pack("{sb sb ss* ss* ss* so}", "drained", server_is_drained(server),
                               "store_failed", store_has_failed(manage->app.store), "paused",
                               standing.pause, "unready", standing.unready, "alarm",
                               server_alarm(server), "listeners", list_amqp_listeners(manage));
    const struct {
        const char *name;
        uint64_t value;
    } readings[] = {
        {"uptime_ms", life_uptime_ms(host->life)},
        {"busy_ms", clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / 1000000},
        {"current_write", store_current_write(manage->app.store)},
        {"connections", server_connection_count(server)},
        {"connection_limit", MIN(host->config->connection_max, machine_descriptors_max())},
        {"mem_used", machine_memory_used(host->machine)},
        {"mem_limit", host->alarms->watermark},
        {"disk_free", machine_disk_free(host->machine)},
        {"disk_free_limit", host->alarms->disk_free_limit},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(readings); i++)
        json_object_set_new(vitals, readings[i].name,
                            json_integer((json_int_t)MIN(readings[i].value, INT64_MAX)));
    return vitals;
}

static void show_vitals(struct call *call)
{
    const struct manage *manage = call->manage;
    json_t *vitals = manage->app.server ? describe_application(manage) : json_object();
    json_object_set_new(vitals, "state", json_string(life_state_name(manage->host.life->state)));
    g_autofree char *wait = manage->host.cluster ? cluster_waiting_for(manage->host.cluster) : NULL;
    if (wait)
        json_object_set_new(vitals, "waiting_for", json_from_text(wait));
    call_reply(call, MHD_HTTP_OK, vitals);
}

const struct route vitals_routes[] = {
    {"GET", "/api/node/vitals", ACCESS_OPERATOR, show_vitals, .flags = ROUTE_WHILE_STOPPED},
    {0},
};
