#include "broker/manage/measures.h"

#include "broker/manage/internal.h"
#include "lib/base/clock.h"

enum {
    NS_PER_MS = 1000 * 1000
};

static void add_traffic(uint64_t *of, const struct traffic *traffic)
{
    static const enum measure measure_of[TRAFFIC_KINDS] = {
        [TRAFFIC_PUBLISH] = MEASURE_PUBLISH,
        [TRAFFIC_DELIVER] = MEASURE_DELIVER,
        [TRAFFIC_DELIVER_NO_ACK] = MEASURE_DELIVER_NO_ACK,
        [TRAFFIC_GET] = MEASURE_GET,
        [TRAFFIC_GET_NO_ACK] = MEASURE_GET_NO_ACK,
        [TRAFFIC_GET_EMPTY] = MEASURE_GET_EMPTY,
        [TRAFFIC_REDELIVER] = MEASURE_REDELIVER,
        [TRAFFIC_ACK] = MEASURE_ACK,
        [TRAFFIC_AWAIT_CONFIRM] = MEASURE_AWAIT_CONFIRM,
        [TRAFFIC_CONFIRM] = MEASURE_CONFIRM,
        [TRAFFIC_ROUTE] = MEASURE_ROUTE,
        [TRAFFIC_RETURN_UNROUTABLE] = MEASURE_RETURN_UNROUTABLE,
        [TRAFFIC_DROP_UNROUTABLE] = MEASURE_DROP_UNROUTABLE,
    };
    for (enum traffic_kind kind = 0; kind < TRAFFIC_KINDS; kind++)
        of[measure_of[kind]] += traffic->counts[kind];
    of[MEASURE_DELIVER_GET] =
        of[MEASURE_DELIVER] + of[MEASURE_DELIVER_NO_ACK] + of[MEASURE_GET] + of[MEASURE_GET_NO_ACK];
}

static void add_backlog(uint64_t *of, const struct backlog *backlog)
{
    of[MEASURE_READY] += backlog->ready;
    of[MEASURE_UNACKED] += backlog->unacknowledged;
    of[MEASURE_MESSAGES] += backlog->ready + backlog->unacknowledged;
    of[MEASURE_READY_BYTES] += backlog->ready_bytes;
    of[MEASURE_UNACKED_BYTES] += backlog->unacknowledged_bytes;
    of[MEASURE_BYTES] += backlog->ready_bytes + backlog->unacknowledged_bytes;
}

static void add_vhost(uint64_t *of, void *object)
{
    const struct vhost *vhost = object;
    add_traffic(of, &vhost->traffic);
    add_backlog(of, &vhost->backlog);
    of[MEASURE_RECV_OCT] += vhost->bytes_received;
    of[MEASURE_SEND_OCT] += vhost->bytes_sent;
    of[MEASURE_QUEUES] += g_hash_table_size(vhost->queues);
    of[MEASURE_EXCHANGES] += g_hash_table_size(vhost->exchanges);
    of[MEASURE_VHOSTS]++;
}

static void read_exchange(uint64_t *of, void *object)
{
    const struct exchange *exchange = object;
    of[MEASURE_PUBLISH_IN] = exchange->publish_in;
    of[MEASURE_PUBLISH_OUT] = exchange->publish_out;
}

static void read_queue(uint64_t *of, void *object)
{
    struct queue_handle *handle = ((struct queue_definition *)object)->base.handle;
    struct queue_readings readings;
    handle->operations->read(handle, &readings);
    add_traffic(of, readings.traffic);
    add_backlog(of, &readings.backlog);
    of[MEASURE_CONSUMERS] = readings.consumers;
    of[MEASURE_CAPACITY] = readings.has_consumer_with_credit;
}

void measures_add_storage(const struct queue_definition *queue, struct measures *measures)
{
    uint64_t *of = measures->of;
    struct queue_storage storage;
    queue->base.handle->operations->read_storage(queue->base.handle, &storage);
    of[MEASURE_MEMORY] = sizeof(*queue) + storage.memory_bytes;
    of[MEASURE_RESIDENT] = MIN(storage.resident, of[MEASURE_MESSAGES]);
    of[MEASURE_PAGED_OUT] = of[MEASURE_MESSAGES] - of[MEASURE_RESIDENT];
    of[MEASURE_PERSISTENT] = storage.persistent;
    of[MEASURE_PERSISTENT_BYTES] = storage.persistent_bytes;
    if (storage.head) {
        struct reader timestamp = reader_of(message_property(storage.head, AMQP_TIMESTAMP));
        of[MEASURE_HEAD_TIMESTAMP] = read_u64(&timestamp);
    }
}

static void read_connection(uint64_t *of, void *object)
{
    const struct connection *connection = object;
    of[MEASURE_RECV_OCT] = stream_bytes_received(connection->stream);
    of[MEASURE_SEND_OCT] = stream_bytes_sent(connection->stream);
    of[MEASURE_RECV_CNT] = stream_read_count(connection->stream);
    of[MEASURE_SEND_CNT] = stream_write_count(connection->stream);
    of[MEASURE_SEND_PEND] = stream_pending(connection->stream);
    of[MEASURE_CHANNELS] = g_hash_table_size(connection->channels);
}

static void read_channel(uint64_t *of, void *object)
{
    const struct channel *channel = object;
    add_traffic(of, &channel->traffic);
    of[MEASURE_UNACKED] = unacked_count(&channel->unacked);
    of[MEASURE_CONSUMERS] = channel_consumer_count(channel);
    of[MEASURE_UNCONFIRMED] = channel->confirms ? confirms_outstanding(channel->confirms) : 0;
    of[MEASURE_PREFETCH] = channel->consumer_prefetch;
    of[MEASURE_GLOBAL_PREFETCH] = channel->shared_prefetch;
    if (channel->transaction) {
        of[MEASURE_UNCOMMITTED] = transaction_publish_count(channel->transaction);
        of[MEASURE_ACKS_UNCOMMITTED] = transaction_settlement_count(channel->transaction);
    }
}

static void read_sessions(uint64_t *of, const struct server_counts *counts)
{
    add_traffic(of, &counts->of_deleted_vhosts);
    of[MEASURE_RECV_OCT] = counts->bytes_received;
    of[MEASURE_SEND_OCT] = counts->bytes_sent;
    of[MEASURE_CONNECTION_CREATED] = counts->connections_opened;
    of[MEASURE_CONNECTION_CLOSED] = counts->connections_closed;
    of[MEASURE_CONNECTIONS] = counts->connections_opened - counts->connections_closed;
    of[MEASURE_CHANNEL_CREATED] = counts->channels_opened;
    of[MEASURE_CHANNEL_CLOSED] = counts->channels_closed;
    of[MEASURE_CHANNELS] = counts->channels_opened - counts->channels_closed;
    of[MEASURE_CONSUMERS] = counts->consumers;
    of[MEASURE_PUBLISHERS] = counts->publishers;
    of[MEASURE_LOGINS_ACCEPTED] = counts->logins_accepted;
    of[MEASURE_LOGINS_REFUSED] = counts->logins_refused;
}

static void read_application(uint64_t *of, const struct manage_app *app)
{
    CATALOG_EACH_ENTRY (entry, app->catalog, DEFINITION_VHOST, SLICE(""))
        add_vhost(of, AS_VHOST(entry));
    read_sessions(of, server_get_counts(app->server));

    const struct catalog_counts *catalog = catalog_get_counts(app->catalog);
    of[MEASURE_QUEUE_DECLARED] = catalog->queues_declared;
    of[MEASURE_QUEUE_CREATED] = catalog->queues_created;
    of[MEASURE_QUEUE_DELETED] = catalog->queues_deleted;

    const struct dispatch_counts *dispatch = dispatch_get_counts(app->dispatch);
    of[MEASURE_DEAD_REJECTED] = dispatch->dead_letters[DEATH_REJECTED];
    of[MEASURE_DEAD_EXPIRED] = dispatch->dead_letters[DEATH_EXPIRED];
    of[MEASURE_DEAD_MAXLEN] = dispatch->dead_letters[DEATH_MAXLEN];
    of[MEASURE_DEAD_DELIVERY_LIMIT] = dispatch->dead_letters[DEATH_DELIVERY_LIMIT];
    of[MEASURE_DEAD_UNROUTABLE] = dispatch->unroutable_dead_letters;
    of[MEASURE_DEAD_CYCLIC] = dispatch->cyclic_dead_letters;
    of[MEASURE_STORE_FAILED] = store_has_failed(app->store);
    of[MEASURE_STORE_MEMORY] = store_resident_bytes(app->store);
}

static void read_node(uint64_t *of, void *object)
{
    const struct manage *manage = object;
    const struct manage_host *host = &manage->host;
    if (manage->app.catalog)
        read_application(of, &manage->app);
    of[MEASURE_MEM_USED] = machine_memory_used(host->machine);
    of[MEASURE_DISK_FREE] = machine_disk_free(host->machine);
    of[MEASURE_FD_USED] = machine_descriptors_open(host->machine);
    of[MEASURE_FD_TOTAL] = machine_descriptors_max();
    of[MEASURE_MEM_LIMIT] = host->alarms->watermark;
    of[MEASURE_DISK_FREE_LIMIT] = host->alarms->disk_free_limit;
    of[MEASURE_MEM_ALARM] = host->alarms->memory;
    of[MEASURE_DISK_ALARM] = host->alarms->disk;
    of[MEASURE_STORE_MEMORY_LIMIT] = host->alarms->queue_memory_limit;
    of[MEASURE_UPTIME_MS] = life_uptime_ms(host->life);
    of[MEASURE_BUSY_MS] = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_MS;
}

void measures_read(enum subject subject, void *object, struct measures *measures)
{
    static void (*const readers[SUBJECTS])(uint64_t * of, void *object) = {
        [SUBJECT_NODE] = read_node,
        [SUBJECT_VHOST] = add_vhost,
        [SUBJECT_EXCHANGE] = read_exchange,
        [SUBJECT_QUEUE] = read_queue,
        [SUBJECT_CONNECTION] = read_connection,
        [SUBJECT_CHANNEL] = read_channel,
    };
    *measures = (struct measures){0};
    readers[subject](measures->of, object);
}

uint64_t measure_one(enum subject subject, void *object, enum measure measure)
{
    struct measures measures;
    measures_read(subject, object, &measures);
    if (subject == SUBJECT_QUEUE && measure >= MEASURE_MEMORY)
        measures_add_storage(object, &measures);
    return measures.of[measure];
}
