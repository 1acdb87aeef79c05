#include "broker/session/connection.h"

#include "lib/net/listener.h"

static void on_accept(void *context, int fd, const union address *peer)
{
    connection_new(context, fd, peer, false);
}

static void on_accept_tls(void *context, int fd, const union address *peer)
{
    connection_new(context, fd, peer, true);
}

static bool start_listening(struct server *server, bool over_tls, struct error *error)
{
    const struct config *config = server->options.config;
    handshake_encode_start(&server->start_frames[over_tls], config, over_tls);

    GHashTableIter addresses;
    gpointer address;
    g_hash_table_iter_init(&addresses, over_tls ? config->tls.listeners : config->listeners);
    while (g_hash_table_iter_next(&addresses, NULL, &address)) {
        struct listener *listener = listener_open(
            server->options.loop, address, over_tls ? on_accept_tls : on_accept, server, error);
        if (!listener)
            return false;
        g_ptr_array_add(server->listeners, listener);
        log_info("listening for AMQP%s on %s", over_tls ? " over TLS" : "",
                 address_format(address).text);
    }
    return true;
}

struct server *server_open(const struct server_options *options, struct error *error)
{
    struct server *server = g_new0(struct server, 1);
    server->options = *options;
    server->listeners = g_ptr_array_new_with_free_func((GDestroyNotify)listener_close);
    if (start_listening(server, false, error) && start_listening(server, true, error))
        return server;
    server_close(server);
    return NULL;
}

void server_close(struct server *server)
{
    g_ptr_array_unref(server->listeners);
    struct amqp_refusal refusal;
    amqp_refuse(&refusal, AMQP_CONNECTION_FORCED,
                "broker forced connection closure with reason 'shutdown'");
    struct connection *connection;
    while ((connection = LIST_FIRST(&server->connections))) {
        if (connection->state == CONNECTION_RUNNING)
            connection_fail(connection, &refusal, AMQP_NO_METHOD);
        connection_end(connection, LOG_LEVEL_INFO, "the node is stopping");
    }
    for (size_t i = 0; i < G_N_ELEMENTS(server->start_frames); i++)
        buffer_free(&server->start_frames[i]);
    g_free(server);
}

void server_set_alarm(struct server *server, const char *reason)
{
    server->alarm = reason;
    struct connection *connection;
    LIST_FOREACH (connection, &server->connections, link)
        pressure_alarm_changed(connection);
}
