/* outbox.h: one queue's dead letters, from when they die until their targets have confirmed them.
 * They wait in a lane of their own: outside the queue's limits, and as durable as they were. */
#pragma once

#include "broker/dispatch/internal.h"
#include "broker/queue/lane.h"

struct outbox;

struct outbox *outbox_new(struct dispatch *dispatch, const struct queue_definition *queue,
                          const struct lane_owner *owner);
void outbox_adopt(struct outbox *outbox, struct spool *recovered);

/* Parks on_room, unless it is NULL, if dead letters come faster than they can be stored. */
void outbox_add(struct outbox *outbox, const struct queue_definition *queue,
                const struct message *message, enum death_reason reason, bool may_repeat,
                struct task *on_room);

bool outbox_is_empty(const struct outbox *outbox);

/* True when a refusing target has left so many waiting that their queue should take no more. */
bool outbox_is_backed_up(const struct outbox *outbox);

/* Its queue has been deleted. It sends what it can, and then frees itself. */
void outbox_release(struct outbox *outbox);

const struct vhost *outbox_vhost(const struct outbox *outbox);

/* Both free it. Closing keeps its messages for the next start. */
void outbox_delete(struct outbox *outbox);
void outbox_close(struct outbox *outbox);
