/* connection.c: how a connection begins and ends. */
#include "broker/session/channel.h"

#include <errno.h>

enum {
    CLOSE_REPLY_TIMEOUT_MS = 2000
};

static void release(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, release);
    g_hash_table_destroy(connection->channels);
    slice_free(&connection->user);
    slice_free(&connection->mechanism);
    slice_free(&connection->client_properties);
    g_free(connection->name);
    g_free(connection);
}

/* Requeues its deliveries, cancels its consumers and deletes its exclusive queues. */
static void give_up_resources(struct connection *connection, enum connection_state state)
{
    connection->state = state;
    GList *channels = g_hash_table_get_values(connection->channels);
    g_list_free_full(channels, (GDestroyNotify)channel_remove);
    catalog_release_connection(connection->server->options.catalog, connection->id);
    pressure_stop(connection);
    timer_cancel(&connection->login_wait);
    standing_leave(connection);
}

static void forget(struct connection *connection, enum log_level level, const char *why)
{
    /* Someone who never tried to log in is a health check, and a failure has been logged already.
     */
    bool is_check = connection->state <= CONNECTION_AWAITS_START_OK && level < LOG_LEVEL_ERROR;
    if (connection->state == CONNECTION_CLOSING || is_check)
        level = LOG_LEVEL_DEBUG;
    log_about(
        LOG_TOPIC_CONNECTION, connection_log_level(connection, level), "connection %s closed: %s",
        connection->name ? connection->name : address_format(stream_peer(connection->stream)).text,
        why);

    give_up_resources(connection, CONNECTION_ENDED);
    ev_timer_stop(connection_loop(connection)->ev, &connection->timer);
    LIST_REMOVE(connection, link);
    loop_defer(connection_loop(connection), &connection->release);
}

void connection_end(struct connection *connection, enum log_level level, const char *why)
{
    if (connection->state == CONNECTION_ENDED)
        return;
    forget(connection, level, why);
    stream_finish(connection->stream);
}

void connection_drop(struct connection *connection, const char *why)
{
    forget(connection, LOG_LEVEL_ERROR, why);
    stream_close(connection->stream);
}

void connection_fail(struct connection *connection, const struct amqp_refusal *refusal,
                     enum amqp_method_id cause)
{
    if (connection->state >= CONNECTION_CLOSING)
        return;
    if (connection->state == CONNECTION_AWAITS_HEADER) {
        connection_end(connection, LOG_LEVEL_DEBUG, refusal->text);
        return;
    }
    enum log_level level =
        refusal->code == AMQP_CONNECTION_FORCED ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR;
    log_about(LOG_TOPIC_CONNECTION, connection_log_level(connection, level),
              "closing connection %s: %s", connection->name, refusal->text);
    give_up_resources(connection, CONNECTION_CLOSING);
    connection_send(connection, 0,
                    &(struct amqp_method){.id = AMQP_CONNECTION_CLOSE,
                                          .reply_code = refusal->code,
                                          .reply_text = slice_of_string(refusal->text),
                                          .failed_method = cause});
    heartbeat_set_deadline(connection, CLOSE_REPLY_TIMEOUT_MS);
}

void connection_refuse(struct connection *connection, enum amqp_method_id cause,
                       enum amqp_reply_code code, const char *format, ...)
{
    struct amqp_refusal refusal;
    va_list arguments;
    va_start(arguments, format);
    amqp_refuse_with(&refusal, code, format, arguments);
    va_end(arguments);
    connection_fail(connection, &refusal, cause);
}

void connection_force_close(struct connection *connection, const char *reason)
{
    connection_refuse(connection, AMQP_NO_METHOD, AMQP_CONNECTION_FORCED, "%s", reason);
}

static void on_closed(void *context, const struct error *error)
{
    bool broke_protocol = error && error->os_code == EPROTO;
    forget(context, broke_protocol ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING,
           error ? error->text : "the client hung up without closing it");
}

struct connection *connection_new(struct server *server, int fd, const union address *peer,
                                  bool over_tls)
{
    static const struct stream_handler handler = {
        .on_input = connection_take_input, .on_sent = pressure_on_sent, .on_closed = on_closed};
    const struct config *config = server->options.config;

    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){.server = server,
                                      .id = ++server->last_id,
                                      .connected_ms = loop_now_ms(server->options.loop),
                                      .is_internal = !peer,
                                      .frame_max = (uint32_t)config->frame_max,
                                      .over_tls = over_tls,
                                      .channels = g_hash_table_new(NULL, NULL),
                                      .release.run = release};
    const union address here = address_loopback();
    connection->stream =
        stream_adopt(server->options.loop, fd, peer ? peer : &here, &handler, connection);
    if (peer && config_trusts_proxy(config, peer)) {
        stream_expect_proxy_header(connection->stream);
        stream_keep_vigil(connection->stream);
    }
    uint64_t tls_timeout_ms = over_tls ? config->tls.handshake_timeout_ms : 0;
    if (over_tls)
        stream_accept_tls(connection->stream, tls_reloader_context(server->options.tls),
                          (unsigned)tls_timeout_ms);
    pressure_init(connection);
    heartbeat_set_deadline(connection, tls_timeout_ms + config->handshake_timeout_ms);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    return connection;
}
