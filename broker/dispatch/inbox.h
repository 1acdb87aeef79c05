/* inbox.h: the way into one queue for delayed messages that are due. Those that the queue refuses
 * wait here, in order, so that a full queue does not make the exchange late for the others. */
#pragma once

#include "broker/dispatch/internal.h"
#include "broker/queue/lane.h"

struct inbox;

struct inbox *inbox_new(struct dispatch *dispatch, struct queue_handle *queue,
                        const struct lane_owner *owner);
void inbox_adopt(struct inbox *inbox, struct spool *recovered);

/* It supports publishing, and nothing else. */
struct queue_handle *inbox_handle(struct inbox *inbox);

/* Before its queue ends. Drops the caller's reference. Its messages are deleted, or else kept for
 * the next start. */
void inbox_end(struct inbox *inbox, bool delete_messages);
