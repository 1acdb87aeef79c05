/* census.h: how many connections and channels each user and vhost has on the other members, so that
 * their limits hold for the whole cluster. A member's counts lapse with its link. */
#pragma once

#include "broker/catalog/entry.h"
#include "broker/cluster/mesh.h"

struct census;

struct census *census_new(struct mesh *mesh);
void census_free(struct census *census);

/* This node's count. */
void census_report(struct census *census, const struct entry *entry, enum limit limit,
                   uint64_t count);

uint64_t census_count_elsewhere(const struct census *census, const struct entry *entry,
                                enum limit limit);
