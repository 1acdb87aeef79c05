/* channel.c: a channel's life, and which handler each of its frames goes to. */
#include "broker/session/channel.h"

/* Of frames that a connection's waiting channels may put by before it is paused. */
#define BACKLOG_BYTES (256 * KIB)

char *channel_name(const struct channel *channel)
{
    return g_strdup_printf("%s (%u)", channel->connection->name, channel->number);
}

static void update_busy(struct channel *channel)
{
    struct connection *connection = channel->connection;
    bool is_busy = channel->is_waiting || buffer_len(&channel->backlog) > 0;
    if (is_busy == channel->is_busy)
        return;
    channel->is_busy = is_busy;
    if (is_busy)
        connection->busy_channels++;
    else
        connection->busy_channels--;
    if (!is_busy && connection->backlog_bytes <= BACKLOG_BYTES)
        connection_resume(connection, PAUSE_CHANNELS);
}

void channel_wait(struct channel *channel)
{
    channel->is_waiting = true;
    update_busy(channel);
}

static void stop_waiting(struct channel *channel)
{
    channel->is_waiting = false;
    if (buffer_len(&channel->backlog) > 0)
        loop_defer(channel_server(channel)->loop, &channel->catch_up);
    update_busy(channel);
}

void channel_finish(struct channel *channel, const struct amqp_method *reply)
{
    if (reply && !channel->no_wait)
        channel_send(channel, reply);
    stop_waiting(channel);
}

static void give_up_resources(struct channel *channel, enum channel_state state)
{
    channel->state = state;
    catalog_abandon(&channel->change);
    declaration_forget(channel);
    shard_setup_abandon(&channel->shard_setup);
    incoming_discard(channel);
    transaction_end(channel);
    channel_stop_confirms(channel);
    inquiry_cancel(channel);
    channel_cancel_consumers(channel);
    channel_requeue_all(channel);
    timer_cancel(&channel->ack_timeout);
    stop_waiting(channel);
}

static void release(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, release);
    slice_free(&channel->subject);
    slice_free(&channel->last_queue);
    g_free(channel);
}

static struct buffer take_backlog(struct channel *channel)
{
    struct buffer backlog = channel->backlog;
    channel->backlog = (struct buffer){0};
    channel->connection->backlog_bytes -= buffer_len(&backlog);
    task_cancel(&channel->catch_up);
    return backlog;
}

void channel_remove(struct channel *channel)
{
    struct connection *connection = channel->connection;
    struct buffer backlog = take_backlog(channel);
    buffer_free(&backlog);
    give_up_resources(channel, CHANNEL_REMOVED);
    connection->server->counts.publishers -= channel->traffic.counts[TRAFFIC_PUBLISH] > 0;
    if (!connection->is_internal) {
        SERVER_TELL(connection->server, channel_closed, channel);
        connection->server->counts.channels_closed++;
        standing_count_channel(connection, -1);
    }
    g_hash_table_remove(connection->channels, GUINT_TO_POINTER(channel->number));
    connection->recent_channel = NULL;
    loop_defer(connection_loop(connection), &channel->release);
}

bool channel_fail(struct channel *channel, const struct amqp_refusal *refusal)
{
    if (!channel_is_open(channel))
        return false;
    if (amqp_reply_closes_connection(refusal->code)) {
        connection_fail(channel->connection, refusal, channel->method_id);
        return false;
    }
    log_about(LOG_TOPIC_CHANNEL, connection_log_level(channel->connection, LOG_LEVEL_WARNING),
              "closing channel %u of connection %s after %s: %s", channel->number,
              channel->connection->name, amqp_method_name(channel->method_id), refusal->text);
    give_up_resources(channel, CHANNEL_CLOSING);
    channel_send(channel, &(struct amqp_method){.id = AMQP_CHANNEL_CLOSE,
                                                .reply_code = refusal->code,
                                                .reply_text = slice_of_string(refusal->text),
                                                .failed_method = channel->method_id});
    return false;
}

bool channel_refuse(struct channel *channel, enum amqp_reply_code code, const char *format, ...)
{
    struct amqp_refusal refusal;
    va_list arguments;
    va_start(arguments, format);
    amqp_refuse_with(&refusal, code, format, arguments);
    va_end(arguments);
    return channel_fail(channel, &refusal);
}

static void on_channel_close(struct channel *channel,
                             const struct amqp_method *method G_GNUC_UNUSED)
{
    channel_remove(channel);
    channel_send(channel, &(struct amqp_method){.id = AMQP_CHANNEL_CLOSE_OK});
}

static void on_second_open(struct channel *channel, const struct amqp_method *method G_GNUC_UNUSED)
{
    channel_refuse(channel, AMQP_CHANNEL_ERROR, "second 'channel.open' seen");
}

static void on_channel_flow(struct channel *channel, const struct amqp_method *method)
{
    if (method->active)
        channel_send(channel, &(struct amqp_method){.id = AMQP_CHANNEL_FLOW_OK, .active = true});
    else
        channel_refuse(channel, AMQP_NOT_IMPLEMENTED, "active=false");
}

/* From AMQP 0-8; old clients still ask for a ticket, which nothing checks. */
static void on_access_request(struct channel *channel,
                              const struct amqp_method *method G_GNUC_UNUSED)
{
    channel_send(channel, &(struct amqp_method){.id = AMQP_ACCESS_REQUEST_OK, .ticket = 1});
}

/* Searched in order, so the frequent ones come first. */
static const struct {
    enum amqp_method_id id;
    method_handler *handle;
} handlers[] = {
    {AMQP_BASIC_PUBLISH, on_basic_publish},
    {AMQP_BASIC_ACK, on_settlement},
    {AMQP_BASIC_NACK, on_settlement},
    {AMQP_BASIC_REJECT, on_settlement},
    {AMQP_BASIC_GET, on_basic_get},
    {AMQP_BASIC_QOS, on_basic_qos},
    {AMQP_BASIC_CONSUME, on_basic_consume},
    {AMQP_BASIC_CANCEL, on_basic_cancel},
    {AMQP_BASIC_RECOVER, on_basic_recover},
    {AMQP_BASIC_RECOVER_ASYNC, on_basic_recover},
    {AMQP_TX_SELECT, on_tx_select},
    {AMQP_TX_COMMIT, on_tx_commit},
    {AMQP_TX_ROLLBACK, on_tx_rollback},
    {AMQP_CONFIRM_SELECT, on_confirm_select},
    {AMQP_QUEUE_DECLARE, on_queue_declare},
    {AMQP_QUEUE_BIND, on_queue_binding},
    {AMQP_QUEUE_UNBIND, on_queue_binding},
    {AMQP_QUEUE_PURGE, on_queue_purge},
    {AMQP_QUEUE_DELETE, on_queue_delete},
    {AMQP_EXCHANGE_DECLARE, on_exchange_declare},
    {AMQP_EXCHANGE_DELETE, on_exchange_delete},
    {AMQP_EXCHANGE_BIND, on_exchange_binding},
    {AMQP_EXCHANGE_UNBIND, on_exchange_binding},
    {AMQP_CHANNEL_OPEN, on_second_open},
    {AMQP_CHANNEL_FLOW, on_channel_flow},
    {AMQP_CHANNEL_CLOSE, on_channel_close},
    {AMQP_ACCESS_REQUEST, on_access_request},
};

static void take_method(struct channel *channel, const struct amqp_method *method)
{
    channel->method_id = method->id;
    channel->no_wait = method->no_wait;
    for (size_t i = 0; i < G_N_ELEMENTS(handlers); i++) {
        if (handlers[i].id == method->id) {
            handlers[i].handle(channel, method);
            /* Those two count their own work. */
            if (handlers[i].handle != on_basic_publish && handlers[i].handle != on_settlement)
                pressure_check_turn(channel->connection);
            return;
        }
    }
    channel_refuse(channel, AMQP_COMMAND_INVALID, "unimplemented method");
}

static void take_while_closing(struct channel *channel, const struct amqp_method *method)
{
    if (method->id == AMQP_CHANNEL_CLOSE) /* it crossed ours, which is still to be acknowledged */
        channel_send(channel, &(struct amqp_method){.id = AMQP_CHANNEL_CLOSE_OK});
    else if (method->id == AMQP_CHANNEL_CLOSE_OK)
        channel_remove(channel);
}

static void catch_up(struct task *task);

static void open_channel(struct connection *connection, uint16_t number,
                         const struct amqp_method *method)
{
    guint open_count = g_hash_table_size(connection->channels);
    if (method->id != AMQP_CHANNEL_OPEN) {
        connection_refuse(connection, method->id, AMQP_CHANNEL_ERROR, "expected 'channel.open'");
        return;
    }
    if (open_count >= connection->channel_max) {
        connection_refuse(
            connection, AMQP_NO_METHOD, AMQP_NOT_ALLOWED,
            "number of channels opened (%u) has reached the negotiated channel_max (%u)",
            open_count, connection->channel_max);
        return;
    }
    struct amqp_refusal refusal;
    if (!standing_check_channel_limits(connection, &refusal)) {
        connection_fail(connection, &refusal, AMQP_NO_METHOD);
        return;
    }
    struct channel *channel = g_new0(struct channel, 1);
    channel->id = ++connection->server->last_id;
    channel->connection = connection;
    channel->number = number;
    channel->catch_up.run = catch_up;
    channel->ack_timeout.task.run = channel_on_ack_timeout;
    channel->release.run = release;
    TAILQ_INIT(&channel->awaiting_credit);
    g_hash_table_insert(connection->channels, GUINT_TO_POINTER(number), channel);
    channel_send(channel, &(struct amqp_method){.id = AMQP_CHANNEL_OPEN_OK});
    if (!connection->is_internal) {
        standing_count_channel(connection, 1);
        connection->server->counts.channels_opened++;
        SERVER_TELL(connection->server, channel_opened, channel);
    }
}

static struct channel *find_channel(struct connection *connection, uint16_t number)
{
    if (G_UNLIKELY(!connection->recent_channel || connection->recent_channel->number != number))
        connection->recent_channel =
            g_hash_table_lookup(connection->channels, GUINT_TO_POINTER(number));
    return connection->recent_channel;
}

static void count_backlog(struct connection *connection, size_t bytes)
{
    connection->backlog_bytes += bytes;
    if (connection->backlog_bytes > BACKLOG_BYTES)
        connection_pause(connection, PAUSE_CHANNELS);
}

static void put_by(struct channel *channel, const struct amqp_frame *frame)
{
    struct slice bytes = amqp_frame_bytes(frame);
    buffer_append(&channel->backlog, bytes);
    count_backlog(channel->connection, bytes.len);
}

/* `channel` is NULL if it is not open. */
static void handle_frame(struct connection *connection, struct channel *channel,
                         const struct amqp_frame *frame)
{
    struct amqp_method method;
    if (channel && channel->state != CHANNEL_AWAITS_METHOD && channel_is_open(channel)) {
        incoming_take_frame(channel, frame);
    } else if (frame->type != AMQP_FRAME_METHOD) {
        if (!channel || channel_is_open(channel))
            connection_refuse(connection, AMQP_NO_METHOD, AMQP_UNEXPECTED_FRAME,
                              "expected method frame, got non method frame instead");
    } else if (connection_decode(connection, frame, &method)) {
        if (!channel)
            open_channel(connection, frame->channel, &method);
        else if (channel_is_open(channel))
            take_method(channel, &method);
        else
            take_while_closing(channel, &method);
    }
}

void channel_take_frame(struct connection *connection, const struct amqp_frame *frame)
{
    struct channel *channel = find_channel(connection, frame->channel);
    if (G_UNLIKELY(channel && channel->is_busy))
        put_by(channel, frame);
    else
        handle_frame(connection, channel, frame);
}

static void return_backlog(struct channel *channel, struct buffer backlog)
{
    struct connection *connection = channel->connection;
    count_backlog(connection, buffer_len(&backlog));
    channel->backlog = backlog;
    update_busy(channel);
    if (channel->is_waiting)
        return;
    if (connection->paused & PAUSE_OUTPUT)
        task_schedule(&channel->catch_up, &connection->awaiting_output);
    else
        loop_yield(connection_loop(connection), &channel->catch_up);
}

/* The backlog belongs to the channel's number: it may close the channel and open it again. */
static void catch_up(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, catch_up);
    struct connection *connection = channel->connection;
    uint16_t number = channel->number;
    struct buffer backlog = take_backlog(channel);
    update_busy(channel);

    struct amqp_frame frame;
    while (connection->state == CONNECTION_RUNNING &&
           amqp_frame_parse(buffer_slice(&backlog), UINT32_MAX, &frame) == AMQP_FRAME_OK) {
        channel = find_channel(connection, number);
        if (channel && (channel->is_waiting || connection->paused & (PAUSE_OUTPUT | PAUSE_TURN))) {
            return_backlog(channel, backlog);
            return;
        }
        handle_frame(connection, channel, &frame);
        buffer_consume(&backlog, amqp_frame_bytes(&frame).len);
    }
    buffer_free(&backlog);
}
