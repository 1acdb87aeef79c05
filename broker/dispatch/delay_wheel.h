/* delay_wheel.h: the messages that a delayed-message exchange holds, by when they are due.
 *
 * They wait in buckets of time, each a lane, so any number can be pending in bounded memory.
 * Far-off buckets are wide. Well before its time, a wide bucket is split into narrower ones; a
 * narrowest one is routed when its last millisecond has passed. */
#pragma once

#include "broker/dispatch/internal.h"

struct delay_wheel;

struct delay_wheel *delay_wheel_new(struct dispatch *dispatch, struct exchange *exchange,
                                    struct spool_group *group);

/* It supports publishing and syncing, and nothing else. */
struct queue_handle *delay_wheel_handle(struct delay_wheel *wheel);

/* Takes one of the exchange's recovered spools; false if it has no place for it. */
bool delay_wheel_adopt(struct delay_wheel *wheel, struct spool *recovered);

/* Ends its work and drops the caller's reference. Its messages are deleted, or else kept for the
 * next start. */
void delay_wheel_end(struct delay_wheel *wheel, bool delete_messages);
