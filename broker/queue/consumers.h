/* consumers.h: whose turn it is among a queue's consumers.
 * The highest priority with credit goes first, and equals take turns. */
#pragma once

#include "broker/queue/handle.h"

TAILQ_HEAD(consumer_list, queue_consumer);

struct consumers {
    struct consumer_list all;       /* oldest first */
    struct consumer_list available; /* by priority, then turn: those that have not refused */
    size_t count;

    bool single_active;
    bool priority_takes_over; /* from a single active consumer */
    struct queue_consumer *active, *successor;
};

void consumers_init(struct consumers *consumers, bool single_active, bool priority_takes_over);

/* False if the consumer, or one that is there already, insists on being alone. */
bool consumers_add(struct consumers *consumers, struct queue_consumer *consumer);
void consumers_remove(struct consumers *consumers, struct queue_consumer *consumer);
void consumers_resume(struct consumers *consumers, struct queue_consumer *consumer);

/* The consumer to deliver to, or NULL if none has credit. */
struct queue_consumer *consumers_next(struct consumers *consumers);

/* Sends the consumer to the back of its priority. */
void consumers_end_turn(struct consumers *consumers, struct queue_consumer *consumer);

/* A successor waits until the queue calls this, when nothing is unacknowledged. */
void consumers_hand_over(struct consumers *consumers);
