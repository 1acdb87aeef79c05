/* shares.h: the other members' parts in the figures of what the whole cluster has in common: its
 * totals, vhosts, exchanges and queues.
 *
 * Every node lists those from its own catalog, so each appears once whatever happens to its leader.
 * A share holds measures, their history and the FIELD_POOLED fields. Nothing idle has one. */
#pragma once

#include "broker/manage/call.h"

struct share {
    const struct share *next; /* of the same object */
    struct history history;
    struct slice measures, pooled;
};

struct shares *shares_new(void);
void shares_free(struct shares *shares);

/* A deputy's answer to a route with ROUTE_SHARES. */
void shares_reply(struct call *call);

/* Copies a part of such an answer. */
void shares_take(struct shares *shares, struct slice part);

/* NULL if there is none, or the call has gathered none. */
const struct share *shares_first(const struct call *call, enum subject subject, const void *object);

void share_read_measures(const struct share *share, struct measures *measures);

/* Takes this node's value of a pooled field, which may be NULL, and returns the cluster's. Arrays
 * are joined and integers added; otherwise the first that is not null counts. */
json_t *shares_pool(const struct share *first, const char *name, json_t *own);
