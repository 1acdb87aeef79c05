/* handle.h: all that a session may do with a queue.
 *
 * Answers come through callbacks, which may run before the call returns or any time later, so
 * nothing here depends on where the queue lives. A handle outlives its queue for as long as it is
 * referenced; the queue then seems empty, and swallows what is published to it. */
#pragma once

#include "broker/catalog/traffic.h"
#include "broker/message/message.h"
#include "lib/base/loop.h"

/* Hears, exactly once, the outcome of each publish that was left pending. */
struct confirmer {
    void (*resolve)(struct confirmer *confirmer, uint64_t tag, bool accepted);
};

struct publication {
    struct message *message;
    struct confirmer *confirmer; /* NULL if nobody waits for the message to be safe */
    uint64_t tag;
    struct task *on_room; /* parked if the publisher should pause, and deferred to resume it */
    /* If not NULL, holds a queue's copy with its policy's TTL, for the next queue to share. */
    struct message **stamped;
    bool is_forwarded; /* by the broker, which tries again if it is refused */
    bool is_due;       /* a delayed message, which a full queue keeps waiting instead */
};

enum publish_outcome {
    PUBLISH_ACCEPTED,
    PUBLISH_REFUSED,
    PUBLISH_PENDING
};

/* The claim to a delivered message. It is settled exactly once, and only the handle that gave it
 * knows what its members mean. */
struct receipt {
    uint64_t seq;
    uint32_t body_size;
    uint8_t lane;
    bool durable;
    bool was_delivered_before;
};

enum settlement {
    SETTLE_ACK,
    SETTLE_REJECT,
    SETTLE_REQUEUE,
    /* From a relay: its consumer does not acknowledge and now has it, or never saw it. */
    SETTLE_HANDED_ON,
    SETTLE_UNSEEN
};

struct delivery {
    struct message *message; /* borrowed */
    struct receipt receipt;  /* unused by a consumer that does not acknowledge */
    bool redelivered;
    uint64_t remaining; /* ready messages after this one; set for REQUEST_GET only */
};

/* A consumer is up, unless its queue has a single active one. */
enum activity {
    ACTIVITY_UP,
    ACTIVITY_WAITING,
    ACTIVITY_SINGLE
};

/* Embedded in the session's side of a subscription. Only on_ended() may call the handle. */
struct queue_consumer {
    /* After saying no, the consumer is not asked again until it calls resume(). */
    bool (*has_credit)(struct queue_consumer *consumer);
    /* How many deliveries its prefetch limits allow now. Unless that is SIZE_MAX, it calls resume()
     * when it may have become more. Only a proxy asks. */
    size_t (*count_credit)(struct queue_consumer *consumer);
    void (*deliver)(struct queue_consumer *consumer, const struct delivery *delivery);
    /* The queue was deleted, or cannot be reached. */
    void (*on_ended)(struct queue_consumer *consumer);
    /* May be NULL. Its activity has changed. */
    void (*on_activity)(struct queue_consumer *consumer);
    int64_t priority;
    bool exclusive, no_ack, ends_on_failover;
    bool outlasts_outage; /* it waits for a queue that cannot be reached, instead of ending */
    bool is_relay;        /* it stands for one behind a handle, and settles even with no_ack */

    /* The queue's. */
    bool is_attached, is_available;
    uint8_t activity;
    void *feed;
    TAILQ_ENTRY(queue_consumer) among_all, among_available;
};

enum request_kind {
    REQUEST_DECLARE, /* counts, and renews the queue's lease */
    REQUEST_COUNT,
    REQUEST_PURGE,
    REQUEST_GET,     /* one delivery to `consumer` if there is a message, before done() */
    REQUEST_CONSUME, /* attaches `consumer`; deliveries follow done() */
};

enum request_status {
    REQUEST_OK,
    REQUEST_EMPTY,
    REQUEST_IN_EXCLUSIVE_USE,
    REQUEST_QUEUE_GONE,
    REQUEST_QUEUE_CONDEMNED, /* it is as good as gone, but its deletion is still under way */
    REQUEST_UNREACHABLE
};

enum deletion_condition {
    DELETE_IF_EMPTY = 1,
    DELETE_IF_UNUSED = 2
};

struct queue_request {
    enum request_kind kind;
    /* Of a deletion that follows this count. A replicated queue that meets them is condemned. */
    uint8_t conditions;
    struct queue_consumer *consumer;
    void (*done)(struct queue_request *request);

    enum request_status status;
    uint64_t message_count; /* ready, or purged */
    uint64_t consumer_count;

    /* The queue's. */
    TAILQ_ENTRY(queue_request) link;
    void *feed;
};

struct queue_readings {
    struct backlog backlog;
    uint64_t consumers;
    /* Of those that use this handle; among_all leads to the others. Borrowed, as is the traffic. */
    const struct queue_consumer *first_consumer;
    bool has_consumer_with_credit;
    const struct traffic *traffic;
};

/* Where a queue's messages are, which takes longer to find out. */
struct queue_storage {
    uint64_t persistent, persistent_bytes;
    uint64_t resident, memory_bytes;
    const struct message *head; /* borrowed; NULL unless the next message is in memory */
};

struct queue_handle {
    const struct queue_operations *operations;
    size_t references;
};

struct queue_operations {
    enum publish_outcome (*publish)(struct queue_handle *queue,
                                    const struct publication *publication);
    /* Resolves, like a publish, once all settlements so far are safe, or may have been lost. */
    enum publish_outcome (*sync)(struct queue_handle *queue, struct confirmer *confirmer,
                                 uint64_t tag);
    void (*request)(struct queue_handle *queue, struct queue_request *request);
    /* For a request that is not done yet; then it never will be. */
    void (*withdraw)(struct queue_handle *queue, struct queue_request *request);
    /* The consumer has credit again. */
    void (*resume)(struct queue_handle *queue, struct queue_consumer *consumer);
    /* No callback reaches the consumer afterwards. Its receipts stay valid. */
    void (*cancel)(struct queue_handle *queue, struct queue_consumer *consumer);
    void (*settle)(struct queue_handle *queue, struct receipt receipt, enum settlement settlement);
    /* May be NULL. The queue has taken the message back, so settling it would do nothing. */
    bool (*has_revoked)(struct queue_handle *queue, struct receipt receipt);
    void (*read)(struct queue_handle *queue, struct queue_readings *readings);
    void (*read_storage)(struct queue_handle *queue, struct queue_storage *storage);
    void (*free)(struct queue_handle *queue);
};

/* Borrowed handles. */
struct queue_list {
    struct queue_handle *const *handles;
    size_t count;
};

static inline struct queue_list queue_list_of(const struct buffer *handles)
{
    return (struct queue_list){(const void *)buffer_slice(handles).data,
                               BUFFER_COUNT(handles, struct queue_handle *)};
}

static inline struct queue_handle *queue_handle_ref(struct queue_handle *handle)
{
    handle->references++;
    return handle;
}

static inline void queue_handle_unref(struct queue_handle *handle)
{
    if (--handle->references == 0)
        handle->operations->free(handle);
}
