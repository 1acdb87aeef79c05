/* channel.h: one channel's state, and the handlers of its methods.
 *
 * A handler that needs an answer from the catalog or a queue calls channel_wait(), and
 * channel_finish() when it has one. Meanwhile the channel's frames are put by, and the connection's
 * other channels go on. */
#pragma once

#include "broker/dispatch/sharding.h"
#include "broker/queue/unacked.h"
#include "broker/session/connection.h"

enum channel_state {
    CHANNEL_AWAITS_METHOD,
    CHANNEL_AWAITS_HEADER,
    CHANNEL_AWAITS_BODY,
    CHANNEL_CLOSING, /* we have sent channel.close */
    CHANNEL_REMOVED, /* it is freed at the end of the turn */
};

/* A message whose frames are still arriving. */
struct incoming {
    struct message *message;
    size_t body_size, body_room;
    bool mandatory;
    uint8_t exchange_size, routing_key_size;
    uint8_t names[2 * UINT8_MAX];
};

/* One request, put to a queue or to each shard of one in turn. */
struct inquiry {
    struct queue_request request;
    struct buffer queues; /* of references: struct queue_handle * */
    size_t next;
    bool is_asking, is_pending;
    struct consumer *consumer; /* for REQUEST_GET and REQUEST_CONSUME */
    void (*done)(struct channel *channel);
    void (*if_gone)(struct channel *channel);

    enum request_status status;
    uint64_t message_count, consumer_count;
};

struct channel {
    struct connection *connection;
    uint64_t id;
    uint16_t number;
    enum channel_state state;
    struct traffic traffic;

    /* The method at hand. */
    enum amqp_method_id method_id;
    bool no_wait, if_empty, if_unused;
    bool is_waiting, is_busy;
    struct slice subject; /* the name of its queue */
    uint64_t subject_id;
    struct change_waiter change;
    struct declaration *declaration;
    struct shard_setup *shard_setup;
    struct inquiry inquiry;
    struct buffer backlog; /* of frames */
    struct task catch_up;

    /* Publishing. */
    struct incoming incoming;
    struct {
        const struct exchange *exchange;
        const struct entry *topic_rule;
        uint64_t epoch;
    } permitted; /* to publish, for as long as the server's access_epoch is the same */
    struct confirms *confirms; /* in confirm mode */
    struct task send_confirms;
    struct transaction *transaction; /* in transaction mode */

    /* Consuming. */
    struct slice last_queue;
    GHashTable *consumers; /* by tag; NULL until there is one */
    struct reply_queue *replies;
    struct unacked unacked;
    uint64_t last_delivery_tag;
    uint16_t consumer_prefetch, shared_prefetch;
    size_t shared_unacked;
    struct task_list awaiting_credit; /* subscriptions held back by shared_prefetch */
    struct timer ack_timeout;

    struct task release;
};

typedef void method_handler(struct channel *channel, const struct amqp_method *method);

static inline const struct server_options *channel_server(const struct channel *channel)
{
    return &channel->connection->server->options;
}

static inline bool channel_is_open(const struct channel *channel)
{
    return channel->state < CHANNEL_CLOSING;
}

/* Counts are 32 bits wide on the wire. */
static inline uint32_t wire_count(uint64_t count)
{
    return (uint32_t)MIN(count, UINT32_MAX);
}

static inline void channel_send(struct channel *channel, const struct amqp_method *method)
{
    connection_send(channel->connection, channel->number, method);
}

static inline void channel_count(struct channel *channel, enum traffic_kind kind, uint64_t count)
{
    channel->traffic.counts[kind] += count;
    channel->connection->vhost->traffic.counts[kind] += count;
}

/* channel.c */
void channel_take_frame(struct connection *connection, const struct amqp_frame *frame);
void channel_remove(struct channel *channel);
void channel_wait(struct channel *channel);

/* As the API and events show it. Release it with g_free(). */
char *channel_name(const struct channel *channel);

/* Ends any wait, and sends the reply unless the method asked for none. */
void channel_finish(struct channel *channel, const struct amqp_method *reply);

/* Each closes the channel, or the connection if the code says so, blaming the method at hand. They
 * return false. */
COLD bool channel_fail(struct channel *channel, const struct amqp_refusal *refusal);
COLD bool channel_refuse(struct channel *channel, enum amqp_reply_code code, const char *format,
                         ...) G_GNUC_PRINTF(3, 4);

/* inquiry.c */

/* Fails the channel unless its user has that permission on the queue of this name. */
bool channel_check_queue_access(struct channel *channel, enum permission permission,
                                struct slice name);

/* Expands the name, checks the permission to read, and calls inquiry_find_queues(). */
const struct queue_definition *inquiry_find_queues_to_read(struct channel *channel,
                                                           struct slice name);

/* Finds the queue of this name, or the shards that make it up, as the next inquiry's. Fails the
 * channel if there is none, or if it is another connection's. */
const struct queue_definition *inquiry_find_queues(struct channel *channel, struct slice name);
void inquiry_add_queue(struct channel *channel, struct queue_handle *queue);
size_t inquiry_queue_count(const struct channel *channel);

/* Waits, and calls `done` with the totals, unless the queue has gone: that fails the channel. */
void inquiry_start(struct channel *channel, enum request_kind kind, void (*done)(struct channel *));
/* The same, but a queue that has gone or is condemned leads to `if_gone`. */
void inquiry_start_or(struct channel *channel, enum request_kind kind,
                      void (*done)(struct channel *), void (*if_gone)(struct channel *));
void inquiry_cancel(struct channel *channel);

/* Replaces an empty name by that of the last queue declared, or else fails the channel. */
bool channel_expand_queue_name(struct channel *channel, struct slice *name);
void channel_set_subject(struct channel *channel, struct slice name);
struct resource_text channel_describe_subject(const struct channel *channel);
void channel_refuse_missing_subject(struct channel *channel);

/* declaring.c */
method_handler on_exchange_declare, on_exchange_delete, on_exchange_binding;
method_handler on_queue_declare, on_queue_delete, on_queue_binding, on_queue_purge;
void declaration_forget(struct channel *channel);

/* incoming.c */
method_handler on_basic_publish;
void incoming_take_frame(struct channel *channel, const struct amqp_frame *frame);
void incoming_discard(struct channel *channel);

/* Counts memory that the connection holds outside any queue; fails the channel past the limit. */
bool channel_hold_bytes(struct channel *channel, size_t bytes);

/* publishing.c */
method_handler on_confirm_select;
/* For a bad message. As in RabbitMQ, a fault of its exchange comes first. */
void channel_refuse_publish(struct channel *channel, struct slice exchange,
                            const struct amqp_refusal *fault);
void channel_publish(struct channel *channel, struct message *message, bool mandatory);
void channel_enqueue(struct channel *channel, struct queue_list queues, struct message *message,
                     bool mandatory, struct confirms *confirms);
void channel_stop_confirms(struct channel *channel);

/* consuming.c */
method_handler on_basic_qos, on_basic_consume, on_basic_cancel, on_basic_get;
size_t channel_consumer_count(const struct channel *channel);
struct consumer *channel_find_consumer(const struct channel *channel, struct slice tag);
void channel_cancel_consumers(struct channel *channel);

/* settling.c */
method_handler on_settlement, on_basic_recover;
void channel_settle(const struct unacked_entry *entry, enum settlement settlement);
void channel_requeue_all(struct channel *channel);
void channel_on_ack_timeout(struct task *task);

/* transaction.c */
method_handler on_tx_select, on_tx_commit, on_tx_rollback;
void transaction_add_publish(struct channel *channel, struct queue_list queues,
                             struct message *message, bool mandatory);
void transaction_add_settlement(struct channel *channel, const struct unacked_entry *entry,
                                enum settlement settlement);
size_t transaction_publish_count(const struct transaction *transaction);
size_t transaction_settlement_count(const struct transaction *transaction);
void transaction_end(struct channel *channel);
