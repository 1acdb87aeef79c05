/* stats_fields.c: the counts, rates and consumers of queues, exchanges and vhosts. */
#include "broker/manage/rates.h"
#include "broker/manage/running.h"

static const struct queue_consumer *skip_relays(const struct queue_consumer *consumer)
{
    while (consumer && consumer->is_relay)
        consumer = TAILQ_NEXT(consumer, among_all);
    return consumer;
}

static const struct queue_consumer *first_consumer(const struct queue_definition *queue)
{
    struct queue_handle *handle = queue->base.handle;
    struct queue_readings readings;
    handle->operations->read(handle, &readings);
    return skip_relays(readings.first_consumer);
}

bool queue_may_have_clients_here(const struct queue_definition *queue)
{
    return queue->owner || first_consumer(queue);
}

/* Those of this node's clients. */
#define FOR_EACH_CONSUMER(each, row)                                                               \
    for (const struct queue_consumer *(each) = first_consumer((row)->object); (each);              \
         (each) = skip_relays(TAILQ_NEXT((each), among_all)))

static struct consumer *consumer_of(const struct queue_consumer *subscribed)
{
    return CONTAINER_OF(subscribed, struct subscription, base)->consumer;
}

static json_t *get_consumer_details(const struct row *row)
{
    json_t *details = json_array();
    FOR_EACH_CONSUMER (each, row) {
        if (json_array_size(details) == MAX_CONSUMER_DETAILS)
            break;
        json_array_append_new(details,
                              shape_to_json(row->call, &consumer_shape, consumer_of(each)));
    }
    return details;
}

/* The variant asks for the exclusive one, and not the single active one. */
static json_t *get_sole_consumer_tag(const struct row *row)
{
    FOR_EACH_CONSUMER (each, row) {
        if (row->variant ? each->exclusive : each->activity == ACTIVITY_SINGLE)
            return json_from_bytes(consumer_of(each)->tag);
    }
    return json_null();
}

static json_t *get_exclusive_channel(const struct row *row)
{
    FOR_EACH_CONSUMER (each, row) {
        if (!each->exclusive)
            continue;
        g_autofree char *name = channel_name(consumer_of(each)->channel);
        return json_from_text(name);
    }
    return json_null();
}

static json_t *get_head_timestamp(const struct row *row)
{
    uint64_t timestamp = (uint64_t)rates_get_count(row);
    return timestamp ? json_integer((json_int_t)MIN(timestamp, INT64_MAX)) : json_null();
}

static json_t *get_owner(const struct row *row)
{
    const struct queue_definition *queue = row->object;
    const struct connection *owner =
        queue->owner ? g_hash_table_lookup(row->call->manage->subjects.connections, &queue->owner)
                     : NULL;
    return owner ? connection_summary(owner) : NULL;
}

#define QUEUE_COUNT(name, measure) COUNT_FIELD(name, SUBJECT_QUEUE, measure, 0)
#define STAT_DETAIL (FIELD_STAT | FIELD_DETAIL)
#define POOLED_DETAIL (STAT_DETAIL | FIELD_POOLED)

const struct field queue_stats_fields[] = {
    RATE_FIELDS("messages", SUBJECT_QUEUE, MEASURE_MESSAGES, FIELD_TOTAL),
    RATE_FIELDS("messages_ready", SUBJECT_QUEUE, MEASURE_READY, FIELD_TOTAL),
    RATE_FIELDS("messages_unacknowledged", SUBJECT_QUEUE, MEASURE_UNACKED, FIELD_TOTAL),
    MESSAGE_STATS_FIELD(SUBJECT_QUEUE, MEASURE_PUBLISH),
    QUEUE_COUNT("message_bytes", MEASURE_BYTES),
    QUEUE_COUNT("message_bytes_ready", MEASURE_READY_BYTES),
    QUEUE_COUNT("message_bytes_unacknowledged", MEASURE_UNACKED_BYTES),
    QUEUE_COUNT("message_bytes_persistent", MEASURE_PERSISTENT_BYTES),
    QUEUE_COUNT("messages_persistent", MEASURE_PERSISTENT),
    QUEUE_COUNT("messages_ram", MEASURE_RESIDENT),
    QUEUE_COUNT("messages_paged_out", MEASURE_PAGED_OUT),
    QUEUE_COUNT("memory", MEASURE_MEMORY),
    QUEUE_COUNT("consumers", MEASURE_CONSUMERS),
    QUEUE_COUNT("consumer_capacity", MEASURE_CAPACITY),
    QUEUE_COUNT("consumer_utilisation", MEASURE_CAPACITY),
    {"owner_pid_details", .json = get_owner, .flags = FIELD_POOLED},
    {"head_message_timestamp", .json = get_head_timestamp, .flags = STAT_DETAIL,
     .variant = MEASURE_VARIANT(SUBJECT_QUEUE, MEASURE_HEAD_TIMESTAMP)},
    {"exclusive_consumer_tag", .json = get_sole_consumer_tag, .flags = POOLED_DETAIL,
     .variant = true},
    {"exclusive_consumer_channel", .json = get_exclusive_channel, .flags = POOLED_DETAIL},
    {"single_active_consumer_tag", .json = get_sole_consumer_tag, .flags = POOLED_DETAIL},
    {"consumer_details", .json = get_consumer_details, .flags = POOLED_DETAIL},
    NO_PAIRS_FIELD("incoming"),
    NO_PAIRS_FIELD("deliveries"),
    {0},
};

const struct field exchange_stats_fields[] = {
    MESSAGE_STATS_FIELD(SUBJECT_EXCHANGE, MEASURE_PUBLISH_IN),
    NO_PAIRS_FIELD("incoming"),
    NO_PAIRS_FIELD("outgoing"),
    {0},
};

const struct field vhost_stats_fields[] = {
    RATE_FIELDS("messages", SUBJECT_VHOST, MEASURE_MESSAGES, 0),
    RATE_FIELDS("messages_ready", SUBJECT_VHOST, MEASURE_READY, 0),
    RATE_FIELDS("messages_unacknowledged", SUBJECT_VHOST, MEASURE_UNACKED, 0),
    RATE_FIELDS("recv_oct", SUBJECT_VHOST, MEASURE_RECV_OCT, 0),
    RATE_FIELDS("send_oct", SUBJECT_VHOST, MEASURE_SEND_OCT, 0),
    MESSAGE_STATS_FIELD(SUBJECT_VHOST, MEASURE_PUBLISH),
    {0},
};
