/* api_health.c: health checks, which answer 200 or 503. */
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/manage/tls_facts.h"

enum {
    DAY_S = 24 * 60 * 60
};

void health_pass(struct call *call, json_t *details)
{
    json_t *result = json_pack("{ss}", "status", "ok");
    json_object_update_new(result, details);
    call_reply(call, MHD_HTTP_OK, result);
}

void health_fail(struct call *call, const char *reason, json_t *details)
{
    json_t *result = json_pack("{ss ss}", "status", "failed", "reason", reason);
    json_object_update_new(result, details);
    call_reply(call, MHD_HTTP_SERVICE_UNAVAILABLE, result);
}

static void pass_unless(struct call *call, const char *reason)
{
    if (reason)
        health_fail(call, reason, NULL);
    else
        health_pass(call, NULL);
}

/* Takes the array. */
static void pass_if_empty(struct call *call, const char *reason, const char *name, json_t *faults)
{
    if (json_array_size(faults))
        health_fail(call, reason, json_pack("{sO}", name, faults));
    else
        health_pass(call, NULL);
    json_decref(faults);
}

static json_t *own_name(const struct call *call)
{
    return json_from_text(call->manage->host.config->node_name);
}

static void check_alarms(struct call *call)
{
    json_auto_t *own = own_name(call);
    json_auto_t *alarms = status_alarms(call->manage);
    json_t *raised = json_array();
    for (size_t i = 0; i < json_array_size(alarms); i++) {
        json_t *alarm = json_array_get(alarms, i);
        json_object_del(alarm, "type");
        if (!call->route->variant || json_equal(json_object_get(alarm, "node"), own))
            json_array_append(raised, alarm);
    }
    pass_if_empty(call,
                  call->route->variant ? "There are alarms in effect on the node"
                                       : "There are alarms in effect in the cluster",
                  "alarms", raised);
}

static bool parse_number(struct slice text, gint64 *number)
{
    return g_ascii_string_to_signed((const char *)text.data, 10, INT32_MIN, INT32_MAX, number,
                                    NULL);
}

static json_t *path_or_null(const char *path)
{
    return path ? json_from_text(path) : json_null();
}

static json_t *find_expiring(const struct call *call, time_t before)
{
    json_t *expiring = json_array();
    g_autoptr(GArray) ports = node_open_ports(call->manage);
    FOR_EACH_OPEN_PORT (port, ports) {
        if (!port->tls)
            continue;
        SSL_CTX *context = tls_reloader_context(port->tls);
        json_auto_t *own = tls_own_expiring(context, before);
        json_auto_t *authorities = tls_authorities_expiring(context, before);
        if (json_array_size(own) + json_array_size(authorities) == 0)
            continue;
        json_array_append_new(
            expiring,
            json_pack("{so ss ss si so so sO sO}", "node", own_name(call), "protocol",
                      port->protocol, "interface", address_format_host(port->address).text, "port",
                      address_port(port->address), "certfile",
                      path_or_null(port->tls_config->options.certfile), "cacertfile",
                      path_or_null(port->tls_config->options.cacertfile), "certfile_expires_on",
                      own, "cacertfile_expires_on", authorities));
    }
    return expiring;
}

static void check_certificates(struct call *call)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = {{"days", DAY_S},
                 {"weeks", 7 * DAY_S},
                 {"months", 365 * DAY_S / 12},
                 {"years", 365 * DAY_S}};
    gint64 within = 0;
    if (!parse_number(call_param(call, "within"), &within)) {
        call_fail(call, MHD_HTTP_BAD_REQUEST, "Invalid expiration value.");
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strcasecmp((const char *)call_param(call, "unit").data, units[i].name) == 0) {
            pass_if_empty(call, "Certificates expiring", "expired",
                          find_expiring(call, time(NULL) + within * units[i].seconds));
            return;
        }
    }
    call_fail(call, MHD_HTTP_BAD_REQUEST,
              "Time unit not recognised. Supported units: days, weeks, months, years.");
}

static void check_port(struct call *call)
{
    gint64 wanted = 0;
    if (!parse_number(call_param(call, "port"), &wanted)) {
        call_fail(call, MHD_HTTP_BAD_REQUEST, "Invalid port");
        return;
    }
    json_auto_t *numbers = json_array();
    g_autoptr(GArray) ports = node_open_ports(call->manage);
    FOR_EACH_OPEN_PORT (port, ports) {
        if (address_port(port->address) == wanted) {
            health_pass(call, json_pack("{si}", "port", (int)wanted));
            return;
        }
        json_array_append_new(numbers, json_integer(address_port(port->address)));
    }
    health_fail(call, "No active listener",
                json_pack("{si sO}", "missing", (int)wanted, "ports", numbers));
}

static const char *usual_protocol_name(const char *name)
{
    static const char *const aliases[][2] = {
        {"amqp091", "amqp"},       {"amqp0.9.1", "amqp"}, {"amqp0-9-1", "amqp"},
        {"amqp0_9_1", "amqp"},     {"amqps", "amqp/ssl"}, {"http1", "http"},
        {"http1.1", "http"},       {"http_api", "http"},  {"management", "http"},
        {"management_ui", "http"}, {"ui", "http"},        {"prometheus", "http/prometheus"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
        if (g_str_equal(name, aliases[i][0]))
            return aliases[i][1];
    }
    return name;
}

static void check_protocols(struct call *call)
{
    json_t *active = json_array();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) ports = node_open_ports(call->manage);
    FOR_EACH_OPEN_PORT (port, ports) {
        if (g_hash_table_add(seen, (gpointer)port->protocol))
            json_array_append_new(active, json_string(port->protocol));
    }
    json_auto_t *missing = json_array();
    g_autofree char *list = g_ascii_strdown((const char *)call_param(call, "protocols").data, -1);
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    for (char **name = names; *name; name++) {
        const char *usual = usual_protocol_name(*name);
        if (!g_hash_table_contains(seen, usual))
            json_array_append_new(missing, json_from_text(usual));
    }
    if (json_array_size(missing))
        health_fail(call, "No active listener",
                    json_pack("{sO so}", "missing", missing, "protocols", active));
    else
        health_pass(call, json_pack("{so}", "protocols", active));
}

/* All vhosts share the store, so they are down together. */
static void check_vhosts(struct call *call)
{
    if (!store_has_failed(call->manage->app.store)) {
        health_pass(call, NULL);
        return;
    }
    json_t *down = json_array();
    CATALOG_EACH_ENTRY (entry, call_catalog(call), DEFINITION_VHOST, SLICE("")) {
        if (caller_may_view(&call->caller, AS_VHOST(entry)))
            json_array_append_new(down, json_from_bytes(entry->key.name));
    }
    health_fail(call, "Some virtual hosts are down", json_pack("{so}", "virtual-hosts", down));
}

static void check_node(struct call *call)
{
    const struct manage *manage = call->manage;
    const char *reason =
        manage->host.cluster ? cluster_standing(manage->host.cluster)->unready : NULL;
    if (store_has_failed(manage->app.store))
        reason = "the message store has failed";
    if (node_check_name(call))
        pass_unless(call, reason ? reason : server_alarm(manage->app.server));
}

char *health_why_out_of_service(const struct manage *manage)
{
    const struct cluster *cluster = manage->host.cluster;
    g_autofree char *awaited = cluster ? cluster_waiting_for(cluster) : NULL;
    if (awaited)
        return g_strconcat("the node is waiting for ", awaited, NULL);
    if (!manage->app.server || server_is_drained(manage->app.server))
        return g_strdup("this rabbit node is not currently available to serve");
    return cluster ? g_strdup(cluster_standing(cluster)->unready) : NULL;
}

static const char *why_full(const struct manage *manage)
{
    return server_connection_count(manage->app.server) < manage->host.config->connection_max
               ? NULL
               : "node connection limit is reached";
}

static void check_in_service(struct call *call)
{
    g_autofree char *reason = health_why_out_of_service(call->manage);
    pass_unless(call, reason);
}

static void check_connection_limit(struct call *call)
{
    pass_unless(call, why_full(call->manage));
}

static void check_ready(struct call *call)
{
    g_autoptr(GArray) ports = node_open_ports(call->manage);
    bool speaks_amqp = false;
    FOR_EACH_OPEN_PORT (port, ports)
        speaks_amqp |= g_str_has_prefix(port->protocol, "amqp");
    g_autofree char *fault = health_why_out_of_service(call->manage);
    const char *reason = fault;
    if (!reason)
        reason = speaks_amqp ? why_full(call->manage) : "no active listeners for AMQP/AMQPS";
    pass_unless(call, reason);
}

/* The variant asks for data. Without a catalog, the gate has answered 503. */
static void check_catalog(struct call *call)
{
    bool is_empty = !catalog_first_entry(call_catalog(call), DEFINITION_VHOST, SLICE(""));
    pass_unless(
        call,
        call->route->variant && is_empty
            ? "Metadata store has not yet been initialized: it reports to have no virtual hosts"
            : NULL);
}

/* No setting names a size to reach. */
static void check_size(struct call *call)
{
    health_pass(call, call->manage->host.cluster
                          ? NULL
                          : json_pack("{ss}", "reason", "single node cluster"));
}

#define CHECKS "/api/health/checks/"
#define OF_ANY_NODE ACCESS_MANAGEMENT, .flags = ROUTE_FOR_ANY_NODE

const struct route health_routes[] = {
    {"GET", CHECKS "alarms", ACCESS_MANAGEMENT, .handle = check_alarms},
    {"GET", CHECKS "local-alarms", OF_ANY_NODE, .handle = check_alarms, .variant = true},
    {"GET", CHECKS "certificate-expiration/{within}/{unit}", OF_ANY_NODE,
     .handle = check_certificates},
    {"GET", CHECKS "port-listener/{port}", OF_ANY_NODE, .handle = check_port},
    {"GET", CHECKS "protocol-listener/{protocols}", OF_ANY_NODE, .handle = check_protocols},
    {"GET", CHECKS "virtual-hosts", OF_ANY_NODE, .handle = check_vhosts},
    {"GET", CHECKS "metadata-store/initialized", ACCESS_MANAGEMENT, .handle = check_catalog},
    {"GET", CHECKS "metadata-store/initialized/with-data", ACCESS_MANAGEMENT,
     .handle = check_catalog, .variant = true},
    {"GET", CHECKS "reached-target-cluster-size", ACCESS_ANYONE, .handle = check_size},
    {"GET", CHECKS "below-node-connection-limit", ACCESS_ANYONE, .handle = check_connection_limit},
    {"GET", CHECKS "is-in-service", ACCESS_ANYONE, .handle = check_in_service,
     .flags = ROUTE_WHILE_STOPPED},
    {"GET", CHECKS "ready-to-serve-clients", ACCESS_ANYONE, .handle = check_ready,
     .flags = ROUTE_WHILE_STOPPED},
    {"GET", "/api/healthchecks/node", ACCESS_MANAGEMENT, .handle = check_node},
    {"GET", "/api/healthchecks/node/{node}", ACCESS_MANAGEMENT, .handle = check_node},
    {0},
};
