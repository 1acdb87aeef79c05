/* consumer.h: the session's side of a basic.consume or basic.get: credit, and writing deliveries.
 */
#pragma once

#include "broker/session/channel.h"

/* A consumer's tie to one queue. It has several if the queue is sharded. */
struct subscription {
    struct queue_consumer base;
    struct consumer *consumer;
    struct queue_handle *queue;
    struct task resume; /* waits in the list of whatever it lacks */
};

struct consumer {
    struct channel *channel;
    struct slice tag; /* empty for basic.get */
    struct slice queue_name, arguments;
    bool is_get, is_started, is_cancelled;
    uint16_t prefetch;
    uint64_t ack_timeout_ms;
    uint64_t shard_total; /* the ready messages of all shards, before a get */
    size_t unacked;
    struct task_list awaiting_credit;

    size_t subscription_count, ended_count;
    struct subscription subscriptions[];
};

/* Subscribes, once asked, to each queue of the channel's inquiry. `model` gives the options. */
struct consumer *consumer_new(struct channel *channel, const struct queue_consumer *model,
                              const struct queue_settings *settings);

/* For when a policy may have changed the timeout, also of what has been delivered already. */
void consumer_follow_settings(struct consumer *consumer, const struct queue_settings *settings);

/* Lets deliveries begin, now that the client knows the tag. Cancels it if its queues have gone. */
void consumer_start(struct consumer *consumer);

/* Stops deliveries. It is freed when the last of them has been settled. */
void consumer_cancel(struct consumer *consumer);

/* Gives back the credit of one delivery. */
void consumer_note_settled(struct consumer *consumer);
