/* death.h: turns a message into a dead letter, with the x-death family of headers. Pure. */
#pragma once

#include "broker/catalog/definitions.h"
#include "broker/queue/queue.h"

/* Returns the dead letter, addressed to the queue's dead-letter exchange. */
struct message *death_record(const struct message *message, const struct queue_definition *queue,
                             enum death_reason reason, uint64_t now_ms);

/* True if the dead letter has been in this queue before, and no consumer has rejected it since.
 * Nothing would stop it going round for ever. */
bool death_is_cycle(const struct message *dead_letter, struct slice queue);
