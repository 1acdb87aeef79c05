/* measures.h: every number that the API and the metrics report, read from the core as it is now.
 * A subject has those that make sense for it; the others are 0. */
#pragma once

#include "broker/manage/subjects.h"

/* The first part is sampled for rates. Its order gives each subject one unbroken run.
 * Members send each other these numbers, so a new measure goes last. */
enum measure {
    MEASURE_NONE,
    MEASURE_RECV_OCT,
    MEASURE_SEND_OCT,

    MEASURE_MESSAGES,
    MEASURE_READY,
    MEASURE_UNACKED,

    MEASURE_PUBLISH,
    MEASURE_DELIVER,
    MEASURE_DELIVER_NO_ACK,
    MEASURE_GET,
    MEASURE_GET_NO_ACK,
    MEASURE_GET_EMPTY,
    MEASURE_REDELIVER,
    MEASURE_ACK,
    MEASURE_DELIVER_GET,
    MEASURE_CONFIRM,
    MEASURE_RETURN_UNROUTABLE,
    MEASURE_DROP_UNROUTABLE,

    MEASURE_CONNECTION_CREATED,
    MEASURE_CONNECTION_CLOSED,
    MEASURE_CHANNEL_CREATED,
    MEASURE_CHANNEL_CLOSED,
    MEASURE_QUEUE_DECLARED,
    MEASURE_QUEUE_CREATED,
    MEASURE_QUEUE_DELETED,
    MEASURE_MEM_USED,
    MEASURE_FD_USED,
    MEASURE_CONNECTIONS,
    MEASURE_DISK_FREE,

    MEASURE_PUBLISH_IN,
    MEASURE_PUBLISH_OUT,

    /* Not sampled. */
    MEASURE_AWAIT_CONFIRM,
    MEASURE_ROUTE,
    MEASURE_BYTES,
    MEASURE_READY_BYTES,
    MEASURE_UNACKED_BYTES,
    MEASURE_CONSUMERS,
    MEASURE_CAPACITY,
    MEASURE_RECV_CNT,
    MEASURE_SEND_CNT,
    MEASURE_SEND_PEND,
    MEASURE_CHANNELS,
    MEASURE_UNCONFIRMED,
    MEASURE_UNCOMMITTED,
    MEASURE_ACKS_UNCOMMITTED,
    MEASURE_PREFETCH,
    MEASURE_GLOBAL_PREFETCH,
    MEASURE_QUEUES,
    MEASURE_EXCHANGES,
    MEASURE_VHOSTS,
    MEASURE_PUBLISHERS,
    MEASURE_LOGINS_ACCEPTED,
    MEASURE_LOGINS_REFUSED,
    MEASURE_DEAD_REJECTED,
    MEASURE_DEAD_EXPIRED,
    MEASURE_DEAD_MAXLEN,
    MEASURE_DEAD_DELIVERY_LIMIT,
    MEASURE_DEAD_UNROUTABLE,
    MEASURE_DEAD_CYCLIC,
    MEASURE_MEM_LIMIT,
    MEASURE_DISK_FREE_LIMIT,
    MEASURE_FD_TOTAL,
    MEASURE_MEM_ALARM,
    MEASURE_DISK_ALARM,
    MEASURE_STORE_FAILED,
    MEASURE_STORE_MEMORY,
    MEASURE_STORE_MEMORY_LIMIT,
    MEASURE_UPTIME_MS,
    MEASURE_BUSY_MS,

    /* A queue's storage, which measures_read() leaves out. */
    MEASURE_MEMORY,
    MEASURE_RESIDENT,
    MEASURE_PAGED_OUT,
    MEASURE_PERSISTENT,
    MEASURE_PERSISTENT_BYTES,
    MEASURE_HEAD_TIMESTAMP, /* 0 if there is none, or the head is on disk */

    /* A member's, which only the metrics read. */
    MEASURE_MEMBERS,
    MEASURE_MEMBERS_REACHABLE,
    MEASURE_MEMBERS_UNREACHABLE,
    MEASURE_ETCD_REACHABLE,
    MEASURE_IN_SERVICE,
    MEASURE_QUEUES_SHORT,
    MEASURE_QUEUES_UNAVAILABLE,
    MEASURES
};

struct measures {
    uint64_t of[MEASURES];
};

void measures_read(enum subject subject, void *object, struct measures *measures);
void measures_add_storage(const struct queue_definition *queue, struct measures *measures);
uint64_t measure_one(enum subject subject, void *object, enum measure measure);
