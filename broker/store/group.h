/* group.h: the spools of one replicated queue, as one of its replicas holds them.
 *
 * A group that leads tells its observer of each record, in numbered batches, and keeps a new
 * message from being ready until its batch is committed. A group that follows is given the same
 * records, so a message has one lane and one sequence number on every replica. */
#pragma once

#include "broker/store/spool.h"

struct spool_group;

/* None of these may change a spool. All but the last are called only while it leads. */
struct group_observer {
    void (*on_record)(struct group_observer *observer, uint64_t lane, const struct record *record);
    void (*on_lane_ended)(struct group_observer *observer, uint64_t lane);
    void (*on_commit_wanted)(struct group_observer *observer);
    /* Messages have proved lost. It no longer leads, so that no other replica hears of that. */
    void (*on_damage)(struct group_observer *observer);
};

/* It begins as a follower. */
struct spool_group *group_new(struct store *store, uint64_t owner, struct group_observer *observer);

/* Takes one of the owner's recovered spools. */
void group_adopt(struct spool_group *group, struct spool *recovered);

/* Commits everything and lets its spools go on as ordinary ones, with whoever is using them. */
void group_dissolve(struct spool_group *group);

/* Nobody may be using its spools. They are deleted, or else kept for the next start. */
void group_free(struct spool_group *group, bool delete_messages);

/* For an owner that has been deleted, and so will never have another group. */
void group_forget_owner(struct store *store, uint64_t owner);

/* The spool of a lane, or the first from that lane on; NULL if there is none. */
struct spool *group_find(const struct spool_group *group, uint64_t lane);
struct spool *group_find_from(const struct spool_group *group, uint64_t lane);

/* Declares `each`. The body may delete it. */
#define GROUP_EACH_SPOOL(each, group)                                                              \
    for (struct spool * (each) = group_find_from(group, 0), *following = NULL;                     \
         (each) && (following = group_find_from(group, spool_lane(each) + 1), true);               \
         (each) = following)

uint64_t group_live_count(const struct spool_group *group);

/* A mark that survives restarts: it may lack messages that it has vouched for. */
bool group_is_damaged(const struct spool_group *group);
void group_set_damaged(struct spool_group *group, bool damaged);

/* Leading. */
void group_lead(struct spool_group *group);
/* Before its first new message. No replica may have used first_seq, and from now on this one can
 * take no earlier message without being emptied. */
void group_number_from(struct spool_group *group, uint64_t first_seq);
struct spool *group_open_spool(struct spool_group *group, uint64_t lane);

/* Returns the number of the open batch, and has the observer hurry it. */
uint64_t group_request_commit(struct spool_group *group);
uint64_t group_committed(const struct spool_group *group);
/* Runs the task after the next commit. */
void group_await_commit(struct spool_group *group, struct task *task);

/* Returns its number. */
uint64_t group_close_batch(struct spool_group *group);
void group_commit(struct spool_group *group, uint64_t batch);

/* Following, and again for each new stream of records. Whoever used its spools has stopped; all
 * their messages are ready again. */
void group_follow(struct spool_group *group);

/* From now on another replica may deliver its messages. */
void group_forget_deliveries(struct spool_group *group);

/* False if the record cannot follow those before it. Parks on_room if the disk is behind. */
bool group_apply(struct spool_group *group, uint64_t lane, const struct record *record,
                 struct task *on_room);

/* What replicas compare, and copy from one another. */
const struct range_set *spool_live_seqs(const struct spool *spool);
uint64_t spool_next_seq(const struct spool *spool);
uint64_t spool_live_bytes(const struct spool *spool);
uint64_t spool_delivered_end(const struct spool *spool);
void spool_lower_delivered_end(struct spool *spool, uint64_t end);

/* Calls `visit` with a RECORD_RETURNED for each message that has a count. */
void spool_each_returned(const struct spool *spool, record_visitor *visit, void *context);

/* Settles messages that nobody has taken, without knowing their sizes. */
void spool_discard(struct spool *spool, struct range seqs);

/* Like spool_get(), but gives way to it, and defers its own task when it is worth another try. */
struct message *spool_get_for_copy(struct spool *spool, uint64_t seq, struct task *on_loaded);
