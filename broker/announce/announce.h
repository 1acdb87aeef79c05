/* announce.h: the broker's own messages, on amq.rabbitmq.event, .log and .trace.
 *
 * Runs on the loop. A message is made only if its exchange has a binding, and is published at most
 * once, from a deferred task. */
#pragma once

#include "broker/node/alarms.h"
#include "broker/session/server.h"

struct announcer;

/* Observes the server and its catalog from now on. */
struct announcer *announcer_open(struct server *server);

/* Publishes what still waits, and frees it. After server_close() and before dispatch_stop(). */
void announcer_close(struct announcer *announcer);

/* Announces the alarms that have been raised or cleared since the last call. */
void announcer_note_alarms(struct announcer *announcer, const struct alarms *alarms);
