/* The life of a connection, and the limits on how long and how many clients may make us wait. */
#include "lib/http/internal.h"

#include <linux/sockios.h>
#include <math.h>
#include <sys/ioctl.h>

/* A transfer is not judged slow, to make room for another, before it is this old. */
static const ev_tstamp PROBATION_SECONDS = 1;

static size_t unacknowledged_bytes(const struct http_bridge *bridge)
{
    int count = 0;
    ioctl(bridge->client_fd, SIOCOUTQ, &count);
    return (size_t)count;
}

/* Only differences mean anything. Megabytes may wait in the socket, so what has been written to it
 * says little about a slow reader. */
static int64_t moved_bytes(const struct http_connection *connection)
{
    const struct http_bridge *bridge = &connection->bridge;
    if (connection->phase == HTTP_PHASE_RECEIVING)
        return (int64_t)connection->call->upload.received_bytes;
    if (connection->phase == HTTP_PHASE_SENDING)
        return (int64_t)stream_bytes_sent(bridge->client) - (int64_t)unacknowledged_bytes(bridge);
    return 0;
}

static bool waits_for_client(const struct http_connection *connection)
{
    const struct http_bridge *bridge = &connection->bridge;
    if (connection->phase == HTTP_PHASE_SENDING)
        return stream_pending(bridge->client) > 0 && unacknowledged_bytes(bridge) > 0;
    return connection->phase != HTTP_PHASE_WORKING;
}

static ev_tstamp period_seconds(const struct http_connection *connection)
{
    return ev_now(connection->server->loop->ev) - connection->period_start;
}

static double bytes_per_second(const struct http_connection *connection, ev_tstamp seconds)
{
    return (double)(moved_bytes(connection) - connection->moved_before_period) / seconds;
}

static void start_period(struct http_connection *connection)
{
    struct ev_loop *ev = connection->server->loop->ev;
    connection->period_start = ev_now(ev);
    connection->moved_before_period = moved_bytes(connection);
    ev_timer_again(ev, &connection->period);
}

static void on_period_over(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                           int events G_GNUC_UNUSED)
{
    struct http_connection *connection = CONTAINER_OF(timer, struct http_connection, period);
    if (waits_for_client(connection) &&
        bytes_per_second(connection, timer->repeat) < HTTP_MIN_BYTES_PER_S)
        http_connection_end(connection);
    else
        start_period(connection);
}

static void count_towards(struct http_connection *connection, GQueue *limit)
{
    if (connection->is_control || connection->limited_by == limit)
        return;
    if (connection->limited_by)
        g_queue_unlink(connection->limited_by, &connection->limit_link);
    connection->limited_by = limit;
    if (limit)
        g_queue_push_tail_link(limit, &connection->limit_link);
}

static void enter_phase(struct http_connection *connection, enum http_phase phase)
{
    struct http_server *server = connection->server;
    connection->phase = phase;
    start_period(connection);
    count_towards(connection, phase == HTTP_PHASE_IDLE ? &server->idle : &server->busy);
    if (server->idle.length > server->options.max_idle)
        http_connection_end(g_queue_peek_head(&server->idle));
}

static enum http_phase due_phase(const struct http_connection *connection)
{
    if (!connection->call) {
        bool has_output =
            stream_pending(connection->bridge.client) > 0 || connection->bridge.last_words;
        return has_output ? HTTP_PHASE_SENDING : HTTP_PHASE_IDLE;
    }
    switch (connection->call->stage) {
    case HTTP_STAGE_NEW:
    case HTTP_STAGE_OWED:
        return HTTP_PHASE_WORKING;
    case HTTP_STAGE_READING:
        return HTTP_PHASE_RECEIVING;
    default:
        return HTTP_PHASE_SENDING;
    }
}

void http_connection_update(struct http_connection *connection)
{
    if (connection->phase == HTTP_PHASE_ENDED)
        return;
    enum http_phase phase = due_phase(connection);
    bool is_over = connection->server->is_closed
                       ? phase != HTTP_PHASE_SENDING
                       : phase == HTTP_PHASE_IDLE && connection->bridge.daemon_is_done;
    if (is_over) {
        stream_finish(g_steal_pointer(&connection->bridge.client));
        http_connection_end(connection);
    } else if (phase != connection->phase) {
        enter_phase(connection, phase);
    }
}

bool http_connection_make_room(const struct http_connection *connection)
{
    struct http_server *server = connection->server;
    if (connection->limited_by != &server->idle || server->busy.length < server->options.max_busy)
        return true;

    struct http_connection *slowest = NULL;
    double lowest_rate = INFINITY;
    for (GList *link = server->busy.head; link; link = link->next) {
        struct http_connection *other = link->data;
        ev_tstamp seconds = period_seconds(other);
        if (seconds < PROBATION_SECONDS || !waits_for_client(other))
            continue;
        double rate = bytes_per_second(other, seconds);
        if (rate < lowest_rate) {
            lowest_rate = rate;
            slowest = other;
        }
    }
    if (slowest)
        http_connection_end(slowest);
    return slowest;
}

static void release(struct task *task)
{
    struct http_connection *connection = CONTAINER_OF(task, struct http_connection, release);
    if (connection->handle) {
        /* The daemon overlooks a connection that it closes right after resuming it, unless that has
         * a timeout of its own. Losing the handle brings us back here. */
        MHD_set_connection_option(connection->handle, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
        http_server_run_soon(connection->server);
        return;
    }
    g_queue_unlink(&connection->server->connections, &connection->link);
    http_server_release_if_done(connection->server);
    g_free(connection);
}

void http_connection_end(struct http_connection *connection)
{
    if (connection->phase == HTTP_PHASE_ENDED)
        return;
    connection->phase = HTTP_PHASE_ENDED;
    ev_timer_stop(connection->server->loop->ev, &connection->period);
    count_towards(connection, NULL);
    http_bridge_close(connection);
    if (connection->call)
        http_call_abandon(connection->call);
    loop_defer(connection->server->loop, &connection->release);
}

void http_connection_lose_handle(struct http_connection *connection)
{
    connection->handle = NULL;
    if (connection->phase == HTTP_PHASE_ENDED)
        loop_defer(connection->server->loop, &connection->release);
}

struct http_connection *http_connection_open(struct http_server *server, int fd,
                                             const union address *peer, bool is_control)
{
    struct http_connection *connection = g_new(struct http_connection, 1);
    *connection = (struct http_connection){.server = server,
                                           .is_control = is_control,
                                           .link.data = connection,
                                           .limit_link.data = connection,
                                           .release.run = release};
    g_queue_push_tail_link(&server->connections, &connection->link);
    ev_timer_init(&connection->period, on_period_over, 0, server->options.timeout_ms / 1000.0);
    http_bridge_open(connection, fd, peer);
    enter_phase(connection, HTTP_PHASE_IDLE);
    return connection;
}
