/* internal.h: what dispatch's own files share. */
#pragma once

#include "broker/dispatch/homes.h"
#include "broker/route/router.h"

struct dispatch {
    struct catalog *catalog;
    struct catalog_observer observer;
    struct queue_host host;
    struct router router;
    struct buffer handles; /* the last route's */
    uint64_t last_serial;
    struct dispatch_counts counts;

    struct dispatch_homes *homes; /* NULL on a standalone node */
    GHashTable *residents;        /* from an id to its struct resident */
    GHashTable *replies;          /* from a name to its struct reply_queue */
    GHashTable *outboxes; /* the set of struct outbox, some of which have outlived their queues */
    size_t unanswered_offers; /* by all forwarders, as is the next */
    uint64_t last_large_retry_ms;
    bool shutting_down, has_stopped_forwarding, stopped;
};

/* Like dispatch_route(), for a delayed message that is due: each queue's inbox stands in for it. */
struct queue_list dispatch_route_due(struct dispatch *dispatch, struct exchange *exchange,
                                     const struct message *message);

/* resident.c. Adopting returns false if the spool's owner is not here, or has no place for it. */
bool resident_adopt(struct dispatch *dispatch, struct spool *spool);
void resident_reconfigure(struct dispatch *dispatch, const struct destination *destination);
void resident_close_all(struct dispatch *dispatch);
