/* pressure.c: every reason to stop reading from a client, or delivering to it, and to go on. */
#include "broker/session/connection.h"

#include "lib/base/clock.h"

#define UNREAD_REPLY_BYTES (4 * MIB)
/* All publishers share the journal. One that adds less than this to a full one is not the cause. */
#define BYTES_WITHOUT_ROOM (16 * KIB)
enum {
    /* Enqueuing is quick, but commits the turn to the deliveries and writes that follow. */
    ENQUEUES_PER_TURN = 14000,
    BYTES_PER_ENQUEUE = 512, /* a larger message counts as several */
    TURN_SHARE_NS = 2 * 1000 * 1000,
    HANG_UP_CHECK_MS = 500
};

void connection_pause(struct connection *connection, enum pause_reason reason)
{
    if (connection->state != CONNECTION_RUNNING && reason != PAUSE_LOGIN)
        return;
    if (reason == PAUSE_FLOW && !(connection->paused & PAUSE_FLOW))
        log_about(LOG_TOPIC_CONNECTION, LOG_LEVEL_DEBUG, "connection %s is in state flow",
                  connection->name);
    connection->paused |= reason;
    stream_pause(connection->stream);
}

void connection_resume(struct connection *connection, enum pause_reason reason)
{
    if (!(connection->paused & reason))
        return;
    connection->paused &= ~reason;
    if (!connection->paused)
        stream_resume(connection->stream);
}

void wake_in_turn(struct loop *loop, struct task_list *subscriptions)
{
    struct task *first = TAILQ_FIRST(subscriptions);
    if (!first)
        return;
    task_cancel(first);
    task_schedule(first, subscriptions);
    loop_defer_all(loop, subscriptions);
}

/* Deliveries limit themselves and do not count: a client may well write for a long time before it
 * reads them, and would never get to if we stopped reading too. */
void pressure_check_output(struct connection *connection)
{
    if (stream_pending(connection->stream) >
        connection->delivered_output_bytes + UNREAD_REPLY_BYTES)
        connection_pause(connection, PAUSE_OUTPUT);
}

void pressure_on_sent(void *context)
{
    struct connection *connection = context;
    size_t pending = stream_pending(connection->stream);
    standing_count_bytes(connection);
    connection->delivered_output_bytes = MIN(connection->delivered_output_bytes, pending);
    if (pending > OUTPUT_HIGH_WATER_BYTES / 2)
        return;
    connection_resume(connection, PAUSE_OUTPUT);
    wake_in_turn(connection_loop(connection), &connection->awaiting_output);
}

/* By the clock, since a method's cost depends on the bindings, shards or deliveries behind it. */
void pressure_check_turn(struct connection *connection)
{
    struct loop *loop = connection_loop(connection);
    uint64_t now_ns = clock_monotonic_ns();
    if (connection->turn != ev_iteration(loop->ev)) {
        connection->turn = ev_iteration(loop->ev);
        connection->turn_start_ns = now_ns;
        connection->work_this_turn = 0;
    }
    connection->work_this_turn += connection->unclocked_work;
    connection->unclocked_work = 0;
    bool has_had_its_share = now_ns - connection->turn_start_ns > TURN_SHARE_NS ||
                             connection->work_this_turn > ENQUEUES_PER_TURN;
    if (has_had_its_share && connection->state == CONNECTION_RUNNING) {
        connection_pause(connection, PAUSE_TURN);
        loop_yield(loop, &connection->next_turn);
    }
}

void pressure_after_publish(struct connection *connection, const struct message *message,
                            size_t queue_count)
{
    connection->has_published = true;
    if (G_UNLIKELY(connection->on_room.list)) {
        connection->bytes_without_room += message_footprint(message) * queue_count;
        if (connection->bytes_without_room > BYTES_WITHOUT_ROOM)
            connection_pause(connection, PAUSE_FLOW);
    }
    pressure_count_work(connection,
                        MAX(queue_count, 1) * (1 + message->body_size / BYTES_PER_ENQUEUE));
}

static void on_room(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, on_room);
    connection->bytes_without_room = 0;
    connection_resume(connection, PAUSE_FLOW);
}

static void on_next_turn(struct task *task)
{
    connection_resume(CONTAINER_OF(task, struct connection, next_turn), PAUSE_TURN);
}

static void check_for_hang_up_soon(struct connection *connection)
{
    timer_set_within(connection->server->options.timetable, &connection->hang_up_check,
                     HANG_UP_CHECK_MS);
}

/* A blocked client's goodbye can be stuck behind what we do not read, but writing to a closed
 * socket fails. */
static void on_hang_up_check(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, hang_up_check.task);
    if (!(connection->paused & PAUSE_ALARM))
        return;
    if (stream_pending(connection->stream) == 0)
        connection_send_heartbeat(connection);
    check_for_hang_up_soon(connection);
}

void pressure_alarm_changed(struct connection *connection)
{
    const char *alarm = connection->server->alarm;
    bool is_blocked = alarm && connection->has_published;
    if (!alarm)
        connection_resume(connection, PAUSE_ALARM);
    if (connection->state != CONNECTION_RUNNING || !connection->wants_blocked_notice ||
        connection->was_told_blocked == is_blocked)
        return;
    connection->was_told_blocked = is_blocked;
    connection_send(connection, 0,
                    &(struct amqp_method){
                        .id = is_blocked ? AMQP_CONNECTION_BLOCKED : AMQP_CONNECTION_UNBLOCKED,
                        .reply_text = slice_of_string(is_blocked ? alarm : ""),
                    });
}

void pressure_block(struct connection *connection)
{
    connection->has_published = true;
    connection_pause(connection, PAUSE_ALARM);
    pressure_alarm_changed(connection);
    check_for_hang_up_soon(connection);
}

void pressure_init(struct connection *connection)
{
    connection->on_room.run = on_room;
    connection->next_turn.run = on_next_turn;
    connection->hang_up_check.task.run = on_hang_up_check;
    TAILQ_INIT(&connection->awaiting_output);
}

void pressure_stop(struct connection *connection)
{
    task_cancel(&connection->on_room);
    task_cancel(&connection->next_turn);
    timer_cancel(&connection->hang_up_check);
    connection_resume(connection, connection->paused);
}
