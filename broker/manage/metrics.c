#include "broker/manage/metrics.h"

#define METRICS(...) ((const struct metric[]){__VA_ARGS__, {0}})
#define ONE(name, measure, help)                                                                   \
    {                                                                                              \
        name, help, MEASURE_##measure, MEASURE_NONE                                                \
    }
#define SUMMED(name, measure, help)                                                                \
    {                                                                                              \
        name, help, MEASURE_##measure, MEASURE_##measure                                           \
    }

#define DELIVERY_METRICS(of)                                                                       \
    METRICS(SUMMED(of "_messages_delivered_ack_total", DELIVER, "Deliveries that need an ack"),    \
            SUMMED(of "_messages_delivered_total", DELIVER_NO_ACK, "Deliveries that need no ack"), \
            SUMMED(of "_get_ack_total", GET, "Messages got that need an ack"),                     \
            SUMMED(of "_get_total", GET_NO_ACK, "Messages got that need no ack"),                  \
            SUMMED(of "_get_empty_total", GET_EMPTY, "Gets that found no message"),                \
            SUMMED(of "_messages_redelivered_total", REDELIVER, "Messages delivered again"),       \
            SUMMED(of "_messages_acked_total", ACK, "Messages acknowledged"))

/* clang-format off */
const struct metric_family metric_families[] = {
    {"connection_churn_metrics", "rabbitmq_", SUBJECT_NODE, NULL, METRICS(
        ONE("connections_opened_total", CONNECTION_CREATED, "Connections opened"),
        ONE("connections_closed_total", CONNECTION_CLOSED, "Connections closed"),
        ONE("channels_opened_total", CHANNEL_CREATED, "Channels opened"),
        ONE("channels_closed_total", CHANNEL_CLOSED, "Channels closed"),
        ONE("queues_declared_total", QUEUE_DECLARED, "Declarations of queues, new or not"),
        ONE("queues_created_total", QUEUE_CREATED, "Queues created"),
        ONE("queues_deleted_total", QUEUE_DELETED, "Queues deleted"))},
    {"node_coarse_metrics", "rabbitmq_", SUBJECT_NODE, NULL, METRICS(
        ONE("process_open_fds", FD_USED, "Open file descriptors"),
        ONE("process_resident_memory_bytes", MEM_USED, "Resident memory that no file backs"),
        ONE("disk_space_available_bytes", DISK_FREE, "Free space for the data directory"))},
    {"node_metrics", "rabbitmq_", SUBJECT_NODE, NULL, METRICS(
        ONE("process_max_fds", FD_TOTAL, "The limit on file descriptors"),
        ONE("resident_memory_limit_bytes", MEM_LIMIT, "The memory alarm's threshold"),
        ONE("disk_space_available_limit_bytes", DISK_FREE_LIMIT, "The disk alarm's threshold"),
        ONE("erlang_uptime_seconds", UPTIME_MS, "Time since the process started"))},
    {"auth_attempt_metrics", "rabbitmq_", SUBJECT_NODE, NULL, METRICS(
        ONE("auth_attempts_succeeded_total", LOGINS_ACCEPTED, "Logins accepted, AMQP and HTTP"),
        ONE("auth_attempts_failed_total", LOGINS_REFUSED, "Logins refused, AMQP and HTTP"))},
    {NULL, "rabbitmq_", SUBJECT_NODE, NULL, METRICS(
        ONE("connections", CONNECTIONS, "Open connections"),
        ONE("channels", CHANNELS, "Open channels"),
        ONE("consumers", CONSUMERS, "Consumers"),
        ONE("queues", QUEUES, "Queues"),
        ONE("alarms_memory_used_watermark", MEM_ALARM, "1 during a memory alarm"),
        ONE("alarms_free_disk_space_watermark", DISK_ALARM, "1 during a disk alarm"))},
    {NULL, "rabbitmq_global_", SUBJECT_NODE, METRICS_PROTOCOL_LABEL, METRICS(
        ONE("publishers", PUBLISHERS, "Open channels that have published"),
        ONE("consumers", CONSUMERS, "Consumers"))},
    {NULL, "rabbitmq_global_messages_", SUBJECT_NODE, METRICS_PROTOCOL_LABEL, METRICS(
        ONE("received_total", PUBLISH, "Messages published"),
        ONE("received_confirm_total", AWAIT_CONFIRM, "Messages published in confirm mode"),
        ONE("confirmed_total", CONFIRM, "Messages confirmed"),
        ONE("routed_total", ROUTE, "Messages routed, once for each queue reached"),
        ONE("unroutable_dropped_total", DROP_UNROUTABLE, "Unroutable messages dropped"),
        ONE("unroutable_returned_total", RETURN_UNROUTABLE, "Unroutable messages returned"),
        ONE("delivered_total", DELIVER_GET, "Messages delivered or got"),
        ONE("delivered_consume_manual_ack_total", DELIVER, "Deliveries that need an ack"),
        ONE("delivered_consume_auto_ack_total", DELIVER_NO_ACK, "Deliveries that need no ack"),
        ONE("delivered_get_manual_ack_total", GET, "Messages got that need an ack"),
        ONE("delivered_get_auto_ack_total", GET_NO_ACK, "Messages got that need no ack"),
        ONE("get_empty_total", GET_EMPTY, "Gets that found no message"),
        ONE("redelivered_total", REDELIVER, "Messages delivered again"),
        ONE("acknowledged_total", ACK, "Messages acknowledged"))},
    {NULL, "rabbitmq_global_messages_dead_lettered_", SUBJECT_NODE, NULL, METRICS(
        ONE("rejected_total", DEAD_REJECTED, "Dead letters that were rejected"),
        ONE("expired_total", DEAD_EXPIRED, "Dead letters that expired"),
        ONE("maxlen_total", DEAD_MAXLEN, "Dead letters that were over a length limit"),
        ONE("delivery_limit_total", DEAD_DELIVERY_LIMIT, "Dead letters that were returned too often"))},
    {NULL, "warren_", SUBJECT_NODE, NULL, METRICS(
        ONE("dead_letters_unroutable_total", DEAD_UNROUTABLE, "Dead letters dropped for want of a queue"),
        ONE("dead_letters_cyclic_total", DEAD_CYCLIC, "Dead letters dropped to end a cycle"),
        ONE("loop_busy_seconds_total", BUSY_MS, "Processor time of the loop; a rate near 1 is the node's limit"),
        ONE("message_memory_bytes", STORE_MEMORY, "Memory that messages in queues take"),
        ONE("message_memory_limit_bytes", STORE_MEMORY_LIMIT, "The limit on that, kept by paging out"),
        ONE("store_failed", STORE_FAILED, "1 if a sync has failed, so that nothing becomes durable"),
        ONE("vhosts", VHOSTS, "Virtual hosts"),
        ONE("exchanges", EXCHANGES, "Exchanges"))},
    {NULL, "rabbitmq_", SUBJECT_NODE, NULL, METRICS(
        ONE("unreachable_cluster_peers_count", MEMBERS_UNREACHABLE, "Members to which this node has no link"))},
    {NULL, "warren_cluster_", SUBJECT_NODE, NULL, METRICS(
        ONE("members", MEMBERS, "Members of the cluster"),
        ONE("members_reachable", MEMBERS_REACHABLE, "This node, and the members to which it has a link"),
        ONE("etcd_reachable", ETCD_REACHABLE, "1 if etcd answers this node and can be believed"),
        ONE("in_service", IN_SERVICE, "0 while this node is drained, paused or a partition's loser"),
        ONE("queues_short_of_replicas", QUEUES_SHORT, "Queues led here with a replica that is down or behind"),
        ONE("queues_unavailable", QUEUES_UNAVAILABLE, "Queues of the cluster that this node cannot use"))},

    {"queue_coarse_metrics", "rabbitmq_", SUBJECT_QUEUE, NULL, METRICS(
        SUMMED("queue_messages", MESSAGES, "Messages, ready or unacknowledged"),
        SUMMED("queue_messages_ready", READY, "Messages ready for delivery"),
        SUMMED("queue_messages_unacked", UNACKED, "Messages delivered and not yet acknowledged"))},
    {"queue_consumer_count", "rabbitmq_", SUBJECT_QUEUE, NULL, METRICS(
        SUMMED("queue_consumers", CONSUMERS, "Consumers"))},
    {"queue_metrics", "rabbitmq_", SUBJECT_QUEUE, NULL, METRICS(
        SUMMED("queue_messages_bytes", BYTES, "Size of the bodies of all messages"),
        SUMMED("queue_messages_ready_bytes", READY_BYTES, "Size of the bodies of ready messages"),
        SUMMED("queue_messages_unacked_bytes", UNACKED_BYTES, "Size of unacknowledged bodies"),
        ONE("queue_messages_persistent", PERSISTENT, "Messages that survive a restart"),
        ONE("queue_messages_ram", RESIDENT, "Messages in memory"),
        ONE("queue_messages_paged_out", PAGED_OUT, "Messages only on disk"),
        ONE("queue_process_memory_bytes", MEMORY, "Memory of the queue and its messages"),
        ONE("queue_consumer_utilisation", CAPACITY, "1 if a consumer could take a message now"),
        ONE("queue_head_message_timestamp", HEAD_TIMESTAMP, "The next message's timestamp, if it is in memory"))},
    {"queue_exchange_metrics", "rabbitmq_", SUBJECT_QUEUE, NULL, METRICS(
        {"queue_messages_published_total", "Messages enqueued", MEASURE_PUBLISH, MEASURE_ROUTE})},
    {"queue_delivery_metrics", "rabbitmq_", SUBJECT_QUEUE, NULL, DELIVERY_METRICS("queue")},
    {"exchange_metrics", "rabbitmq_", SUBJECT_EXCHANGE, NULL, METRICS(
        {"exchange_messages_published_total", "Messages published", MEASURE_PUBLISH_IN, MEASURE_PUBLISH})},
    {"connection_coarse_metrics", "rabbitmq_", SUBJECT_CONNECTION, NULL, METRICS(
        SUMMED("connection_incoming_bytes_total", RECV_OCT, "Bytes received"),
        SUMMED("connection_outgoing_bytes_total", SEND_OCT, "Bytes sent"))},
    {"connection_metrics", "rabbitmq_", SUBJECT_CONNECTION, NULL, METRICS(
        SUMMED("connection_channels", CHANNELS, "Open channels"))},
    {"channel_metrics", "rabbitmq_", SUBJECT_CHANNEL, NULL, METRICS(
        SUMMED("channel_consumers", CONSUMERS, "Consumers"),
        SUMMED("channel_messages_unacked", UNACKED, "Messages delivered and not yet acknowledged"),
        ONE("channel_messages_unconfirmed", UNCONFIRMED, "Messages published and not yet confirmed"),
        ONE("channel_messages_uncommitted", UNCOMMITTED, "Messages published and not yet committed"),
        ONE("channel_acks_uncommitted", ACKS_UNCOMMITTED, "Acknowledgements not yet committed"),
        ONE("consumer_prefetch", PREFETCH, "The prefetch count for new consumers"),
        ONE("channel_prefetch", GLOBAL_PREFETCH, "The prefetch count for the whole channel"))},
    {"channel_exchange_metrics", "rabbitmq_", SUBJECT_CHANNEL, NULL, METRICS(
        SUMMED("channel_messages_published_total", PUBLISH, "Messages published"),
        SUMMED("channel_messages_confirmed_total", CONFIRM, "Messages confirmed"),
        SUMMED("channel_messages_unroutable_returned_total", RETURN_UNROUTABLE, "Unroutable messages returned"),
        SUMMED("channel_messages_unroutable_dropped_total", DROP_UNROUTABLE, "Unroutable messages dropped"))},
    {"channel_queue_metrics", "rabbitmq_", SUBJECT_CHANNEL, NULL, DELIVERY_METRICS("channel")},
    {0},
};
/* clang-format on */
