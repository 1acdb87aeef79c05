/* homes.h: where a cluster takes over the question of where queues and delayed messages live.
 * Without it, dispatch runs every one of them here. */
#pragma once

#include "broker/dispatch/dispatch.h"

/* "Destination" here means a queue or a delayed-message exchange. */
struct dispatch_homes {
    /* Before any other call. */
    void (*begin)(struct dispatch_homes *homes, struct dispatch *dispatch);
    /* Sets the destination's handle. */
    void (*open)(struct dispatch_homes *homes, struct destination *destination);
    /* Takes a recovered spool; false if its owner has not been opened. */
    bool (*claim)(struct dispatch_homes *homes, struct spool *spool);
    /* All that existed at the start has been opened and claimed. */
    void (*recovered)(struct dispatch_homes *homes);
    /* Its policies have changed. */
    void (*review)(struct dispatch_homes *homes, struct destination *destination);
    /* Of a replicated queue that runs here, and that dispatch would otherwise delete now. */
    void (*unused)(struct dispatch_homes *homes, struct destination *destination);
    /* False while this node may lack a binding. */
    bool (*may_route)(struct dispatch_homes *homes);
    void (*remove)(struct dispatch_homes *homes, struct destination *destination);
    /* Stops everything, and keeps the messages. */
    void (*stop)(struct dispatch_homes *homes);

    /* What this node's reply addresses have before their random part: at most 18 bytes. */
    const char *reply_prefix;
    /* Borrows a handle for this turn; NULL unless the address may be another node's. */
    struct queue_handle *(*find_reply)(struct dispatch_homes *homes, const struct vhost *vhost,
                                       struct slice name);
};

/* In a cluster. Only a transient queue lives and dies with its node. */
static inline bool destination_is_replicated(const struct destination *destination)
{
    return destination->durable || !destination_is_queue(destination);
}

/* Runs a destination on this node, with the spools of its group if it has one. Returns its own
 * handle, borrowed until it is stopped. */
struct queue_handle *dispatch_start_here(struct dispatch *dispatch, struct destination *destination,
                                         struct spool_group *group);
void dispatch_stop_here(struct dispatch *dispatch, const struct destination *destination,
                        bool delete_messages);

/* For one that runs here: whether it is still reading what it needs before it may be published to,
 * whether it is still unused, and the handle for its publications that are due. */
bool dispatch_is_starting(const struct dispatch *dispatch, const struct destination *destination);
bool dispatch_is_unused(const struct dispatch *dispatch, const struct destination *destination);
struct queue_handle *dispatch_handle_for_due(struct dispatch *dispatch,
                                             const struct destination *destination);
