/* Carries bytes between a client's stream and the daemon, no faster than the other side takes them.
 */
#include "lib/http/internal.h"

#include <errno.h>
#include <unistd.h>

#define PULL_BYTES (256 * KIB) /* none is pulled while this much waits for the client */

static void close_pair(struct http_connection *connection)
{
    struct http_bridge *bridge = &connection->bridge;
    if (bridge->fd < 0)
        return;
    ev_io_stop(connection->server->loop->ev, &bridge->readable);
    ev_io_stop(connection->server->loop->ev, &bridge->writable);
    close(bridge->fd);
    bridge->fd = -1;
}

static void see_daemon_off(struct http_connection *connection)
{
    struct http_bridge *bridge = &connection->bridge;
    g_autofree char *last_words = g_steal_pointer(&bridge->last_words);
    if (last_words)
        buffer_append(&stream_output(bridge->client)->bytes, slice_of_string(last_words));
    bridge->daemon_is_done = true;
    close_pair(connection);
    stream_resume(bridge->client);
}

/* False once there is no more for now. */
static bool pull_once(struct http_connection *connection)
{
    struct http_bridge *bridge = &connection->bridge;
    uint8_t bytes[32 * KIB];
    ssize_t count = recv(bridge->fd, bytes, sizeof(bytes), 0);
    if (count > 0)
        buffer_append(&stream_output(bridge->client)->bytes, slice_of(bytes, (size_t)count));
    else if (count == 0 || errno != EAGAIN)
        see_daemon_off(connection);
    return count > 0;
}

void http_bridge_pull(struct http_connection *connection)
{
    struct http_bridge *bridge = &connection->bridge;
    struct ev_loop *ev = connection->server->loop->ev;
    if (bridge->fd >= 0) {
        ev_io_start(ev, &bridge->readable);
        while (stream_pending(bridge->client) < PULL_BYTES && pull_once(connection))
            continue;
        if (stream_pending(bridge->client) >= PULL_BYTES)
            ev_io_stop(ev, &bridge->readable);
    }
    http_connection_update(connection);
}

static void on_readable(struct ev_loop *ev G_GNUC_UNUSED, ev_io *watcher, int events G_GNUC_UNUSED)
{
    http_bridge_pull(CONTAINER_OF(watcher, struct http_connection, bridge.readable));
}

static void on_writable(struct ev_loop *ev, ev_io *watcher, int events G_GNUC_UNUSED)
{
    ev_io_stop(ev, watcher);
    stream_resume(CONTAINER_OF(watcher, struct http_bridge, writable)->client);
}

/* Left until the first input, so that a silent client costs one descriptor and no buffer. */
static bool open_pair(struct http_connection *connection)
{
    struct http_bridge *bridge = &connection->bridge;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    bridge->fd = ends[0];
    ev_io_init(&bridge->readable, on_readable, bridge->fd, EV_READ);
    ev_io_init(&bridge->writable, on_writable, bridge->fd, EV_WRITE);
    ev_io_start(connection->server->loop->ev, &bridge->readable);
    return http_server_join(connection, ends[1]);
}

static size_t on_input(void *context, struct slice input)
{
    struct http_connection *connection = context;
    struct http_bridge *bridge = &connection->bridge;
    if (bridge->daemon_is_done)
        return input.len;
    if (bridge->fd < 0 && !open_pair(connection)) {
        http_connection_end(connection);
        return input.len;
    }

    ssize_t count = send(bridge->fd, input.data, input.len, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN)
        return input.len; /* the daemon has closed, but its answer may yet be there to pull */
    size_t used = (size_t)MAX(count, 0);
    if (used < input.len) {
        stream_pause(bridge->client);
        ev_io_start(connection->server->loop->ev, &bridge->writable);
    }
    http_server_run_soon(connection->server);
    return used;
}

static void on_sent(void *connection)
{
    http_bridge_pull(connection);
}

static void on_closed(void *context, const struct error *error G_GNUC_UNUSED)
{
    struct http_connection *connection = context;
    connection->bridge.client = NULL;
    http_connection_end(connection);
}

void http_bridge_open(struct http_connection *connection, int fd, const union address *peer)
{
    static const struct stream_handler handler = {on_input, on_sent, on_closed};
    struct stream *client = stream_adopt(connection->server->loop, fd, peer, &handler, connection);
    stream_read_sparingly(client);
    connection->bridge = (struct http_bridge){.client = client, .client_fd = fd, .fd = -1};
}

void http_bridge_close(struct http_connection *connection)
{
    struct http_bridge *bridge = &connection->bridge;
    if (bridge->client)
        stream_close(g_steal_pointer(&bridge->client));
    g_clear_pointer(&bridge->last_words, g_free);
    close_pair(connection); /* the daemon sees that, and lets go of its side */
}
