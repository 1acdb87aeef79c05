/* handshake.c: from the protocol header to connection.open-ok. */
#include "broker/session/login.h"

#include "lib/amqp/table.h"

#include <inttypes.h>

static void encode_start(struct buffer *out, const struct server *server, bool over_tls)
{
    const struct config *config = server->options.config;
    static const char *const capabilities[] = {
        "publisher_confirms",           "exchange_exchange_bindings", "basic.nack",
        "consumer_cancel_notify",       "connection.blocked",         "consumer_priorities",
        "authentication_failure_close", "per_consumer_qos",           "direct_reply_to",
    };
    struct buffer flags = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(capabilities); i++)
        amqp_table_put_bool(&flags, capabilities[i], true);

    /* Libraries choose features by product and version, so those name what warren behaves like. */
    struct buffer properties = {0};
    amqp_table_put_table(&properties, "capabilities", buffer_slice(&flags));
    amqp_table_put_string(&properties, "cluster_name",
                          slice_of_string(server_cluster_name(server)));
    amqp_table_put_string(&properties, "copyright", SLICE("Copyright the warren authors"));
    amqp_table_put_string(&properties, "information",
                          SLICE("This is warren, a broker that is compatible with RabbitMQ"));
    amqp_table_put_string(&properties, "platform", SLICE("warren " WARREN_VERSION));
    amqp_table_put_string(&properties, "product", slice_of_string(config->product));
    amqp_table_put_string(&properties, "version", slice_of_string(config->version));
    g_autofree char *mechanisms = login_mechanisms(config, over_tls);
    amqp_write_method(out, 0,
                      &(struct amqp_method){.id = AMQP_CONNECTION_START,
                                            .version_minor = 9,
                                            .peer_properties = buffer_slice(&properties),
                                            .mechanism = slice_of_string(mechanisms),
                                            .locale = SLICE("en_US")});
    buffer_free(&flags);
    buffer_free(&properties);
}

void handshake_forget_start(struct server *server)
{
    for (size_t i = 0; i < G_N_ELEMENTS(server->start_frames); i++)
        buffer_free(&server->start_frames[i]);
}

size_t handshake_take_header(struct connection *connection, struct slice input)
{
    struct stream *stream = connection->stream;
    struct slice header = slice_of(input.data, MIN(input.len, AMQP_PROTOCOL_HEADER.len));
    bool is_right_so_far = slice_starts_with(AMQP_PROTOCOL_HEADER, header) ||
                           slice_starts_with(SLICE("AMQP\x01\x01\x00\x09"), header);
    if (is_right_so_far && header.len < AMQP_PROTOCOL_HEADER.len)
        return 0;

    connection->name = g_strdup_printf("%s -> %s", address_format(stream_peer(stream)).text,
                                       address_format(stream_local(stream)).text);
    struct buffer *out = &stream_output(stream)->bytes;
    if (is_right_so_far) {
        struct buffer *start = &connection->server->start_frames[connection->over_tls];
        if (buffer_len(start) == 0)
            encode_start(start, connection->server, connection->over_tls);
        buffer_append(out, buffer_slice(start));
        connection->state = CONNECTION_AWAITS_START_OK;
        return header.len;
    }
    buffer_append(out, AMQP_PROTOCOL_HEADER);
    bool is_proxy =
        slice_starts_with(input, SLICE("PROXY")) || slice_starts_with(input, SLICE("\r\n\r\n\0"));
    connection_end(connection, LOG_LEVEL_ERROR,
                   is_proxy ? "it sent a PROXY header, but is not in proxy_protocol.trusted"
                            : "it does not speak AMQP 0-9-1");
    return input.len;
}

static bool has_capability(const struct connection *connection, const char *name)
{
    return amqp_table_get_bool(
        amqp_table_get(connection->client_properties, SLICE("capabilities"), AMQP_TABLE),
        slice_of_string(name));
}

static void answer_login(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, login_wait.task);
    connection_resume(connection, PAUSE_LOGIN);
    if (!connection->user.data) {
        if (has_capability(connection, "authentication_failure_close"))
            connection_refuse(connection, AMQP_NO_METHOD, AMQP_ACCESS_REFUSED,
                              "Login was refused using authentication mechanism %.*s. For details "
                              "see the broker logfile.",
                              SLICE_ARG(connection->mechanism));
        else
            connection_end(connection, LOG_LEVEL_DEBUG, "its login was refused");
        return;
    }

    const struct config *config = connection_config(connection);
    connection_send(connection, 0,
                    &(struct amqp_method){.id = AMQP_CONNECTION_TUNE,
                                          .channel_max = (uint16_t)config->channel_max,
                                          .frame_max = (uint32_t)config->frame_max,
                                          .heartbeat = (uint16_t)config->heartbeat_s});
    connection->state = CONNECTION_AWAITS_TUNE_OK;
}

static void take_start_ok(struct connection *connection, const struct amqp_method *method)
{
    connection->client_properties = slice_copy(method->peer_properties);
    connection->wants_cancel_notice = has_capability(connection, "consumer_cancel_notify");
    connection->wants_blocked_notice = has_capability(connection, "connection.blocked");

    uint64_t wait_ms = connection->is_internal ? 0 : login_attempt(connection, method);
    connection->login_wait.task.run = answer_login;
    if (wait_ms == 0) {
        answer_login(&connection->login_wait.task);
        return;
    }
    connection_pause(connection, PAUSE_LOGIN);
    timer_set_within(connection->server->options.timetable, &connection->login_wait, wait_ms);
}

/* For either side, 0 means no limit. */
static bool check_tuned(struct connection *connection, const char *name, uint64_t value,
                        uint64_t min, uint64_t max)
{
    bool too_high = max > 0 && (value == 0 || value > max);
    if (too_high || (value > 0 && value < min))
        connection_refuse(connection, AMQP_CONNECTION_TUNE_OK, AMQP_NOT_ALLOWED,
                          "negotiated %s = %" PRIu64 "%s is %s allowed value (%" PRIu64 ")", name,
                          value, value ? "" : " (no limit)",
                          too_high ? "higher than the maximum" : "lower than the minimum",
                          too_high ? max : min);
    return connection->state != CONNECTION_CLOSING;
}

static void take_tune_ok(struct connection *connection, const struct amqp_method *method)
{
    const struct config *config = connection_config(connection);
    if (!check_tuned(connection, "frame_max", method->frame_max, AMQP_FRAME_MAX_FLOOR,
                     config->frame_max) ||
        !check_tuned(connection, "channel_max", method->channel_max, 1, config->channel_max))
        return;
    connection->frame_max = method->frame_max;
    connection->channel_max = method->channel_max ? method->channel_max : UINT16_MAX;
    connection->heartbeat_s = method->heartbeat;
    connection->state = CONNECTION_AWAITS_OPEN;
}

static void take_open(struct connection *connection, const struct amqp_method *method)
{
    struct amqp_refusal refusal;
    if (!standing_enter(connection, method->vhost, &refusal)) {
        connection_fail(connection, &refusal, method->id);
        return;
    }
    connection_send(connection, 0, &(struct amqp_method){.id = AMQP_CONNECTION_OPEN_OK});
    connection->state = CONNECTION_RUNNING;
    heartbeat_start(connection);
    log_about(LOG_TOPIC_CONNECTION, connection_log_level(connection, LOG_LEVEL_INFO),
              "connection %s opened by user '%.*s' to vhost '%.*s'", connection->name,
              SLICE_ARG(connection->user), SLICE_ARG(method->vhost));
}

void handshake_take_method(struct connection *connection, const struct amqp_method *method)
{
    static const struct {
        enum amqp_method_id expected;
        void (*take)(struct connection *connection, const struct amqp_method *method);
    } steps[] = {
        [CONNECTION_AWAITS_START_OK] = {AMQP_CONNECTION_START_OK, take_start_ok},
        [CONNECTION_AWAITS_TUNE_OK] = {AMQP_CONNECTION_TUNE_OK, take_tune_ok},
        [CONNECTION_AWAITS_OPEN] = {AMQP_CONNECTION_OPEN, take_open},
    };
    WR_ASSERT(steps[connection->state].take);
    if (method->id == steps[connection->state].expected)
        steps[connection->state].take(connection, method);
    else
        connection_refuse(connection, method->id, AMQP_CHANNEL_ERROR, "expected '%s'",
                          amqp_method_name(steps[connection->state].expected));
}

/* A password does not expire as a token would, so the connection goes on as it was. Any secret is
 * acknowledged, as by RabbitMQ, which also keeps this from being a way to guess passwords. */
void handshake_update_secret(struct connection *connection)
{
    connection_send(connection, 0, &(struct amqp_method){.id = AMQP_CONNECTION_UPDATE_SECRET_OK});
}
