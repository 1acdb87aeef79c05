/* unconfirmed.h: publishes that wait for the journal's sync, or for their group's commit, before
 * they are confirmed. */
#pragma once

#include "broker/queue/lane.h"

#define UNCONFIRMED_NO_SEQ UINT64_MAX

struct unconfirmed {
    struct store *store;
    struct spool_group *group;
    struct buffer entries;
    struct task on_sync;
};

void unconfirmed_init(struct unconfirmed *unconfirmed, const struct lane_owner *owner);

/* Confirms whatever still waits if its messages have been deleted, since they need no keeping.
 * Otherwise it refuses them. */
void unconfirmed_free(struct unconfirmed *unconfirmed, bool deleted);

/* Waits until everything that the store has been told so far is durable. Pass ascending sequence
 * numbers for the messages that unconfirmed_release() may name. */
enum publish_outcome unconfirmed_add(struct unconfirmed *unconfirmed, struct confirmer *confirmer,
                                     uint64_t tag, uint64_t seq);

/* Confirms one message now, since a consumer has acknowledged it. */
void unconfirmed_release(struct unconfirmed *unconfirmed, uint64_t seq);
