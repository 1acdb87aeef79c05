#include "lbagent/probe.h"

enum {
    /* While publishers are blocked, only heartbeats can show that the node has frozen. */
    DEFAULT_HEARTBEAT_S = 5
};

/* Each stage includes those before it. */
enum probe_stage {
    PROBE_DISCONNECTED,
    PROBE_CONNECTING,
    PROBE_DECLARING,
    PROBE_PUBLISHING,
    PROBE_PROVEN, /* this connection has carried a message */
};

struct probe {
    struct loop *loop;
    struct probe_options options;
    struct health *health; /* NULL once stopped */
    ev_timer tick;
    enum probe_stage stage;
    struct client *client;
    uint16_t channel;
    struct slice queue;
    bool blocked;
    /* Time is counted in ticks, so that a pause of the agent itself is not held against the node.
     */
    unsigned misses, ticks_before_retry;
};

static void connect_to_node(struct probe *probe);

static double patience_s(const struct probe *probe)
{
    return (double)probe->options.interval_ms * probe->options.max_misses / 1000;
}

static void forget_connection(struct probe *probe)
{
    probe->stage = PROBE_DISCONNECTED;
    probe->client = NULL;
    probe->blocked = false;
    probe->misses = 0;
    slice_free(&probe->queue);
}

static void free_probe(struct probe *probe)
{
    forget_connection(probe);
    g_free(probe);
}

/* The client is gone. The broker logs each refusal, so one is not provoked again at every tick. */
static void handle_loss(struct probe *probe, const struct error *error, bool refused)
{
    bool was_proven = probe->stage == PROBE_PROVEN;
    forget_connection(probe);
    if (was_proven) {
        connect_to_node(probe);
        return;
    }
    health_set(probe->health, HEALTH_DOWN, error->text);
    probe->ticks_before_retry = refused ? probe->options.max_misses : 0;
}

static void publish(struct probe *probe)
{
    const struct client_message message = {
        .method = {.id = AMQP_BASIC_PUBLISH, .routing_key = probe->queue}, .body = SLICE("probe")};
    client_publish(probe->client, probe->channel, &message, NULL, NULL);
}

static void on_open(void *context, struct client *client)
{
    struct probe *probe = context;
    probe->stage = PROBE_DECLARING;
    probe->channel = client_open_channel(client);
    client_send(client, probe->channel,
                &(struct amqp_method){.id = AMQP_QUEUE_DECLARE, .exclusive = true});
}

static void start_publishing(struct probe *probe, struct slice queue)
{
    probe->stage = PROBE_PUBLISHING;
    probe->queue = slice_copy(queue);
    client_send(probe->client, probe->channel,
                &(struct amqp_method){.id = AMQP_BASIC_CONSUME, .queue = queue, .no_ack = true});
    publish(probe);
}

static void on_method(void *context, uint16_t channel G_GNUC_UNUSED,
                      const struct amqp_method *method)
{
    struct probe *probe = context;
    struct error error;
    switch (method->id) {
    case AMQP_QUEUE_DECLARE_OK:
        if (probe->stage == PROBE_DECLARING)
            start_publishing(probe, method->queue);
        return;
    case AMQP_CONNECTION_BLOCKED:
        /* Consumers are what clears an alarm, so they must still reach the node. */
        health_set(probe->health, HEALTH_UP, "an alarm blocks publishers");
        probe->blocked = true;
        probe->misses = 0;
        return;
    case AMQP_CONNECTION_UNBLOCKED:
        probe->blocked = false;
        return;
    case AMQP_CHANNEL_CLOSE:
        client_describe_close(method, &error);
        break;
    case AMQP_BASIC_CANCEL:
        error_set(&error, "the probe's queue was deleted");
        break;
    default:
        return;
    }
    client_abort(probe->client);
    handle_loss(probe, &error, true);
}

static void on_message(void *context, uint16_t channel G_GNUC_UNUSED,
                       const struct client_message *message G_GNUC_UNUSED)
{
    struct probe *probe = context;
    probe->stage = PROBE_PROVEN;
    probe->misses = 0;
    health_set(probe->health, HEALTH_UP, "messages pass");
}

static void on_closed(void *context, uint16_t reply_code, const struct error *cause)
{
    struct probe *probe = context;
    if (!probe->health) {
        free_probe(probe);
        return;
    }
    struct error error = *cause;
    error_wrap(&error, "%s", address_format(&probe->options.address).text);
    handle_loss(probe, &error, reply_code != 0);
}

static void connect_to_node(struct probe *probe)
{
    static const struct client_handler handler = {.on_open = on_open,
                                                  .on_method = on_method,
                                                  .on_message = on_message,
                                                  .on_closed = on_closed};

    const struct client_options options = {.url = &probe->options.url,
                                           .address = probe->options.address,
                                           .tls = probe->options.tls,
                                           .name = "warren-lbagent",
                                           .timeout_s = patience_s(probe),
                                           .sends_proxy_header = probe->options.sends_proxy_header};
    probe->stage = PROBE_CONNECTING;
    probe->client = client_connect(probe->loop, &options, &handler, probe);
}

static void give_up_waiting(struct probe *probe)
{
    struct error error;
    error_set(&error, "no probe came back for %g s", patience_s(probe));
    health_set(probe->health, HEALTH_DOWN, error.text);
    client_abort(probe->client);
    forget_connection(probe);
}

static void on_tick(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct probe *probe = CONTAINER_OF(timer, struct probe, tick);
    ev_timer_again(ev, timer); /* or libev would make up for lost time with a burst of ticks */

    if (probe->stage == PROBE_DISCONNECTED) {
        if (probe->ticks_before_retry > 0)
            probe->ticks_before_retry--;
        else
            connect_to_node(probe);
    } else if (probe->stage >= PROBE_DECLARING && !probe->blocked) {
        if (probe->misses++ == probe->options.max_misses)
            give_up_waiting(probe);
        else if (probe->stage >= PROBE_PUBLISHING)
            publish(probe);
    }
}

struct probe *probe_start(struct loop *loop, const struct probe_options *options,
                          struct health *health)
{
    struct probe *probe = g_new(struct probe, 1);
    *probe = (struct probe){.loop = loop, .options = *options, .health = health};
    if (probe->options.url.heartbeat_s == 0)
        probe->options.url.heartbeat_s = DEFAULT_HEARTBEAT_S;
    ev_timer_init(&probe->tick, on_tick, 0, (ev_tstamp)options->interval_ms / 1000);
    ev_timer_start(loop->ev, &probe->tick);
    return probe;
}

void probe_stop(struct probe *probe)
{
    ev_timer_stop(probe->loop->ev, &probe->tick);
    probe->health = NULL;
    if (probe->stage >= PROBE_DECLARING && !probe->blocked) {
        client_close(probe->client);
        return;
    }
    if (probe->client)
        client_abort(probe->client);
    free_probe(probe);
}
