/* partition.h: what follows from lost links: who is gone, who loses, and who pauses. Pure.
 *
 * A member lists in its record those to whom it has no link, and rewrites it every second while it
 * lists any or is listed. Two that list each other both live, and are partitioned. One that is
 * listed and stays silent in etcd too is gone. */
#pragma once

#include "broker/cluster/member.h"
#include "broker/node/cluster_config.h"

enum {
    PARTITION_GRACE_MS = 1000, /* for a link to come up, or back */
    PARTITION_PULSE_MS = 1000,
    PARTITION_GONE_MS = 3000,
    PARTITION_GONE_IF_REFUSED_MS = 500,
    PARTITION_ETCD_LOST_MS = 3000, /* longer than etcd takes to elect a leader */
};

/* Whether this node's record should list the member. */
bool partition_should_list(const struct member *self, const struct member *member);

bool partition_is_between(const struct member *a, const struct member *b);

bool partition_should_give_up(const struct roster *roster, const struct member *self,
                              const struct member *member);

/* Sets is_loser so that no two of the rest are partitioned. It reads only the records, so every
 * member comes to the same result. */
void partition_choose_losers(struct roster *roster);

/* Whether this node has lost, and its links have not returned. */
bool partition_has_lost(const struct roster *roster, const struct member *self);

/* Why this node should pause, or NULL. */
const char *partition_reason_to_pause(const struct roster *roster, const struct member *self,
                                      const struct cluster_config *config, bool has_lost,
                                      bool reaches_etcd);

bool partition_uses_autoheal(const struct cluster_config *config);
