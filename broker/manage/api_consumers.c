/* api_consumers.c: shows consumers. One of a sharded queue appears once, under the queue's name. */
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

static const struct consumer *consumer_of(const struct row *row)
{
    return row->object;
}

static struct slice get_tag(const struct row *row)
{
    return consumer_of(row)->tag;
}

static json_t *get_queue(const struct row *row)
{
    const struct consumer *consumer = row->object;
    return json_pack("{so so}", "name", json_from_bytes(consumer->queue_name), "vhost",
                     json_from_bytes(consumer->channel->connection->vhost->name));
}

static json_t *get_channel(const struct row *row)
{
    const struct channel *channel = consumer_of(row)->channel;
    g_autofree char *name = channel_name(channel);
    json_t *details = connection_summary(channel->connection);
    json_object_update_new(details, json_pack("{ss ss si so so}", "name", name, "connection_name",
                                              channel->connection->name, "number", channel->number,
                                              "user", json_from_bytes(channel->connection->user),
                                              "node", json_from_bytes(node_get_name(row))));
    return details;
}

static json_t *get_arguments(const struct row *row)
{
    return json_from_table(consumer_of(row)->arguments);
}

static bool get_ack_required(const struct row *row)
{
    return !consumer_of(row)->subscriptions[0].base.no_ack;
}

static bool get_exclusive(const struct row *row)
{
    return consumer_of(row)->subscriptions[0].base.exclusive;
}

static int64_t get_prefetch(const struct row *row)
{
    return consumer_of(row)->prefetch;
}

static int64_t get_timeout(const struct row *row)
{
    return (int64_t)MIN(consumer_of(row)->ack_timeout_ms, INT64_MAX);
}

static struct slice get_activity(const struct row *row)
{
    static const char *const names[] = {
        [ACTIVITY_UP] = "up", [ACTIVITY_WAITING] = "waiting", [ACTIVITY_SINGLE] = "single_active"};
    return slice_of_string(names[consumer_of(row)->subscriptions[0].base.activity]);
}

static bool get_active(const struct row *row)
{
    return !slice_equal(get_activity(row), SLICE("waiting"));
}

static const struct field fields[] = {
    {"consumer_tag", .text = get_tag},
    {"queue", .json = get_queue},
    {"channel_details", .json = get_channel},
    {"arguments", .json = get_arguments},
    {"ack_required", .flag = get_ack_required},
    {"exclusive", .flag = get_exclusive},
    {"prefetch_count", .count = get_prefetch},
    {"consumer_timeout", .count = get_timeout},
    {"active", .flag = get_active},
    {"activity_status", .text = get_activity},
    {0},
};

const struct shape consumer_shape = {.fields = {fields}};

static void add_of_channel(gpointer number G_GNUC_UNUSED, gpointer pointer, gpointer rows)
{
    const struct channel *channel = pointer;
    if (channel->consumers)
        snapshot_add_values(rows, channel->consumers);
}

static void add_of_connection(struct call *call G_GNUC_UNUSED, void *connection,
                              struct snapshot *rows)
{
    g_hash_table_foreach(((struct connection *)connection)->channels, add_of_channel, rows);
}

static void list(struct call *call)
{
    static const struct listing_kind kind = {.shape = &consumer_shape,
                                             .order = "queue.vhost,queue.name,consumer_tag",
                                             .expand = add_of_connection};
    connections_gather(call, listing_reply(call, &kind));
}

const struct route consumer_routes[] = {
    {"GET", "/api/consumers", ACCESS_MANAGEMENT, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/consumers/{vhost}", ACCESS_MANAGEMENT, list, .flags = ROUTE_EVERYWHERE},
    {0},
};
