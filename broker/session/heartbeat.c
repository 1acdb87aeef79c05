/* heartbeat.c: a connection's one timer: a deadline while it opens or closes, heartbeats between.
 */
#include "broker/session/connection.h"

/* It ticks twice per heartbeat interval, and a client may miss two heartbeats. */
enum {
    MOST_SILENT_TICKS = 4
};

static void on_deadline(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    connection_end(CONTAINER_OF(timer, struct connection, timer), LOG_LEVEL_WARNING,
                   "it did not finish its handshake in time");
}

void heartbeat_set_deadline(struct connection *connection, uint64_t timeout_ms)
{
    struct ev_loop *ev = connection_loop(connection)->ev;
    ev_timer_stop(ev, &connection->timer);
    ev_timer_init(&connection->timer, on_deadline, (ev_tstamp)timeout_ms / 1000, 0);
    ev_timer_start(ev, &connection->timer);
}

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, timer);
    uint64_t received = stream_bytes_received(connection->stream);
    uint64_t sent = stream_bytes_sent(connection->stream);
    bool has_sent = sent > connection->bytes_sent;

    /* While we do not read, silence proves nothing, unless we wait for it to read. */
    bool is_excused = connection->paused & PAUSE_OUTPUT ? has_sent : connection->paused != 0;
    if (received > connection->bytes_received || is_excused) {
        connection->silent_ticks = 0;
    } else if (++connection->silent_ticks >= MOST_SILENT_TICKS) {
        connection_end(connection, LOG_LEVEL_WARNING, "missed heartbeats from the client");
        return;
    }

    connection->bytes_received = received;
    connection->bytes_sent = sent;
    if (!has_sent && stream_pending(connection->stream) == 0) {
        connection_send_heartbeat(connection);
        connection->bytes_sent += AMQP_FRAME_OVERHEAD;
    }
}

void heartbeat_start(struct connection *connection)
{
    struct ev_loop *ev = connection_loop(connection)->ev;
    ev_timer_stop(ev, &connection->timer);
    ev_timer_init(&connection->timer, on_tick, 0, connection->heartbeat_s / 2.0);
    ev_timer_again(ev, &connection->timer); /* which leaves it stopped for an interval of 0 */
}
