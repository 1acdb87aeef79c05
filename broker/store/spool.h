/* spool.h: an ordered run of messages, of any length, in bounded memory.
 *
 * Each message has a sequence number. It is ready until it is taken, and live until it is settled;
 * a taken message can be put back in its old place. Recent messages stay in memory, the rest go to
 * segment files and are read back when asked for. A durable spool also writes its changes to the
 * journal, and after a restart all its live messages are ready again. */
#pragma once

#include "broker/store/record.h"
#include "broker/store/store.h"

/* The claim to a taken message. Pass it to spool_settle() or spool_requeue(), once. */
struct spool_receipt {
    uint64_t seq;
    uint32_t body_size;
};

/* No other spool may have the key now. */
struct spool *spool_new(struct store *store, struct spool_key key, bool durable);

/* Removes the spool with its messages and files. */
void spool_delete(struct spool *spool);

struct spool_key spool_get_key(const struct spool *spool);

/* Its key's lane, as its owner gave it. Bits 41 to 56 of a lane are the store's own. */
uint64_t spool_key_lane(struct spool_key key);
uint64_t spool_lane(const struct spool *spool);

/* Defers the task whenever a message that was asked for has arrived from disk or proved lost, and
 * when its group has committed something. From store_stop() on, the task may be gone. */
void spool_watch(struct spool *spool, struct task *on_loaded);

/* Keeps as little in memory as is reasonable. */
void spool_set_lazy(struct spool *spool, bool lazy);

/* In a group, new messages are then live but not ready until they are committed. */
void spool_hide_until_committed(struct spool *spool);
uint64_t spool_hidden_count(const struct spool *spool);
uint64_t spool_hidden_bytes(const struct spool *spool);

/* Adds a reference to the message, and returns its sequence number. */
uint64_t spool_append(struct spool *spool, struct message *message);

/* If messages arrive faster than the disk takes them, parks the task and returns true. The task is
 * deferred when there is room again; until then the caller should stop appending. */
bool spool_await_room(struct spool *spool, struct task *task);

uint64_t spool_ready_count(const struct spool *spool);
/* Of bodies. After a loss or a crash it may be an estimate, until the messages from before then
 * have been taken. */
uint64_t spool_ready_bytes(const struct spool *spool);
uint64_t spool_live_count(const struct spool *spool);
bool spool_is_live(const struct spool *spool, uint64_t seq);

struct spool_usage {
    uint64_t live_bytes;                     /* of bodies */
    uint64_t resident_count, resident_bytes; /* of the messages in memory */
    const struct message *head;              /* the first ready one, if it is among those */
};
struct spool_usage spool_get_usage(struct spool *spool);

/* The sequence number of the first ready message; there must be one. */
uint64_t spool_head(const struct spool *spool);

/* Borrows a live message until the spool next changes or the turn ends. Returns NULL, and starts
 * reading it, if it is only on disk. */
struct message *spool_get(struct spool *spool, uint64_t seq);

/* Takes the first ready message, which spool_get() has just returned. */
struct spool_receipt spool_take(struct spool *spool, const struct message *head);

void spool_settle(struct spool *spool, struct spool_receipt receipt);
void spool_requeue(struct spool *spool, struct spool_receipt receipt);

/* Settles a message that has just been appended to another of its owner's spools. In a group that
 * waits for the commit, so that no replica ever has the settlement while another lacks the move. */
void spool_settle_moved(struct spool *spool, struct spool_receipt receipt);

/* Settles every ready message, and returns how many there were. */
uint64_t spool_purge(struct spool *spool);

/* True if the message has been taken before, or may have been before an unclean stop. */
bool spool_was_delivered(const struct spool *spool, uint64_t seq);

/* True if an earlier start or leader may have taken the message, and so have passed it on. */
bool spool_was_taken_earlier(const struct spool *spool, uint64_t seq);

/* For one that has been put back without reaching anybody. A restart forgets this. */
void spool_forget_delivery(struct spool *spool, uint64_t seq);

/* True if the message was appended before this start. */
bool spool_was_recovered(const struct spool *spool, uint64_t seq);

/* A count per live message that survives restarts; 0 until it is set. */
uint32_t spool_returns(const struct spool *spool, uint64_t seq);
void spool_set_returns(struct spool *spool, uint64_t seq, uint32_t returns);
