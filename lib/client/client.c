#include "lib/client/client.h"

#include "lib/amqp/reply.h"
#include "lib/client/handshake.h"
#include "lib/net/stream.h"

/* The signature, the LOCAL command, no address family and no addresses. */
#define PROXY_V2_LOCAL_HEADER SLICE("\r\n\r\n\0\r\nQUIT\n\x20\0\0\0")

/* Not frame_max: a content header cannot be split, and brokers add to it. */
#define LARGEST_FRAME_BYTES (32 * MIB)

static const ev_tstamp DEFAULT_TIMEOUT_S = 10;
static const ev_tstamp DISMISSED_TIMEOUT_S = 2;
enum {
    TICKS_PER_HEARTBEAT = 2,
    MAX_SILENT_TICKS = 2 * TICKS_PER_HEARTBEAT
};

enum client_state {
    CLIENT_OPENING,
    CLIENT_OPEN,
    CLIENT_CLOSING,
    CLIENT_GONE
};

struct channel {
    bool in_use;
    struct assembly assembly;
};

struct client {
    struct loop *loop;
    struct stream *stream;
    const struct client_handler *handler;
    void *context;
    enum client_state state;
    struct handshake handshake;
    GPtrArray *channels; /* by number, from 0; each stays put while a callback opens another */
    ev_tstamp timeout_s;
    ev_timer deadline, heartbeat;
    uint64_t sent_at_tick, received_at_tick;
    unsigned silent_ticks;
    bool is_paused;
    struct task release;
};

static void free_channel(void *pointer)
{
    struct channel *channel = pointer;
    assembly_reset(&channel->assembly);
    g_free(channel);
}

static void free_client(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, release);
    g_ptr_array_unref(client->channels);
    handshake_free(&client->handshake);
    g_free(client);
}

/* The caller sees to the stream. */
static void retire(struct client *client)
{
    client->state = CLIENT_GONE;
    ev_timer_stop(client->loop->ev, &client->deadline);
    ev_timer_stop(client->loop->ev, &client->heartbeat);
    loop_defer(client->loop, &client->release);
}

void client_abort(struct client *client)
{
    if (client->state == CLIENT_GONE)
        return;
    stream_close(client->stream);
    retire(client);
}

static void end(struct client *client, const struct error *error)
{
    client_abort(client);
    client->handler->on_closed(client->context, 0, error);
}

bool client_describe_close(const struct amqp_method *close, struct error *error)
{
    return error_set(error, "the broker closed the %s: %u %.*s",
                     close->id == AMQP_CHANNEL_CLOSE ? "channel" : "connection", close->reply_code,
                     SLICE_ARG(close->reply_text));
}

static void accept_close(struct client *client, const struct amqp_method *close)
{
    struct error error;
    client_describe_close(close, &error);
    client_send(client, 0, &(struct amqp_method){.id = AMQP_CONNECTION_CLOSE_OK});
    stream_finish(client->stream);
    retire(client);
    client->handler->on_closed(client->context, close->reply_code, &error);
}

static void continue_handshake(struct client *client, const struct amqp_method *method)
{
    struct error error;
    if (!handshake_step(&client->handshake, method, &client_output(client)->bytes, &error)) {
        end(client, &error);
        return;
    }
    if (client->handshake.awaited != AMQP_NO_METHOD)
        return;

    client->state = CLIENT_OPEN;
    ev_timer_stop(client->loop->ev, &client->deadline);
    client->heartbeat.repeat = (ev_tstamp)client->handshake.heartbeat_s / TICKS_PER_HEARTBEAT;
    ev_timer_again(client->loop->ev, &client->heartbeat);
    if (client->handler->on_open)
        client->handler->on_open(client->context, client);
}

static void handle_method(struct client *client, uint16_t number, const struct amqp_method *method)
{
    if (method->id == AMQP_CONNECTION_CLOSE) {
        accept_close(client, method);
    } else if (client->state == CLIENT_OPENING) {
        continue_handshake(client, method);
    } else if (client->state == CLIENT_CLOSING) {
        if (method->id == AMQP_CONNECTION_CLOSE_OK)
            end(client, NULL);
    } else {
        struct channel *channel = g_ptr_array_index(client->channels, number);
        if (method->id == AMQP_CHANNEL_CLOSE)
            client_send(client, number, &(struct amqp_method){.id = AMQP_CHANNEL_CLOSE_OK});
        if (method->id == AMQP_CHANNEL_CLOSE || method->id == AMQP_CHANNEL_CLOSE_OK)
            channel->in_use = false;
        if (client->handler->on_method)
            client->handler->on_method(client->context, number, method);
    }
}

static bool handle_frame(struct client *client, const struct amqp_frame *frame, struct error *error)
{
    if (frame->type == AMQP_FRAME_HEARTBEAT)
        return true;
    if (frame->channel >= client->channels->len)
        return error_set(error, "a frame on channel %u, which was never opened", frame->channel);

    struct channel *channel = g_ptr_array_index(client->channels, frame->channel);
    struct assembly *assembly = &channel->assembly;
    if (!assembly_add(assembly, frame, error))
        return false;
    if (assembly->stage == ASSEMBLY_COMPLETE) {
        if (client->state == CLIENT_OPEN && client->handler->on_message)
            client->handler->on_message(client->context, frame->channel, &assembly->message);
        assembly_reset(assembly);
    } else if (assembly->stage == ASSEMBLY_AWAITS_METHOD) {
        handle_method(client, frame->channel, &assembly->message.method);
    }
    return true;
}

/* Flattened: a call per field would be most of what a small message costs. */
FLATTEN static size_t on_input(void *context, struct slice input)
{
    struct client *client = context;
    struct slice rest = input;
    struct error error;
    while (client->state != CLIENT_GONE) {
        struct amqp_frame frame;
        enum amqp_frame_result result = amqp_frame_parse(rest, LARGEST_FRAME_BYTES, &frame);
        if (result == AMQP_FRAME_INCOMPLETE)
            break;
        if (result != AMQP_FRAME_OK) {
            error_set(&error, "the peer sent something other than an AMQP 0-9-1 frame");
            end(client, &error);
        } else if (!handle_frame(client, &frame, &error)) {
            error_wrap(&error, "the broker broke the protocol");
            end(client, &error);
        } else {
            rest = slice_from(rest, frame.payload.len + AMQP_FRAME_OVERHEAD);
        }
    }
    for (unsigned number = 0; number < client->channels->len; number++) {
        struct channel *channel = g_ptr_array_index(client->channels, number);
        assembly_detach(&channel->assembly);
    }
    return input.len - rest.len;
}

static void on_sent(void *context)
{
    struct client *client = context;
    if (client->state == CLIENT_OPEN && client->handler->on_drained && client_pending(client) == 0)
        client->handler->on_drained(client->context);
}

static void on_stream_closed(void *context, const struct error *cause)
{
    struct client *client = context;
    struct error error;
    if (cause)
        error = *cause;
    else if (client->handshake.awaited == AMQP_CONNECTION_TUNE)
        error_set(&error, "the broker hung up at login; check the user and the password");
    else
        error_set(&error, "the broker hung up");
    end(client, &error);
}

static void on_deadline(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct client *client = CONTAINER_OF(timer, struct client, deadline);
    enum amqp_method_id awaited =
        client->state == CLIENT_OPENING ? client->handshake.awaited : AMQP_CONNECTION_CLOSE_OK;
    struct error error;
    error_set(&error, "the broker sent no %s within %g s", amqp_method_name(awaited),
              client->timeout_s);
    end(client, &error);
}

static void on_heartbeat_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                              int events G_GNUC_UNUSED)
{
    struct client *client = CONTAINER_OF(timer, struct client, heartbeat);
    uint64_t received = stream_bytes_received(client->stream);
    client->silent_ticks =
        received == client->received_at_tick && !client->is_paused ? client->silent_ticks + 1 : 0;
    client->received_at_tick = received;
    if (client->silent_ticks >= MAX_SILENT_TICKS) {
        struct error error;
        error_set(&error, "the broker missed its heartbeats for %g s",
                  timer->repeat * MAX_SILENT_TICKS);
        end(client, &error);
        return;
    }

    uint64_t sent = stream_bytes_sent(client->stream);
    if (sent == client->sent_at_tick && client_pending(client) == 0)
        amqp_write_frame(&client_output(client)->bytes, AMQP_FRAME_HEARTBEAT, 0, (struct slice){0});
    client->sent_at_tick = sent + client_pending(client);
}

static void start_deadline(struct client *client)
{
    ev_timer_set(&client->deadline, client->timeout_s, 0);
    ev_timer_start(client->loop->ev, &client->deadline);
}

/* Connects, unless it is given a socket. */
static struct client *start(struct loop *loop, int fd, const struct client_options *options,
                            const struct client_handler *handler, void *context)
{
    static const struct stream_handler stream_handler = {
        .on_input = on_input, .on_sent = on_sent, .on_closed = on_stream_closed};

    struct client *client = g_new(struct client, 1);
    *client = (struct client){
        .loop = loop,
        .stream = fd < 0 ? stream_connect(loop, &options->address, &stream_handler, client)
                         : stream_adopt(loop, fd, &options->address, &stream_handler, client),
        .handler = handler,
        .context = context,
        .channels = g_ptr_array_new_with_free_func(free_channel),
        .timeout_s = options->timeout_s > 0 ? options->timeout_s : DEFAULT_TIMEOUT_S,
        .release.run = free_client};
    g_ptr_array_add(client->channels, g_new0(struct channel, 1));
    ev_init(&client->deadline, on_deadline);
    ev_init(&client->heartbeat, on_heartbeat_tick);
    start_deadline(client);

    struct buffer *out = &client_output(client)->bytes;
    if (options->sends_proxy_header)
        buffer_append(out, PROXY_V2_LOCAL_HEADER);
    const struct client_url *url = options->url;
    if (url->tls.enabled)
        stream_connect_tls(client->stream, options->tls,
                           url->tls.server_name[0] ? url->tls.server_name : url->host);
    handshake_begin(&client->handshake, url, options->name, out);
    return client;
}

struct client *client_connect(struct loop *loop, const struct client_options *options,
                              const struct client_handler *handler, void *context)
{
    return start(loop, -1, options, handler, context);
}

struct client *client_adopt(struct loop *loop, int fd, const struct client_options *options,
                            const struct client_handler *handler, void *context)
{
    return start(loop, fd, options, handler, context);
}

void client_close(struct client *client)
{
    WR_ASSERT(client->state == CLIENT_OPEN);
    client_send(client, 0,
                &(struct amqp_method){.id = AMQP_CONNECTION_CLOSE,
                                      .reply_code = AMQP_REPLY_SUCCESS,
                                      .reply_text = SLICE("Goodbye")});
    client->state = CLIENT_CLOSING;
    ev_timer_stop(client->loop->ev, &client->heartbeat);
    start_deadline(client);
}

static void ignore_close(void *context G_GNUC_UNUSED, uint16_t reply_code G_GNUC_UNUSED,
                         const struct error *error G_GNUC_UNUSED)
{
}

void client_dismiss(struct client *client)
{
    static const struct client_handler nobody = {.on_closed = ignore_close};
    client->handler = &nobody;
    if (client->state != CLIENT_OPEN) {
        client_abort(client);
        return;
    }
    client_set_paused(client, false);
    client->timeout_s = MIN(client->timeout_s, DISMISSED_TIMEOUT_S);
    client_close(client);
}

void client_set_paused(struct client *client, bool is_paused)
{
    if (is_paused)
        stream_pause(client->stream);
    else if (client->is_paused)
        stream_resume(client->stream);
    client->is_paused = is_paused;
}

uint16_t client_open_channel(struct client *client)
{
    for (unsigned number = 1; number <= client->handshake.channel_max; number++) {
        if (number == client->channels->len)
            g_ptr_array_add(client->channels, g_new0(struct channel, 1));
        struct channel *channel = g_ptr_array_index(client->channels, number);
        if (!channel->in_use) {
            channel->in_use = true;
            client_send(client, (uint16_t)number, &(struct amqp_method){.id = AMQP_CHANNEL_OPEN});
            return (uint16_t)number;
        }
    }
    return 0;
}

void client_send(struct client *client, uint16_t channel, const struct amqp_method *method)
{
    amqp_write_method(&client_output(client)->bytes, channel, method);
}

void client_publish(struct client *client, uint16_t channel, const struct client_message *message,
                    output_release *release, void *owner)
{
    client_message_write(client_output(client), channel, client_frame_max(client), message, release,
                         owner);
}

size_t client_pending(const struct client *client)
{
    return stream_pending(client->stream);
}

struct output *client_output(struct client *client)
{
    return stream_output(client->stream);
}

uint32_t client_frame_max(const struct client *client)
{
    return client->handshake.frame_max;
}

struct slice client_server_properties(const struct client *client)
{
    return client->handshake.server_properties;
}
