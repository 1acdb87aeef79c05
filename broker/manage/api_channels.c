/* api_channels.c: shows clients' channels. */
#include "broker/manage/rates.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

static const struct channel *channel_of(const struct row *row)
{
    return row->object;
}

static json_t *get_name(const struct row *row)
{
    g_autofree char *name = channel_name(row->object);
    return json_string(name);
}

static int64_t get_number(const struct row *row)
{
    return channel_of(row)->number;
}

static struct slice get_vhost(const struct row *row)
{
    return channel_of(row)->connection->vhost->name;
}

static struct slice get_user(const struct row *row)
{
    return channel_of(row)->connection->user;
}

static struct slice get_state(const struct row *row)
{
    if (!channel_is_open(row->object))
        return SLICE("closing");
    return channel_of(row)->connection->paused & PAUSE_FLOW ? SLICE("flow") : SLICE("running");
}

static bool get_confirm(const struct row *row)
{
    return channel_of(row)->confirms;
}

static bool get_transactional(const struct row *row)
{
    return channel_of(row)->transaction;
}

static json_t *get_connection(const struct row *row)
{
    return connection_summary(channel_of(row)->connection);
}

static json_t *get_consumer_details(const struct row *row)
{
    json_t *details = json_array();
    if (!channel_of(row)->consumers)
        return details;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, channel_of(row)->consumers);
    for (void *consumer = NULL; json_array_size(details) < MAX_CONSUMER_DETAILS &&
                                g_hash_table_iter_next(&iterator, NULL, &consumer);)
        json_array_append_new(details, shape_to_json(row->call, &consumer_shape, consumer));
    return details;
}

#define CHANNEL_COUNT(name, measure) COUNT_FIELD(name, SUBJECT_CHANNEL, measure, 0)

static const struct field fields[] = {
    {"name", .json = get_name},
    {"number", .count = get_number},
    {"vhost", .text = get_vhost},
    {"user", .text = get_user},
    {"node", .text = node_get_name},
    {"state", .text = get_state},
    {"confirm", .flag = get_confirm},
    {"transactional", .flag = get_transactional},
    {"connection_details", .json = get_connection},
    CHANNEL_COUNT("consumer_count", MEASURE_CONSUMERS),
    CHANNEL_COUNT("messages_unacknowledged", MEASURE_UNACKED),
    CHANNEL_COUNT("messages_unconfirmed", MEASURE_UNCONFIRMED),
    CHANNEL_COUNT("messages_uncommitted", MEASURE_UNCOMMITTED),
    CHANNEL_COUNT("acks_uncommitted", MEASURE_ACKS_UNCOMMITTED),
    CHANNEL_COUNT("prefetch_count", MEASURE_PREFETCH),
    CHANNEL_COUNT("global_prefetch_count", MEASURE_GLOBAL_PREFETCH),
    MESSAGE_STATS_FIELD(SUBJECT_CHANNEL, MEASURE_PUBLISH),
    {"consumer_details", .json = get_consumer_details, .flags = FIELD_DETAIL},
    NO_PAIRS_FIELD("publishes"),
    NO_PAIRS_FIELD("deliveries"),
    {0},
};

static const struct shape shape = {.fields = {fields}};

static void add_channels(struct call *call G_GNUC_UNUSED, void *connection, struct snapshot *rows)
{
    snapshot_add_values(rows, ((struct connection *)connection)->channels);
}

static const struct listing_kind kind = {.shape = &shape, .expand = add_channels};

static void list(struct call *call)
{
    connections_gather(call, listing_reply(call, &kind));
}

static void list_of_connection(struct call *call)
{
    struct connection *connection = connections_find(call, call_param(call, "name"));
    if (connection)
        snapshot_add(listing_reply(call, &kind), connection);
}

/* If it returns NULL, it has seen to the answer. */
static struct channel *channel_in_path(struct call *call)
{
    const char *name = (const char *)call_param(call, "name").data;
    const char *suffix = g_strrstr(name, " (");
    const struct connection *connection =
        connections_find(call, slice_of(name, suffix ? (size_t)(suffix - name) : 0));
    if (!connection || !suffix)
        return NULL;
    uint16_t number = (uint16_t)g_ascii_strtoull(suffix + strlen(" ("), NULL, 10);
    struct channel *channel = g_hash_table_lookup(connection->channels, GUINT_TO_POINTER(number));
    g_autofree char *its_name = channel ? channel_name(channel) : NULL;
    if (its_name && g_str_equal(its_name, name))
        return channel;
    call_not_found(call);
    return NULL;
}

static void show(struct call *call)
{
    struct channel *channel = channel_in_path(call);
    if (channel)
        shape_reply(call, &shape, channel);
}

static void show_consumer(struct call *call)
{
    const struct channel *channel = channel_in_path(call);
    struct consumer *consumer =
        channel ? channel_find_consumer(channel, call_param(call, "tag")) : NULL;
    if (consumer)
        shape_reply(call, &consumer_shape, consumer);
    else if (channel)
        call_not_found(call);
}

const struct route channel_routes[] = {
    {"GET", "/api/channels", ACCESS_MANAGEMENT, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/vhosts/{vhost}/channels", ACCESS_VHOST, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/connections/{name}/channels", ACCESS_MANAGEMENT, .handle = list_of_connection},
    {"GET", "/api/channels/{name}", ACCESS_MANAGEMENT, .handle = show},
    {"GET", "/api/channels/{name}/consumers/{tag}", ACCESS_MANAGEMENT, .handle = show_consumer},
    {0},
};
