/* federated_queue.c: consumes from the upstream's queue, at a priority below any ordinary
 * consumer's, for as long as the link is wanted. */
#include "broker/link/federation.h"

#include "broker/link/naming.h"
#include "broker/route/trail.h"

struct federated_queue {
    struct federation base;
    char *uri;
    struct buffer consumer_arguments;
};

static struct federated_queue *queue_of(const struct link *link)
{
    return CONTAINER_OF(link, struct federated_queue, base.link);
}

static struct slice consumer_tag(const struct federation *federation)
{
    if (federation->settings.consumer_tag.len > 0)
        return federation->settings.consumer_tag;
    return naming_fit(federation->storage, "federation-link-%s",
                      json_string_value(json_object_get(federation->upstream, "upstream")));
}

static struct amqp_method declaration(const struct federation *federation, bool passive)
{
    return (struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                .queue = federation->upstream_name,
                                .passive = passive,
                                .durable = federation->downstream->durable,
                                .arguments = federation->downstream->arguments};
}

static void on_upstream_queue(struct end *end, const struct amqp_method *reply)
{
    struct link *link = CONTAINER_OF(end, struct link, source);
    struct federated_queue *queue = queue_of(link);
    const struct amqp_method declare = declaration(&queue->base, false);
    if (!end_make_if_missing(end, reply, &declare))
        return;
    g_free(queue->uri);
    queue->uri = end_safe_uri(end);
    link_source_ready(link, queue->base.upstream_name, consumer_tag(&queue->base),
                      buffer_slice(&queue->consumer_arguments));
}

static void prepare_source(struct link *link)
{
    const struct amqp_method probe = declaration(&queue_of(link)->base, true);
    end_try(&link->source, &probe, on_upstream_queue);
}

/* Appends the trail's entries for other queues, and returns how often it has come from this one. */
static int64_t split_trail(const struct federated_queue *queue, struct slice trail,
                           struct buffer *others)
{
    int64_t visits = 0;
    struct amqp_value entry;
    struct amqp_value count;
    for (struct reader reader = reader_of(trail); amqp_array_next(&reader, &entry);) {
        bool is_this =
            entry.type == AMQP_TABLE &&
            slice_equal(amqp_table_get_string(entry.bytes, "uri"), slice_of_string(queue->uri)) &&
            slice_equal(amqp_table_get_string(entry.bytes, "queue"), queue->base.upstream_name);
        if (!is_this)
            amqp_array_put(others, entry);
        else if (amqp_table_find(entry.bytes, SLICE("visit-count"), &count))
            amqp_value_to_integer(count, &visits);
    }
    return CLAMP(visits, 0, INT32_MAX);
}

/* A message may move any number of times, so its trail has one entry for each queue. */
static void write_headers(struct federated_queue *queue, const struct amqp_method *delivery,
                          struct slice given)
{
    struct slice trail = amqp_table_get(given, SLICE(RECEIVED_FROM_HEADER), AMQP_ARRAY);
    struct buffer others = {0};
    struct buffer entry = {0};
    amqp_table_put_string(&entry, "uri", slice_of_string(queue->uri));
    amqp_table_put_string(&entry, "queue", queue->base.upstream_name);
    amqp_table_put_bool(&entry, "redelivered", delivery->redelivered);
    amqp_table_put_integer(&entry, "visit-count", split_trail(queue, trail, &others) + 1);

    struct buffer table = {0};
    amqp_table_copy_except(&table, given, (const char *const[]){RECEIVED_FROM_HEADER, NULL});
    amqp_table_put(&table, SLICE(RECEIVED_FROM_HEADER),
                   (struct amqp_value){AMQP_ARRAY, buffer_slice(&others)});
    if (trail.len == 0) {
        amqp_table_put_string(&table, "x-original-exchange", delivery->exchange);
        amqp_table_put_string(&table, "x-original-routing-key", delivery->routing_key);
    }
    buffer_truncate(&queue->base.headers, 0);
    trail_extend(&queue->base.headers, buffer_slice(&table), RECEIVED_FROM_HEADER,
                 buffer_slice(&entry));
    buffer_free(&others);
    buffer_free(&entry);
    buffer_free(&table);
}

static bool translate(struct link *link, struct client_message *out)
{
    struct federated_queue *queue = queue_of(link);
    struct amqp_properties properties;
    if (amqp_properties_decode(out->properties, &properties)) {
        write_headers(queue, &out->method, amqp_properties_get(&properties, AMQP_HEADERS));
        federation_set_properties(&queue->base, &properties);
    }
    out->method.exchange = SLICE("");
    out->method.routing_key = queue->base.name;
    return true;
}

static void describe(const struct link *link, json_t *status)
{
    federation_describe(link, status);
    json_object_set_new(status, "consumer_tag",
                        json_from_bytes(consumer_tag(&queue_of(link)->base)));
}

static void end(struct federation *federation, bool is_for_good G_GNUC_UNUSED)
{
    struct federated_queue *queue = queue_of(&federation->link);
    buffer_free(&queue->consumer_arguments);
    g_free(queue->uri);
}

struct federation *federated_queue_start(const struct link_host *host, json_t *upstream,
                                         struct destination *queue)
{
    static const struct link_kind kind = {
        .prepare_source = prepare_source, .translate = translate, .describe = describe};
    struct federated_queue *federated = g_new0(struct federated_queue, 1);
    federated->base.end = end;
    amqp_table_put_integer(&federated->consumer_arguments, "x-priority", -1);
    federation_start(&federated->base, &kind, host, upstream, queue);
    return &federated->base;
}
