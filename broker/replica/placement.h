/* placement.h: where one queue lives: who leads it, who holds replicas, and which are in sync. It
 * is the value of the queue's register in the fabric. Pure. */
#pragma once

#include "lib/base/buffer.h"

enum {
    MOST_REPLICAS = 16
};

/* A sequence number begins with the epoch of the leader that gave it, so none is given twice. */
enum {
    EPOCH_SHIFT = 44
};
#define EPOCH_LIMIT (UINT64_MAX >> EPOCH_SHIFT)

enum replica_state {
    REPLICA_JOINING, /* it has never been in sync, and does not count */
    REPLICA_BEHIND,
    REPLICA_IN_SYNC, /* it has every confirmed message that is not settled */
};

/* Why a queue is condemned. Whoever leads it then deletes it. */
enum verdict {
    VERDICT_NONE,
    VERDICT_UNUSED,
    VERDICT_EMPTY, /* it refuses publishes */
};

struct placement {
    uint64_t epoch;   /* rises with each leadership */
    uint64_t version; /* rises with each change */
    uint64_t leader, boot;
    uint8_t count;
    uint8_t states[MOST_REPLICAS];
    uint64_t members[MOST_REPLICAS]; /* oldest first */

    /* An operator's orders. Each is 0 if there is none. */
    uint8_t ordered_count;
    uint64_t leaving; /* until it has been removed */

    uint8_t verdict;
};

void placement_encode(struct buffer *out, const struct placement *placement);
bool placement_decode(struct slice bytes, struct placement *placement);

bool placement_is_newer(const struct placement *placement, const struct placement *than);
bool placement_equal(const struct placement *a, const struct placement *b);

bool placement_has(const struct placement *placement, uint64_t member);
bool placement_is_in_sync(const struct placement *placement, uint64_t member);

/* Adds the member if need be, and if there is room. */
void placement_set(struct placement *placement, uint64_t member, enum replica_state state);
void placement_remove(struct placement *placement, uint64_t member);

/* The fewest replicas that must be in sync: half of those that count, rounded up, or a majority. */
size_t placement_minimum(const struct placement *placement, bool needs_majority);
bool placement_has_minimum(const struct placement *placement, bool needs_majority);

/* Takes the member out of sync, unless too few would be left. */
void placement_demote(struct placement *placement, uint64_t member, bool needs_majority);

/* Starts a new epoch. */
void placement_pass_lead(struct placement *placement, uint64_t leader, uint64_t boot);
