#include "lib/http/server.h"

#include "lib/base/macros.h"
#include "lib/net/listener.h"

#define CONNECTION_MEMORY_BYTES (16 * KIB) /* a larger request head is refused */
enum {
    MAX_CONNECTIONS = 256
};
static const ev_tstamp CONNECTION_LIFETIME_S = 5;

struct connection {
    struct http_server *server;
    int fd; /* libmicrohttpd closes it */
    /* libmicrohttpd's own timeout measures silence, which a client sending a byte at a time beats.
     * While this one is active, the connection is in the server's list. */
    ev_timer lifetime;
    GList link;
};

struct http_server {
    struct loop *loop;
    struct listener *listener;
    struct MHD_Daemon *daemon;
    ev_io events;
    ev_timer more_work;
    GQueue connections; /* oldest first */
    http_handler *handle;
    void *context;
};

static void run_daemon(struct http_server *server)
{
    MHD_run(server->daemon);
    ev_timer_stop(server->loop->ev, &server->more_work);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES) {
        ev_timer_set(&server->more_work, (ev_tstamp)wait_ms / 1000, 0);
        ev_timer_start(server->loop->ev, &server->more_work);
    }
}

static void on_events(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    run_daemon(CONTAINER_OF(watcher, struct http_server, events));
}

static void on_more_work(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                         int events G_GNUC_UNUSED)
{
    run_daemon(CONTAINER_OF(timer, struct http_server, more_work));
}

static void unlist(struct connection *connection)
{
    if (!ev_is_active(&connection->lifetime))
        return;
    ev_timer_stop(connection->server->loop->ev, &connection->lifetime);
    g_queue_unlink(&connection->server->connections, &connection->link);
}

/* libmicrohttpd has no call for this, but closes a connection that it finds shut down. */
static void drop(struct connection *connection)
{
    unlist(connection);
    shutdown(connection->fd, SHUT_RDWR);
}

static void on_lifetime_over(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                             int events G_GNUC_UNUSED)
{
    drop(CONTAINER_OF(timer, struct connection, lifetime));
}

static struct connection *connection_new(struct http_server *server, int fd)
{
    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){.server = server, .fd = fd, .link.data = connection};
    ev_timer_init(&connection->lifetime, on_lifetime_over, 0, CONNECTION_LIFETIME_S);
    ev_timer_again(server->loop->ev, &connection->lifetime);
    g_queue_push_tail_link(&server->connections, &connection->link);
    return connection;
}

static void on_connection_change(void *context, struct MHD_Connection *handle, void **connection,
                                 enum MHD_ConnectionNotificationCode change)
{
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *connection = connection_new(context, fd);
    } else {
        unlist(*connection);
        g_free(*connection);
    }
}

static void on_accept(void *context, int fd, const union address *peer)
{
    struct http_server *server = context;
    if (server->connections.length >= MAX_CONNECTIONS)
        drop(g_queue_peek_head(&server->connections));
    MHD_add_connection(server->daemon, fd, &peer->any, address_size(peer)); /* takes fd */
    run_daemon(server);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version G_GNUC_UNUSED,
                                  const char *body G_GNUC_UNUSED, size_t *body_len G_GNUC_UNUSED,
                                  void **state G_GNUC_UNUSED)
{
    struct http_server *server = context;
    server->handle(server->context,
                   &(struct http_request){.method = method, .path = path, .connection = handle});
    return MHD_YES;
}

void http_respond_text(const struct http_request *request, unsigned status, const char *text)
{
    g_autofree char *body = g_strconcat(text, "\n", NULL);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_COPY);
    WR_ASSERT(response);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    MHD_queue_response(request->connection, status, response);
    MHD_destroy_response(response);
}

struct http_server *http_server_open(struct loop *loop, const union address *address,
                                     http_handler *handle, void *context, struct error *error)
{
    struct http_server *server = g_new(struct http_server, 1);
    *server = (struct http_server){.loop = loop, .handle = handle, .context = context};
    server->listener = listener_open(loop, address, on_accept, server, error);
    if (!server->listener)
        goto free_server;

    server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
                                      on_request, server, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                                      CONNECTION_MEMORY_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
                                      on_connection_change, server, MHD_OPTION_END);
    if (!server->daemon) {
        error_from_errno(error, "cannot start the HTTP server");
        goto close_listener;
    }

    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_init(&server->more_work, on_more_work);
    ev_io_init(&server->events, on_events, epoll_fd, EV_READ);
    ev_io_start(loop->ev, &server->events);
    return server;

close_listener:
    listener_close(server->listener);
free_server:
    g_free(server);
    return NULL;
}

void http_server_close(struct http_server *server)
{
    listener_close(server->listener);
    ev_io_stop(server->loop->ev, &server->events);
    ev_timer_stop(server->loop->ev, &server->more_work);
    MHD_stop_daemon(server->daemon);
    g_free(server);
}
