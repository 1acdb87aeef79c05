/* dispatch.h: the one way that a message gets from an exchange into queues.
 *
 * It gives each queue and delayed-message exchange in the catalog its working part and its handle.
 * Dead letters and delayed messages come back in from deferred tasks, never recursively. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/dispatch/confirms.h"
#include "broker/queue/queue.h"

#define REPLY_TO_NAME "amq.rabbitmq.reply-to"

struct dispatch;
struct dispatch_homes;

/* Hands the store's recovered spools to their queues, and deletes those of deleted queues.
 * `homes` is NULL on a standalone node. */
struct dispatch *dispatch_new(struct catalog *catalog, const struct queue_host *host,
                              struct dispatch_homes *homes);

/* True while a queue is still reading what it needs. Run the loop, but publish nothing. */
bool dispatch_is_recovering(const struct dispatch *dispatch);

/* From now on, a durable auto-delete queue survives losing its consumers. */
void dispatch_begin_shutdown(struct dispatch *dispatch);

/* Sends no more dead letters or delayed messages. Run the loop until dispatch_is_forwarding() is
 * false, or those that are on their way will be sent again after the next start. */
void dispatch_stop_forwarding(struct dispatch *dispatch);
bool dispatch_is_forwarding(const struct dispatch *dispatch);

/* Stops all queues and keeps their messages. Sessions must have ended. */
void dispatch_stop(struct dispatch *dispatch);

/* Once the workers are idle. */
void dispatch_free(struct dispatch *dispatch);

/* The result is valid until anything else is routed. */
struct queue_list dispatch_route(struct dispatch *dispatch, struct exchange *exchange,
                                 const struct message *message);

/* The struct destination * that the last route reached, without reply queues. */
const struct buffer *dispatch_last_targets(const struct dispatch *dispatch);

/* Marks a message that nobody shares yet as arriving now. */
void dispatch_stamp(struct dispatch *dispatch, struct message *message);

/* Gives a message that nobody shares yet to each queue. If `confirms` is not NULL, their answers
 * count towards its newest tag. on_room is parked if the publisher should pause. */
void dispatch_publish(struct dispatch *dispatch, struct queue_list queues, struct message *message,
                      struct confirms *confirms, struct task *on_room);

/* In a cluster, a queue runs only on its leader's node. */
bool dispatch_runs_here(const struct dispatch *dispatch, const struct destination *destination);

/* See queue_watch_demand(). False for a queue that does not run here; the watch ends with that. */
bool dispatch_watch_demand(struct dispatch *dispatch, const struct destination *queue,
                           struct task *on_change);

/* Since the node started. */
struct dispatch_counts {
    uint64_t dead_letters[DEATH_REASONS];
    uint64_t unroutable_dead_letters, cyclic_dead_letters; /* which were dropped */
};
const struct dispatch_counts *dispatch_get_counts(const struct dispatch *dispatch);

/* A private queue for direct reply-to, which the default exchange reaches by its name. */
struct reply_queue;
struct reply_queue *reply_queue_open(struct dispatch *dispatch, const struct vhost *vhost);
void reply_queue_close(struct reply_queue *replies);
struct slice reply_queue_name(const struct reply_queue *replies);
struct queue_handle *reply_queue_handle(const struct reply_queue *replies);

/* Borrows a handle for this turn. NULL unless a requester in this vhost is waiting for replies
 * under the name, or the name is from another node: then only asking the handle tells. */
struct queue_handle *reply_queue_find(const struct dispatch *dispatch, const struct vhost *vhost,
                                      struct slice name);

/* Deletes a recovered spool that has no owner if the catalog proves that right, or else warns. */
void dispatch_judge_orphan(const struct catalog *catalog, struct spool *spool);
