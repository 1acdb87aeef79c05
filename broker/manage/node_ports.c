/* node_ports.c: the ports that this node listens on. */
#include "broker/manage/running.h"

static void add_amqp(GArray *ports, GHashTable *addresses, struct open_port port)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, addresses);
    while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&port.address))
        g_array_append_val(ports, port);
}

static void add_http(GArray *ports, const struct http_port *setting, struct open_port port)
{
    port.address = &setting->address;
    if (setting->is_on)
        g_array_append_val(ports, port);
}

GArray *node_open_ports(const struct manage *manage)
{
    const struct config *config = manage->host.config;
    const struct http_config *http = &config->http;
    const struct server *server = manage->app.server;
    GArray *ports = g_array_sized_new(true, false, sizeof(struct open_port), 1);
    if (!server)
        return ports;
    if (server_is_listening(server)) {
        add_amqp(ports, config->listeners, (struct open_port){.protocol = "amqp"});
        add_amqp(ports, config->tls.listeners,
                 (struct open_port){"amqp/ssl", NULL, server->options.tls, &config->ssl_options});
    }
    if (manage->host.cluster)
        g_array_append_val(ports,
                           ((struct open_port){"clustering", .address = &config->cluster.address}));
    add_http(ports, &http->tcp, (struct open_port){.protocol = "http"});
    add_http(ports, &http->prometheus, (struct open_port){.protocol = "http/prometheus"});
    add_http(ports, &http->ssl, (struct open_port){"https", NULL, manage->tls, &http->tls});
    return ports;
}

json_t *node_listeners(const struct manage *manage)
{
    json_t *listeners = json_array();
    g_autoptr(GArray) ports = node_open_ports(manage);
    FOR_EACH_OPEN_PORT (port, ports)
        json_array_append_new(listeners, json_pack("{so ss ss si sb s{}}", "node",
                                                   json_from_text(manage->host.config->node_name),
                                                   "protocol", port->protocol, "ip_address",
                                                   address_format_host(port->address).text, "port",
                                                   address_port(port->address), "tls",
                                                   port->tls != NULL, "socket_opts"));
    return listeners;
}
