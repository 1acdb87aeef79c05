/* destinations.h: what the routes for queues, exchanges and bindings share. */
#pragma once

#include "broker/manage/listing.h"

/* The objects are each a struct queue_definition, a struct exchange, and for bindings a struct
 * definition: that of a binding, or of a queue to stand for the default exchange's way to it. */
extern const struct shape queue_shape, exchange_shape, binding_shape;

/* Those that queues and exchanges both have. */
extern const struct field destination_fields[];

#define BINDING_ORDER "vhost,source,destination,routing_key,destination_type,properties_key"

/* Adds the queues or the exchanges of the path's {vhost}, or else of each that the caller may
 * enter. Some may not be active yet. */
void destinations_collect(const struct call *call, enum definition_kind kind,
                          struct snapshot *rows);

/* For a listing's `shows`: queues, exchanges and bindings all begin with a definition. */
bool row_is_active(const struct row *row);

/* For a listing's `expand`: adds the bindings that lead to a destination. */
void bindings_add_inbound(struct call *call, void *destination, struct snapshot *rows);

/* The {queue} or {exchange} of the path. Each answers 404 if there is none. */
struct queue_definition *queue_in_path(struct call *call);
struct exchange *exchange_in_path(struct call *call);
