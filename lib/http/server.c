#include "lib/base/clock.h"
#include "lib/http/internal.h"
#include "lib/net/control_socket.h"
#include "lib/net/listener.h"

#include <unistd.h>

#define CONNECTION_MEMORY_BYTES (32 * KIB) /* a larger request head is refused */
#define DEFAULT_MAX_BUFFERED_BYTES (256 * MIB)
enum {
    DEFAULT_TIMEOUT_MS = 30 * 1000,
    DEFAULT_MAX_IDLE = 256,
    DEFAULT_MAX_BUSY = 512,
    RUN_NS_PER_TURN = 1000 * 1000,
};
static const ev_tstamp GRACE_SECONDS = 2;

struct door {
    struct http_server *server;
    struct listener *listener;
    struct tls_reloader *tls;
};

/* Only ended connections have a timeout, so any that the daemon names means work is left. */
static bool daemon_has_work(struct http_server *server)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;
    return MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES;
}

static void run_daemon(struct task *task)
{
    struct http_server *server = CONTAINER_OF(task, struct http_server, run);
    server->run_end_ns = clock_monotonic_ns() + RUN_NS_PER_TURN;
    do
        MHD_run(server->daemon);
    while (daemon_has_work(server) && clock_monotonic_ns() < server->run_end_ns);
    if (daemon_has_work(server))
        loop_yield(server->loop, task);
}

void http_server_run_soon(struct http_server *server)
{
    loop_defer(server->loop, &server->run);
}

static void on_events(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    http_server_run_soon(CONTAINER_OF(watcher, struct http_server, events));
}

static void on_connection_change(void *context, struct MHD_Connection *handle, void **connection,
                                 enum MHD_ConnectionNotificationCode change)
{
    struct http_server *server = context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        server->joining->handle = handle;
        *connection = server->joining;
    } else {
        http_connection_lose_handle(*connection);
    }
}

bool http_server_join(struct http_connection *connection, int fd)
{
    const struct sockaddr unnamed = {.sa_family = AF_UNIX};
    connection->server->joining = connection;
    return MHD_add_connection(connection->server->daemon, fd, &unnamed, sizeof(unnamed)) == MHD_YES;
}

/* A decoded path would lose the difference between / and %2F, and all that follows a %00. */
static size_t leave_escaped(void *context G_GNUC_UNUSED,
                            struct MHD_Connection *handle G_GNUC_UNUSED, char *text)
{
    return strlen(text);
}

static void release(struct task *task)
{
    struct http_server *server = CONTAINER_OF(task, struct http_server, release);
    ev_io_stop(server->loop->ev, &server->events);
    ev_timer_stop(server->loop->ev, &server->grace);
    task_cancel(&server->run);
    MHD_stop_daemon(server->daemon);
    g_free(server);
}

void http_server_release_if_done(struct http_server *server)
{
    if (server->is_closed && g_queue_is_empty(&server->connections))
        loop_defer(server->loop, &server->release);
}

static void on_grace_over(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                          int events G_GNUC_UNUSED)
{
    struct http_server *server = CONTAINER_OF(timer, struct http_server, grace);
    for (GList *link = server->connections.head; link; link = link->next)
        http_connection_end(link->data);
}

static void close_door(void *item)
{
    struct door *door = item;
    listener_close(door->listener);
    g_free(door);
}

static struct http_options with_defaults(struct http_options options)
{
    if (!options.timeout_ms)
        options.timeout_ms = DEFAULT_TIMEOUT_MS;
    if (!options.max_idle)
        options.max_idle = DEFAULT_MAX_IDLE;
    if (!options.max_busy)
        options.max_busy = DEFAULT_MAX_BUSY;
    if (!options.max_buffered_bytes)
        options.max_buffered_bytes = DEFAULT_MAX_BUFFERED_BYTES;
    return options;
}

struct http_server *http_server_open(struct loop *loop, const struct http_options *options,
                                     struct error *error)
{
    struct http_server *server = g_new(struct http_server, 1);
    *server = (struct http_server){.loop = loop,
                                   .options = with_defaults(*options),
                                   .run.run = run_daemon,
                                   .release.run = release};
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        http_call_on_progress, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, http_call_on_completed, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection_change, server,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, UINT_MAX,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        error_from_errno(error, "cannot start the HTTP server");
        g_free(server);
        return NULL;
    }

    server->doors = g_ptr_array_new_with_free_func(close_door);
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_timer_init(&server->grace, on_grace_over, GRACE_SECONDS, 0);
    ev_io_init(&server->events, on_events, epoll_fd, EV_READ);
    ev_io_start(loop->ev, &server->events);
    return server;
}

static void on_accept(void *context, int fd, const union address *peer)
{
    const struct door *door = context;
    const struct http_options *options = &door->server->options;
    struct http_connection *connection = http_connection_open(door->server, fd, peer, false);
    if (options->trusts_proxy && options->trusts_proxy(options->context, peer))
        stream_expect_proxy_header(connection->bridge.client);
    if (door->tls) {
        connection->is_tls = true;
        stream_accept_tls(connection->bridge.client, tls_reloader_context(door->tls),
                          options->timeout_ms);
    }
}

bool http_server_listen(struct http_server *server, const struct http_endpoint *endpoint,
                        struct error *error)
{
    struct door *door = g_new(struct door, 1);
    *door = (struct door){.server = server, .tls = endpoint->tls};
    door->listener = listener_open(server->loop, &endpoint->address, on_accept, door, error);
    if (!door->listener) {
        g_free(door);
        return false;
    }
    g_ptr_array_add(server->doors, door);
    return true;
}

static void on_accept_control(void *server, int fd, const union address *peer)
{
    if (control_socket_admits(fd))
        http_connection_open(server, fd, peer, true);
    else
        close(fd);
}

void http_server_listen_control(struct http_server *server, int fd)
{
    struct door *door = g_new(struct door, 1);
    *door = (struct door){.server = server,
                          .listener = listener_borrow(server->loop, fd, on_accept_control, server)};
    g_ptr_array_add(server->doors, door);
}

void http_server_close(struct http_server *server)
{
    server->is_closed = true;
    g_ptr_array_unref(g_steal_pointer(&server->doors));
    for (GList *link = server->connections.head; link; link = link->next) {
        struct http_connection *connection = link->data;
        bool is_producing = connection->call && connection->call->answer.producer;
        if (connection->phase != HTTP_PHASE_SENDING || is_producing)
            http_connection_end(connection);
    }
    ev_timer_start(server->loop->ev, &server->grace);
    http_server_release_if_done(server);
}
