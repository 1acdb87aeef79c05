#include "broker/session/connection.h"

#include "lib/net/listener.h"

static void on_accept(void *context, int fd, const union address *peer)
{
    connection_new(context, fd, peer);
}

struct server *server_open(const struct server_options *options, struct error *error)
{
    struct server *server = g_new0(struct server, 1);
    server->options = *options;
    server->listeners = g_ptr_array_new_with_free_func((GDestroyNotify)listener_close);
    handshake_encode_start(&server->start_frame, options->config);

    GHashTableIter addresses;
    gpointer address;
    g_hash_table_iter_init(&addresses, options->config->listeners);
    while (g_hash_table_iter_next(&addresses, NULL, &address)) {
        struct listener *listener = listener_open(options->loop, address, on_accept, server, error);
        if (!listener) {
            server_close(server);
            return NULL;
        }
        g_ptr_array_add(server->listeners, listener);
        log_info("listening for AMQP on %s", address_format(address).text);
    }
    return server;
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
    buffer_free(&server->start_frame);
    g_free(server);
}

void server_set_alarm(struct server *server, const char *reason)
{
    server->alarm = reason;
    struct connection *connection;
    LIST_FOREACH (connection, &server->connections, link)
        pressure_alarm_changed(connection);
}
