#include "broker/announce/feed.h"

#include <inttypes.h>

enum {
    /* More than the busiest connection causes in a turn, so that tracing keeps up with it. */
    ENQUEUES_PER_TURN = 32768,
    REPORT_INTERVAL_MS = 10000
};

struct item {
    struct exchange *exchange; /* NULL once its vhost has been deleted */
    struct message *message;
};

/* Returns how much work it was. */
static size_t publish_first(struct feed *feed, struct task *on_room)
{
    struct dispatch *dispatch = feed->options->dispatch;
    struct item item = *BUFFER_ITEM(&feed->waiting, struct item, 0);
    BUFFER_SHIFT(&feed->waiting, struct item);
    feed->waiting_bytes -= message_footprint(item.message);
    struct queue_list queues = {0};
    if (item.exchange) {
        queues = dispatch_route(dispatch, item.exchange, item.message);
        dispatch_publish(dispatch, queues, item.message, NULL, on_room);
    }
    message_unref(item.message);
    return MAX(queues.count, 1);
}

static void report_dropped(struct feed *feed)
{
    if (feed->dropped == 0)
        return;
    log_warning("messages for %s came faster than its queues could take them: %" PRIu64 " dropped",
                feed->exchange_name, feed->dropped);
    feed->dropped = 0;
    feed->last_report_ms = loop_now_ms(feed->options->loop);
}

static void publish_some(struct task *task)
{
    struct feed *feed = CONTAINER_OF(task, struct feed, publish);
    struct loop *loop = feed->options->loop;
    size_t work = 0;
    while (buffer_len(&feed->waiting) > 0 && !task->list) {
        work += publish_first(feed, task);
        if (work >= ENQUEUES_PER_TURN)
            loop_yield(loop, task);
    }
    if (loop_now_ms(loop) - feed->last_report_ms >= REPORT_INTERVAL_MS)
        report_dropped(feed);
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    struct feed *feed = CONTAINER_OF(observer, struct feed, observer);
    if (definition->kind != DEFINITION_EXCHANGE ||
        !slice_equal(AS_DESTINATION(definition)->name, slice_of_string(feed->exchange_name)))
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&feed->waiting, struct item); i++) {
        struct item *item = BUFFER_ITEM(&feed->waiting, struct item, i);
        if (item->exchange == AS_EXCHANGE(AS_DESTINATION(definition)))
            item->exchange = NULL;
    }
}

void feed_init(struct feed *feed, const struct server_options *options, const char *exchange_name)
{
    *feed = (struct feed){.options = options,
                          .exchange_name = exchange_name,
                          .observer.removed = on_removed,
                          .publish.run = publish_some};
    catalog_observe(options->catalog, &feed->observer);
}

void feed_finish(struct feed *feed)
{
    while (buffer_len(&feed->waiting) > 0)
        publish_first(feed, NULL);
    report_dropped(feed);
    task_cancel(&feed->publish);
    catalog_stop_observing(feed->options->catalog, &feed->observer);
    buffer_free(&feed->waiting);
}

struct exchange *feed_find_audience(const struct feed *feed, const struct vhost *vhost)
{
    const struct server_options *options = feed->options;
    if (!vhost)
        vhost =
            catalog_find_vhost(options->catalog, slice_of_string(options->config->default_vhost));
    struct exchange *exchange =
        vhost ? vhost_find_exchange(vhost, slice_of_string(feed->exchange_name)) : NULL;
    return exchange && !TAILQ_EMPTY(&exchange->outbound) ? exchange : NULL;
}

struct exchange *feed_admit(struct feed *feed, const struct vhost *vhost)
{
    struct exchange *exchange = feed_find_audience(feed, vhost);
    if (!exchange || feed->waiting_bytes < FEED_MAX_BYTES)
        return exchange;
    feed->dropped++;
    return NULL;
}

void feed_add(struct feed *feed, struct exchange *exchange, struct message *message)
{
    *BUFFER_PUSH(&feed->waiting, struct item) = (struct item){exchange, message};
    feed->waiting_bytes += message_footprint(message);
    loop_defer(feed->options->loop, &feed->publish);
}
