#include "lib/client/handshake.h"

#include "lib/amqp/frame.h"
#include "lib/amqp/table.h"

#define WISHED_FRAME_MAX (16 * MIB)

static const char *const capabilities[] = {
    "authentication_failure_close", "basic.nack",
    "connection.blocked",           "consumer_cancel_notify",
    "exchange_exchange_bindings",   "publisher_confirms",
};

void handshake_begin(struct handshake *handshake, const struct client_url *url, const char *name,
                     struct buffer *out)
{
    char secret[sizeof(url->user) + sizeof(url->password)];
    int secret_len = g_snprintf(secret, sizeof(secret), "%c%s%c%s", 0, url->user, 0, url->password);
    if (url->logs_in_by_certificate)
        secret_len = 0;
    *handshake = (struct handshake){.awaited = AMQP_CONNECTION_START,
                                    .frame_max = WISHED_FRAME_MAX,
                                    .channel_max = UINT16_MAX,
                                    .heartbeat_s = url->heartbeat_s,
                                    .mechanism = url->logs_in_by_certificate ? "EXTERNAL" : "PLAIN",
                                    .name = slice_copy(slice_of_string(name ? name : "")),
                                    .vhost = slice_copy(slice_of_string(url->vhost)),
                                    .secret = slice_copy(slice_of(secret, (size_t)secret_len))};
    buffer_append(out, AMQP_PROTOCOL_HEADER);
}

static void put_client_properties(struct buffer *properties, struct slice name)
{
    struct buffer table = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(capabilities); i++)
        amqp_table_put_bool(&table, capabilities[i], true);
    amqp_table_put_table(properties, "capabilities", buffer_slice(&table));
    buffer_free(&table);

    amqp_table_put_string(properties, "product", SLICE("warren"));
    amqp_table_put_string(properties, "version", SLICE(WARREN_VERSION));
    if (name.len)
        amqp_table_put_string(properties, "connection_name", name);
}

static bool offers(struct slice mechanisms, const char *mechanism)
{
    g_autofree char *text = g_strdup_printf("%.*s", SLICE_ARG(mechanisms));
    g_auto(GStrv) names = g_strsplit(text, " ", 0);
    return g_strv_contains((const char *const *)names, mechanism);
}

static bool answer_start(struct handshake *handshake, const struct amqp_method *start,
                         struct buffer *out, struct error *error)
{
    if (!offers(start->mechanism, handshake->mechanism))
        return error_set(error, "the broker does not offer the %s login mechanism",
                         handshake->mechanism);
    handshake->server_properties = slice_copy(start->peer_properties);

    struct buffer properties = {0};
    put_client_properties(&properties, handshake->name);
    amqp_write_method(out, 0,
                      &(struct amqp_method){.id = AMQP_CONNECTION_START_OK,
                                            .peer_properties = buffer_slice(&properties),
                                            .mechanism = slice_of_string(handshake->mechanism),
                                            .secret = handshake->secret,
                                            .locale = SLICE("en_US")});
    buffer_free(&properties);
    handshake->awaited = AMQP_CONNECTION_TUNE;
    return true;
}

/* Zero means that a side has no limit. */
static uint32_t lower_limit(uint32_t ours, uint32_t theirs)
{
    return ours && theirs ? MIN(ours, theirs) : MAX(ours, theirs);
}

static bool answer_tune(struct handshake *handshake, const struct amqp_method *tune,
                        struct buffer *out, struct error *error)
{
    if (tune->frame_max && tune->frame_max < AMQP_FRAME_MAX_FLOOR)
        return error_set(error, "the broker proposed a frame_max of only %u", tune->frame_max);
    handshake->frame_max = lower_limit(handshake->frame_max, tune->frame_max);
    handshake->channel_max = (uint16_t)lower_limit(handshake->channel_max, tune->channel_max);
    handshake->heartbeat_s = (uint16_t)lower_limit(handshake->heartbeat_s, tune->heartbeat);

    amqp_write_method(out, 0,
                      &(struct amqp_method){.id = AMQP_CONNECTION_TUNE_OK,
                                            .channel_max = handshake->channel_max,
                                            .frame_max = handshake->frame_max,
                                            .heartbeat = handshake->heartbeat_s});
    amqp_write_method(out, 0,
                      &(struct amqp_method){.id = AMQP_CONNECTION_OPEN, .vhost = handshake->vhost});
    handshake->awaited = AMQP_CONNECTION_OPEN_OK;
    return true;
}

bool handshake_step(struct handshake *handshake, const struct amqp_method *method,
                    struct buffer *out, struct error *error)
{
    if (method->id != handshake->awaited)
        return error_set(error, "the broker sent %s instead of %s", amqp_method_name(method->id),
                         amqp_method_name(handshake->awaited));
    if (method->id == AMQP_CONNECTION_START)
        return answer_start(handshake, method, out, error);
    if (method->id == AMQP_CONNECTION_TUNE)
        return answer_tune(handshake, method, out, error);
    handshake->awaited = AMQP_NO_METHOD;
    return true;
}

void handshake_free(struct handshake *handshake)
{
    slice_free(&handshake->server_properties);
    slice_free(&handshake->name);
    slice_free(&handshake->vhost);
    slice_free(&handshake->secret);
}
