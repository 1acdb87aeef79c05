/* router.h: from a message and an exchange to the queues that should get it. No I/O.
 * It keeps an index on each exchange, so it must hear of every binding that comes or goes. */
#pragma once

#include "broker/catalog/definitions.h"
#include "broker/message/message.h"

/* Zeroed, it is ready for use. */
struct router {
    uint64_t stamp;                   /* marks what the current message has reached */
    struct destination *recent_queue; /* the default exchange's */
    struct buffer targets, pending_exchanges;
    struct buffer frontiers[2]; /* for topic matching */
};

void router_free(struct router *router);

void router_add_binding(struct binding *binding);
void router_remove_binding(struct binding *binding);

/* For a queue that is about to go. */
static inline void router_forget_queue(struct router *router)
{
    router->recent_queue = NULL;
}

/* Frees the index of an exchange that is about to go. */
void router_forget_exchange(struct exchange *exchange);

/* Returns a buffer of struct destination *, each once, valid until the next call. They are queues,
 * and delayed-message exchanges that should hold the message for now. */
const struct buffer *router_route(struct router *router, struct exchange *exchange,
                                  const struct message *message);

/* What the x-delay header asks for; 0 if it is absent or not positive. */
uint64_t message_delay_ms(const struct message *message);
