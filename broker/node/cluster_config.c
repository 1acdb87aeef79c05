#include "broker/node/cluster_config.h"

#include "lib/base/identity.h"
#include "lib/base/settings.h"

#include <limits.h>

const char *const partition_mode_names[] = {"pause_minority", "pause_if_all_down", "ignore",
                                            "autoheal", NULL};
static const char *const locators[] = {"client-local", "balanced", "min-masters", "random", NULL};

static bool set_host(void *member, const struct assignment *assignment, struct error *error)
{
    struct host_and_port place = {0};
    return (g_hostname_is_ip_address(assignment->value) ||
            (host_and_port_parse(assignment->value, &place, error) && !place.port) ||
            error_set(error, "'%s' is not a host name or an IP address", assignment->value)) &&
           set_text(member, assignment, error);
}

static bool add_endpoint(void *member, const struct assignment *assignment, struct error *error)
{
    struct host_and_port endpoint = {0};
    return host_and_port_parse(assignment->value, &endpoint, error) &&
           (endpoint.port || error_set(error, "add etcd's port, as in %s:2379", endpoint.host)) &&
           add_item(member, assignment, error);
}

/* For a setting with one choice, of which all that matters is that it is there. */
static bool note_choice(void *member, const struct assignment *assignment, struct error *error)
{
    *(bool *)member = true;
    return set_choice(&(unsigned){0}, assignment, error);
}

#define AT(name) .offset = offsetof(struct cluster_config, name)
#define ETCD "cluster_formation.etcd."
#define ALL_DOWN "cluster_partition_handling.pause_if_all_down."

const struct setting cluster_settings[] = {
    {ETCD "endpoints.", add_endpoint, AT(endpoint_list)},
    {ETCD "key_prefix", set_text, AT(key_prefix)},
    {ETCD "cluster_name", set_text, AT(etcd_cluster_name)},
    {ETCD "ssl_options.cacertfile", set_text, AT(etcd_ca_file), 1, PATH_MAX},
    {ETCD "ssl_options.certfile", set_text, AT(etcd_certificate_file), 1, PATH_MAX},
    {ETCD "ssl_options.keyfile", set_text, AT(etcd_key_file), 1, PATH_MAX},
    {ETCD "ssl_options.verify", note_choice, AT(expects_etcd_tls), CHOICES("verify_peer")},
    {"cluster_formation.node_type", set_choice, AT(is_ram), CHOICES("disc", "ram")},
    {"cluster_partition_handling", set_choice, AT(partition_mode), .choices = partition_mode_names},
    {ALL_DOWN "nodes.", add_item, AT(needed_node_list)},
    {ALL_DOWN "recover", set_choice, AT(recovers_by_autoheal), CHOICES("ignore", "autoheal")},
    {"queue_leader_locator", set_choice, AT(locator_index), .choices = locators},
    {"queue_master_locator", set_choice, AT(locator_index), .choices = locators},
    {"distribution.listener.interface", set_ip, AT(interface)},
    {"distribution.listener.port_range.min", set_number, AT(port), 1, UINT16_MAX},
    {"distribution.listener.port_range.max", set_number, AT(last_port), 1, UINT16_MAX},
    {"distribution.advertised.host", set_host, AT(advertised_host)},
    {"distribution.advertised.port", set_number, AT(advertised_port), 1, UINT16_MAX},
    {0},
};

void cluster_config_init(struct cluster_config *cluster)
{
    *cluster = (struct cluster_config){.endpoint_list = setting_list_new(),
                                       .needed_node_list = setting_list_new(),
                                       .key_prefix = g_strdup("warren"),
                                       .etcd_cluster_name = g_strdup("default")};
}

void cluster_config_free(struct cluster_config *cluster)
{
    char *texts[] = {cluster->etcd_ca_file,      cluster->etcd_certificate_file,
                     cluster->etcd_key_file,     cluster->prefix,
                     cluster->key_prefix,        cluster->interface,
                     cluster->etcd_cluster_name, cluster->advertised_host};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(cluster->endpoints);
    g_strfreev(cluster->needed_nodes);
    g_tree_destroy(cluster->endpoint_list);
    g_tree_destroy(cluster->needed_node_list);
}

static bool finish_addresses(struct cluster_config *cluster, const char *node_name,
                             struct error *error)
{
    const char *variable = identity_variable("WARREN_DIST_PORT");
    uint64_t port = cluster->port ?: MIN(cluster->last_port ?: UINT16_MAX, CLUSTER_DEFAULT_PORT);
    if (variable && !settings_parse_number(variable, 1, UINT16_MAX, &port, error))
        return error_wrap(error, "WARREN_DIST_PORT");
    if (!cluster->advertised_host)
        cluster->advertised_host = g_strdup(strrchr(node_name, '@') + 1);
    if (!cluster->advertised_port)
        cluster->advertised_port = port;
    return address_resolve(cluster->interface ?: "::", (uint16_t)port, &cluster->address, error);
}

bool cluster_config_finish(struct cluster_config *cluster, const char *node_name,
                           struct error *error)
{
    cluster->endpoints = setting_list_values(cluster->endpoint_list);
    cluster->needed_nodes = setting_list_values(cluster->needed_node_list);
    cluster->prefix =
        g_build_path("/", "/", cluster->key_prefix, cluster->etcd_cluster_name, "/", NULL);
    cluster->locator = locators[cluster->locator_index];
    if (cluster->partition_mode == PARTITION_PAUSE_IF_ALL_DOWN && !cluster->needed_nodes)
        return error_set(error, "cluster_partition_handling = pause_if_all_down needs " ALL_DOWN
                                "nodes.1 = <node name>");
    if (!cluster->etcd_certificate_file != !cluster->etcd_key_file)
        return error_set(error, ETCD "ssl_options needs both certfile and keyfile, or neither");
    if (cluster->expects_etcd_tls && !cluster->etcd_ca_file && !cluster->etcd_certificate_file)
        return error_set(error, ETCD "ssl_options.verify does not turn on TLS to etcd: set "
                                     "cacertfile too, or certfile and keyfile");
    return finish_addresses(cluster, node_name, error);
}
