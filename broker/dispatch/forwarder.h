/* forwarder.h: moves messages that the broker holds into queues, without losing any.
 *
 * A message is settled in its spool only when every target has confirmed it. A target that refuses
 * is offered its messages again, in order, until it takes them; other targets get them once. */
#pragma once

#include "broker/dispatch/internal.h"
#include "broker/queue/lane.h"

struct forwarder;

/* Defers on_progress when it may have room again, has settled something, has got stuck, or is due
 * to retry. That task must also watch the spools, and begin with forwarder_retry(). */
struct forwarder *forwarder_new(struct dispatch *dispatch, struct task *on_progress,
                                bool sends_due);

/* Gives it up. Messages under way stay in their spools, which it never touches again. */
void forwarder_release(struct forwarder *forwarder);

bool forwarder_has_room(struct forwarder *forwarder);

/* True while messages wait for a target that has refused. */
bool forwarder_is_stuck(const struct forwarder *forwarder);
/* Likewise, but only if that was its latest answer. */
bool forwarder_is_refused(const struct forwarder *forwarder);

/* Offers refused messages again, if it is time. */
void forwarder_retry(struct forwarder *forwarder);

/* The lane's next message, if there is room for it and it is in memory; else NULL. */
const struct message *forwarder_peek(struct forwarder *forwarder, struct lane *lane,
                                     struct spool **spool);

/* Returns the message as its targets will get it. */
struct message *forwarder_copy(const struct forwarder *forwarder, const struct message *held);

struct forwarding {
    struct spool *spool;
    const struct message *head; /* its first ready message */
    struct queue_list queues;
    struct message *copy; /* from forwarder_copy(), to be taken; or NULL */
    size_t *under_way;    /* unless NULL, counts it for as long as the spool must exist */
};

/* Takes the head from its spool, and publishes it to the queues. */
void forwarder_send(struct forwarder *forwarder, const struct forwarding *forwarding);
