/* forwarder.h: moves messages that the broker holds into queues, without losing any.
 *
 * A message is settled in its spool only when every target has confirmed it. A target that refuses
 * is offered its messages again, in order, until it takes them; other targets get them once. */
#pragma once

#include "broker/dispatch/internal.h"
#include "broker/queue/lane.h"

struct forwarder;

/* Defers on_progress when it may have room again, has settled something, or has got stuck. */
struct forwarder *forwarder_new(struct dispatch *dispatch, struct task *on_progress,
                                bool sends_due);

/* Gives it up. Messages under way stay in their spools, which it never touches again. */
void forwarder_release(struct forwarder *forwarder);

bool forwarder_has_room(struct forwarder *forwarder);

/* True while some target is refusing. */
bool forwarder_is_stuck(const struct forwarder *forwarder);

/* Takes `message`, which nobody shares yet and which stands for the one that the receipt claims,
 * and publishes it to the queues. */
void forwarder_send(struct forwarder *forwarder, struct spool *spool, struct spool_receipt receipt,
                    struct message *message, struct queue_list queues);

/* The lane's next message, if there is room for it and it is in memory; else NULL. */
const struct message *forwarder_peek(struct forwarder *forwarder, struct lane *lane,
                                     struct spool **spool);

/* Takes that message from its spool, and sends a copy. */
void forwarder_send_head(struct forwarder *forwarder, struct spool *spool,
                         const struct message *head, struct queue_list queues);
