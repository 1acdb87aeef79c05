/* wishes.h: what a queue's type, arguments and policies ask for of its placement. */
#pragma once

#include "broker/catalog/definitions.h"
#include "broker/replica/peers.h"
#include "broker/replica/placement.h"

bool wishes_need_majority(const struct destination *destination);
bool wishes_sync_by_hand(const struct destination *destination);

/* The members that should hold replicas: those of `current` as far as it can, and then linked ones.
 * Only the result's members mean anything. */
struct placement wishes_replicas(struct peers *peers, const struct destination *destination,
                                 const struct placement *current);

/* For one that is being declared on this node. */
struct peer *wishes_first_leader(struct peers *peers, const struct destination *destination,
                                 const char *default_locator);

/* Of replicas, were there nodes enough. */
size_t wishes_count(const struct destination *destination, const struct placement *current);
