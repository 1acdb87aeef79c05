/* federation.h: a link from one upstream into a federated exchange or queue on this broker. */
#pragma once

#include "broker/link/link.h"

/* What both kinds share. */
struct federation {
    struct link link;
    json_t *upstream; /* its settings, with its name as the member "upstream" */
    json_t *local_uri;
    GStringChunk *storage;
    struct upstream_settings settings;
    struct destination *downstream;
    struct slice name, upstream_name; /* of the exchange or queue: here, and there */
    struct buffer headers;

    /* Deletes what it has made upstream if it is gone for good, and frees the kind's own. */
    void (*end)(struct federation *federation, bool is_for_good);
};

/* Returns a new array of the upstreams that the destination's policy asks for, each with the
 * members "upstream" and "creator" added. */
json_t *federation_upstreams(const struct catalog *catalog, const struct destination *destination);
bool federation_is_asked_for(const struct destination *destination);

/* Each takes a reference to the upstream, and borrows the destination until it is stopped. */
struct federation *federated_exchange_start(const struct link_host *host, json_t *upstream,
                                            struct destination *exchange);
struct federation *federated_queue_start(const struct link_host *host, json_t *upstream,
                                         struct destination *queue);
void federation_stop(struct federation *federation, bool is_for_good);

void federated_exchange_note_binding(struct federation *federation, const struct binding *binding,
                                     bool is_added);

/* For the two kinds. */
void federation_start(struct federation *federation, const struct link_kind *kind,
                      const struct link_host *host, json_t *upstream,
                      struct destination *downstream);
void federation_describe(const struct link *link, json_t *status);

/* Writes the link's properties: these, with federation->headers, and no user id unless trusted. */
void federation_set_properties(struct federation *federation, struct amqp_properties *properties);
