#include "broker/session/connection.h"

#include "lib/net/listener.h"

const uint32_t message_size_bounds[] = {100,      1000,     10000,     100000,    1000000,
                                        10000000, 50000000, 100000000, UINT32_MAX};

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

struct server *server_new(const struct server_options *options)
{
    struct server *server = g_new0(struct server, 1);
    server->options = *options;
    server->last_id = catalog_new_id(options->catalog); /* far from every other node's */
    server->listeners = g_ptr_array_new_with_free_func((GDestroyNotify)listener_close);
    standing_watch(server);
    return server;
}

bool server_listen(struct server *server, struct error *error)
{
    if (!server->is_listening && !server->is_paused &&
        !(start_listening(server, false, error) && start_listening(server, true, error))) {
        server_stop_listening(server);
        return false;
    }
    server->is_listening = !server->is_paused;
    server->listens_after_pause = true;
    server->is_drained = false;
    return true;
}

void server_stop_listening(struct server *server)
{
    g_ptr_array_set_size(server->listeners, 0);
    server->is_listening = server->listens_after_pause = false;
}

void server_pause(struct server *server)
{
    g_ptr_array_set_size(server->listeners, 0);
    server->is_listening = false;
    server->is_paused = true;
}

bool server_resume(struct server *server, struct error *error)
{
    bool must_listen = server->is_paused && server->listens_after_pause;
    server->is_paused = false;
    if (!must_listen || server_listen(server, error))
        return true;
    server->is_paused = server->listens_after_pause = true;
    return false;
}

void server_close_clients(struct server *server, const char *reason)
{
    for (struct connection *each = LIST_FIRST(&server->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!each->is_internal)
            connection_force_close(each, reason);
    }
}

void server_drain(struct server *server)
{
    server_stop_listening(server);
    server->is_drained = true;
}

bool server_is_listening(const struct server *server)
{
    return server->is_listening;
}

bool server_is_drained(const struct server *server)
{
    return server->is_drained;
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
    standing_stop_watching(server);
    handshake_forget_start(server);
    g_free(server);
}

void server_set_alarm(struct server *server, const char *reason)
{
    server->alarm = reason;
    struct connection *connection;
    LIST_FOREACH (connection, &server->connections, link)
        pressure_alarm_changed(connection);
}

const char *server_alarm(const struct server *server)
{
    return server->alarm;
}

const char *server_cluster_name(const struct server *server)
{
    const struct entry *parameter = catalog_find_entry(
        server->options.catalog,
        &(struct entry_key){DEFINITION_GLOBAL_PARAMETER, .name = SLICE(CLUSTER_NAME_PARAMETER)});
    return parameter ? json_string_value(json_object_get(parameter->value->document, "value"))
                     : server->options.config->cluster_name;
}

int server_connect_internally(struct server *server, struct slice user, bool returns_unseen,
                              struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        error_from_errno(error, "cannot make an internal connection");
        return -1;
    }
    struct connection *connection = connection_new(server, ends[0], NULL, false);
    connection->user = slice_copy(user);
    connection->returns_unseen = returns_unseen;
    connection->account = catalog_find_user(server->options.catalog, user);
    return ends[1];
}

void server_observe(struct server *server, struct server_observer *observer)
{
    LIST_INSERT_HEAD(&server->observers, observer, link);
}

void server_stop_observing(struct server_observer *observer)
{
    LIST_REMOVE(observer, link);
}

const struct server_counts *server_get_counts(const struct server *server)
{
    return &server->counts;
}

uint64_t server_connection_count(const struct server *server)
{
    return server->counts.connections_opened - server->counts.connections_closed;
}
