/* queue.h: a queue on this node: its order, consumers, limits and expiry. Sessions see only its
 * handle. It runs on the loop, and does its work in slices at the end of each turn. */
#pragma once

#include "broker/catalog/queue_settings.h"
#include "broker/queue/handle.h"
#include "broker/store/group.h"
#include "lib/base/timetable.h"

enum death_reason {
    DEATH_REJECTED,
    DEATH_EXPIRED,
    DEATH_MAXLEN,
    DEATH_DELIVERY_LIMIT,
    DEATH_REASONS
};

/* What all queues share. Set the first three members, and zero the rest. */
struct queue_host {
    struct loop *loop;
    struct store *store;
    struct timetable *timetable;

    size_t drops_this_turn; /* bounded, however many queues have messages to expire */
    struct task start_turn;
};

/* The queue's calls to the layer above. Only on_unused() may call back into it. */
struct queue_observer {
    /* Keeps a dead letter, in the same store, until it can be routed. Parks on_room, unless it is
     * NULL, when the queue should stop sending them for now. */
    void (*on_dead_letter)(struct queue_observer *observer, const struct message *message,
                           enum death_reason reason, bool may_repeat, struct task *on_room);
    /* True while so many dead letters are stuck that the queue should refuse publishes. */
    bool (*is_backed_up)(struct queue_observer *observer);
    /* True while some dead letter has not been confirmed by its targets. */
    bool (*holds_dead_letters)(struct queue_observer *observer);
    /* It is time to delete an auto-delete or expiring queue. */
    void (*on_unused)(struct queue_observer *observer);
};

struct queue_options {
    uint64_t id;
    struct spool_group *group; /* or NULL */
    bool stored, auto_delete;
    const struct queue_settings *settings; /* copied; its slices are not used */
    struct queue_observer *observer;
    struct backlog *total; /* that it keeps its own added to, or NULL */
};

struct queue;

/* The caller holds one reference to its handle. */
struct queue *queue_new(struct queue_host *host, const struct queue_options *options);
struct queue_handle *queue_get_handle(struct queue *queue);

/* For a change of policy, which cannot alter its type, priorities or kind of consumers. */
void queue_reconfigure(struct queue *queue, const struct queue_settings *settings);

/* Returns whether it is empty while a consumer of ordinary priority could take more. Defers the
 * task, unless that is NULL, whenever this may have changed. */
bool queue_watch_demand(struct queue *queue, struct task *on_change);

/* Takes one of the queue's recovered spools; false if it has no place for it. */
bool queue_adopt(struct queue *queue, struct spool *recovered);

/* True until it has read what it needs before it may be published to. */
bool queue_is_recovering(const struct queue *queue);

/* True from on_unused() until it is used again. */
bool queue_is_unused(const struct queue *queue);

/* Its deletion has been submitted, so it takes no more requests: one would seem to renew it. */
void queue_condemn(struct queue *queue);

/* Each ends the queue's work and its calls to the observer, and drops the caller's reference.
 * Deleting also removes its messages, and ends its consumers and requests. Closing keeps the
 * messages for the next start, and tells no consumer or request. */
void queue_delete(struct queue *queue);
void queue_close(struct queue *queue);
