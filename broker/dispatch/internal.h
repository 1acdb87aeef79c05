/* internal.h: what dispatch's own files share. */
#pragma once

#include "broker/dispatch/dispatch.h"
#include "broker/route/router.h"

struct dispatch {
    struct catalog *catalog;
    struct catalog_observer observer;
    struct queue_host host;
    struct router router;
    struct buffer handles; /* the last route's */
    uint64_t last_serial;
    struct dispatch_counts counts;

    GHashTable *queues;   /* from an id to its struct local_queue */
    GHashTable *delays;   /* from an exchange's id to its struct delay_wheel */
    GHashTable *replies;  /* from a name to its struct reply_queue */
    GHashTable *outboxes; /* the set of struct outbox, some of which have outlived their queues */
    bool shutting_down, stopped;
};

/* Like dispatch_route(), for a delayed message that is due: each queue's inbox stands in for it. */
struct queue_list dispatch_route_due(struct dispatch *dispatch, struct exchange *exchange,
                                     const struct message *message);

/* Marks a message that nobody shares yet as arriving now. */
void dispatch_stamp(struct dispatch *dispatch, struct message *message);
