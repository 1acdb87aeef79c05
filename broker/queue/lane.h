/* lane.h: messages in order of arrival, of which only the persistent survive a restart.
 * It is two spools, one durable and one not, merged at their heads. Each is made when first used.
 */
#pragma once

#include "broker/queue/handle.h"
#include "broker/store/group.h"

/* What the lanes of one queue or exchange have in common. */
struct lane_owner {
    struct store *store;
    struct spool_group *group; /* if it is replicated, in which case it stores all; else NULL */
    uint64_t id;
    bool stored;     /* the owner itself survives a restart */
    bool stores_all; /* transient messages too */
    bool lazy;
    bool is_private;        /* its messages are ready at once, since no client will see them */
    struct task *on_loaded; /* deferred when lane_peek() is worth another try */
};

/* Lane numbers of a queue: its priorities, then these. */
enum {
    LANE_DEAD_LETTERS = 256,
    LANE_MESSAGE_IDS = 257,
    LANE_OVERDUE = 258
};

/* Zeroed, it is empty. */
struct lane {
    struct spool *spools[2]; /* indexed by whether it is durable */

    /* Of each spool's head when last seen, so that comparing them needs only one in memory. */
    struct lane_head {
        uint64_t end_seq, serial;
    } heads[2];
};

static inline bool lane_owner_stores(const struct lane_owner *owner, const struct message *message)
{
    return owner->group || (owner->stored && (message->persistent || owner->stores_all));
}

/* The spool for messages like this one. */
struct spool *lane_spool_for(struct lane *lane, const struct lane_owner *owner, uint64_t number,
                             const struct message *message);

/* Which lane of its owner a recovered spool belongs to, and giving it to that lane. */
uint64_t lane_number_of(const struct spool *recovered);
void lane_adopt(struct lane *lane, const struct lane_owner *owner, struct spool *recovered);

/* For when the owner's laziness has changed. */
void lane_follow_owner(struct lane *lane, const struct lane_owner *owner);

/* Deletes its spools with all that they hold. */
void lane_delete(struct lane *lane);

uint64_t lane_ready_count(const struct lane *lane);
uint64_t lane_ready_bytes(const struct lane *lane);
uint64_t lane_live_count(const struct lane *lane);
uint64_t lane_hidden_count(const struct lane *lane);
uint64_t lane_hidden_bytes(const struct lane *lane);
uint64_t lane_purge(struct lane *lane);

/* Adds to the counts. If it has ready messages, its head replaces the one there. */
void lane_add_storage(const struct lane *lane, struct queue_storage *storage);

/* Borrows the first ready message, which must exist, and tells its spool. Returns NULL while that
 * is being read from disk. */
struct message *lane_peek(struct lane *lane, struct spool **spool);
