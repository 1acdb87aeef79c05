/* log_relay.c: brings log lines from any thread to amq.rabbitmq.log, while that has a binding. */
#include "broker/announce/internal.h"

#include "broker/node/logs.h"

enum {
    MAX_ARRIVALS = 16384
};

struct log_relay {
    struct feed feed;
    struct catalog_observer observer;
    struct task review;
    ev_async wake;

    GMutex lock;            /* over these two */
    struct buffer arrivals; /* of struct message * */
    uint64_t dropped;
};

static struct message *message_of(const struct config *config, const struct log_line *line)
{
    bool is_json = config->log.to_exchange.is_json;
    g_autoptr(GString) text = g_string_new("");
    logs_format(text, line, is_json);
    g_string_append_c(text, '\n');
    struct draft draft = {.exchange = LOG_EXCHANGE,
                          .routing_key = slice_of_string(log_level_names[line->level]),
                          .body = slice_of(text->str, text->len),
                          .content_type = is_json ? "application/json" : "text/plain",
                          .time_ms = (uint64_t)line->time_us / 1000};
    amqp_table_put_string(&draft.headers, "node", slice_of_string(config->node_name));
    return draft_finish(&draft);
}

static void on_line(void *context, const struct log_line *line)
{
    struct log_relay *relay = context;
    const struct server_options *options = relay->feed.options;
    g_mutex_lock(&relay->lock);
    if (BUFFER_COUNT(&relay->arrivals, struct message *) < MAX_ARRIVALS)
        *BUFFER_PUSH(&relay->arrivals, struct message *) = message_of(options->config, line);
    else
        relay->dropped++;
    g_mutex_unlock(&relay->lock);
    ev_async_send(options->loop->ev, &relay->wake);
}

/* Nothing here may log, since on_line() would wait for the lock. */
static void take_arrivals(struct log_relay *relay)
{
    g_mutex_lock(&relay->lock);
    for (size_t i = 0; i < BUFFER_COUNT(&relay->arrivals, struct message *); i++) {
        struct message *message = *BUFFER_ITEM(&relay->arrivals, struct message *, i);
        struct exchange *exchange = feed_admit(&relay->feed, NULL);
        if (exchange)
            feed_add(&relay->feed, exchange, message);
        else
            message_unref(message);
    }
    buffer_truncate(&relay->arrivals, 0);
    relay->feed.dropped += relay->dropped;
    relay->dropped = 0;
    g_mutex_unlock(&relay->lock);
}

static void on_wake(struct ev_loop *ev G_GNUC_UNUSED, ev_async *wake, int events G_GNUC_UNUSED)
{
    take_arrivals(CONTAINER_OF(wake, struct log_relay, wake));
}

static void review(struct task *task)
{
    struct log_relay *relay = CONTAINER_OF(task, struct log_relay, review);
    logs_set_tap(feed_find_audience(&relay->feed, NULL) ? on_line : NULL, relay);
}

static void on_binding(struct catalog_observer *observer, struct definition *definition)
{
    struct log_relay *relay = CONTAINER_OF(observer, struct log_relay, observer);
    if (definition->kind == DEFINITION_BINDING &&
        slice_equal(AS_BINDING(definition)->source->base.name, SLICE(LOG_EXCHANGE)))
        loop_defer(relay->feed.options->loop, &relay->review);
}

struct log_relay *log_relay_open(const struct server_options *options)
{
    struct log_relay *relay = g_new(struct log_relay, 1);
    *relay = (struct log_relay){.observer = {.added = on_binding, .removed = on_binding},
                                .review.run = review};
    g_mutex_init(&relay->lock);
    feed_init(&relay->feed, options, LOG_EXCHANGE);
    catalog_observe(options->catalog, &relay->observer);
    ev_async_init(&relay->wake, on_wake);
    ev_async_start(options->loop->ev, &relay->wake);
    review(&relay->review);
    return relay;
}

void log_relay_close(struct log_relay *relay)
{
    const struct server_options *options = relay->feed.options;
    logs_set_tap(NULL, NULL);
    ev_async_stop(options->loop->ev, &relay->wake);
    task_cancel(&relay->review);
    catalog_stop_observing(options->catalog, &relay->observer);
    take_arrivals(relay);
    feed_finish(&relay->feed);
    buffer_free(&relay->arrivals);
    g_mutex_clear(&relay->lock);
    g_free(relay);
}
