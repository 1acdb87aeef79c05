/* internal.h: how an exchange type plugs into the router. */
#pragma once

#include "broker/route/router.h"

struct routing {
    struct router *router;
    const struct message *message;
    bool matched; /* by the exchange at hand, whether or not the destination was new */
};

struct exchange_behaviour {
    /* Any of these three may be NULL. */
    void (*add)(struct binding *binding);
    void (*remove)(struct binding *binding);
    void (*free_index)(void *index);

    void (*match)(struct routing *routing, struct exchange *exchange, struct slice routing_key);
    bool takes_extra_keys; /* of the CC and BCC headers */
};

extern const struct exchange_behaviour direct_behaviour, topic_behaviour, headers_behaviour,
    consistent_hash_behaviour, modulus_hash_behaviour;

void routing_reach(struct routing *routing, struct destination *destination);

/* The bindings of one key or pattern. */
struct route_list {
    LIST_HEAD(, binding) all;
    uint64_t route_stamp; /* so that many CC keys cannot walk them many times */
};

static inline void routing_reach_all(struct routing *routing, struct route_list *bindings)
{
    if (bindings->route_stamp == routing->router->stamp)
        return;
    bindings->route_stamp = routing->router->stamp;
    const struct binding *binding;
    LIST_FOREACH (binding, &bindings->all, among_routes)
        routing_reach(routing, binding->destination);
}

/* A binding routes from when it is stored until its removal is. */
static inline bool binding_is_in_effect(const struct binding *binding)
{
    return binding->definition.state != DEFINITION_CREATING;
}
