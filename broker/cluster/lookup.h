/* lookup.h: finds a node's address off the loop. */
#pragma once

#include "lib/base/worker.h"
#include "lib/net/address.h"

struct lookup;

/* `address` is NULL on failure. The lookup is gone afterwards. */
typedef void lookup_callback(void *context, const union address *address,
                             const struct error *error);

struct lookup *lookup_start(struct worker *worker, const char *host, uint16_t port,
                            lookup_callback *done, void *context);
void lookup_cancel(struct lookup *lookup);
