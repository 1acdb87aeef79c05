/* internal.h: the state that the store's own files share.
 *
 * Where a durable spool's live messages are, by sequence number:
 *
 *     ... synced_end ............ spooled_end ............ next_seq
 *     in synced segments | in segments and the journal | in memory and the journal
 *
 * Messages before spooled_end may be in memory too, as a cache. */
#pragma once

#include "broker/store/group.h"
#include "broker/store/journal.h"
#include "broker/store/message_map.h"
#include "broker/store/segment.h"

#define NO_SEQ UINT64_MAX

/* A replica may have to fill a lane again with numbers that the journal and old files still know,
 * so each filling gets a key of its own: these bits, which no lane uses, count them. */
#define COPY_SHIFT 41
#define COPY_MASK ((uint64_t)UINT16_MAX << COPY_SHIFT)

/* While this lane holds a message, its owner is damaged. Owner 0 stands for them all. */
#define DAMAGE_LANE ((uint64_t)1 << 63)

struct segment {
    struct segment_file file;
    uint64_t end_seq;
    bool takes_appends;
    struct buffer marks; /* of struct segment_mark, ascending: as far as it has been read */

    /* For deciding when to remove or compact it. */
    uint64_t message_count;
    uint64_t settled_bytes;
    bool needs_review;
    uint64_t changed_batch, changed_tick; /* of its latest settle */
};

enum checkpoint_step {
    CHECKPOINT_NONE,
    CHECKPOINT_SPILLING,
    CHECKPOINT_SYNCING
};

struct spool {
    struct store *store;
    struct spool_key key;
    bool durable, lazy, deleted;

    struct range_set live, ready;
    struct range_set unseen; /* ready, before delivered_end, and yet never delivered */
    uint64_t ready_bytes, taken_bytes;
    uint64_t doubted_end, doubted_bytes; /* the share of ready_bytes that is only an estimate */
    uint64_t next_seq, delivered_end, recovered_end;
    uint64_t inherited_end; /* delivered_end, when this start or leadership began */
    GTree *returns;         /* seq to count */

    struct spool_group *group; /* or NULL */
    bool hides;                /* new messages count as taken, until they are committed */
    uint64_t hidden_count, hidden_bytes;

    struct message_map resident;
    size_t unspooled_bytes, cached_bytes;
    struct task among_resident; /* a place in store->resident */

    struct buffer segments; /* of struct segment, ascending */
    uint64_t spooled_end, synced_end;

    /* Paging. One spill, load or compaction runs at a time. */
    bool busy;
    uint64_t busy_segment; /* the first_seq of the file that it works on */
    bool failing;          /* the last one failed; the next waits for a tick */
    bool may_retry;
    uint64_t spill_end;  /* everything before it should go to disk */
    uint64_t wanted_seq; /* someone waits for this message */
    uint64_t copied_seq; /* and copy_waiters for this one */
    struct task_list copy_waiters;
    struct range loaded; /* by the latest load; taking from it reads ahead */
    bool reads_ahead;
    uint64_t unreadable_ticks, last_unreadable_tick; /* in which loads have met EIO, in a row */
    struct task *on_loaded;
    struct task page;
    struct task review; /* waits for a tick */
    struct task_list room_waiters;
    struct task check_room;

    /* Checkpoints. */
    uint64_t append_generation, generation_first_seq;
    struct task among_journaled; /* a place in store->journaled */
    uint64_t checkpoint_number;
    enum checkpoint_step checkpoint_step;
    uint64_t checkpoint_end; /* live messages before it must leave the old files */
};

struct checkpoint {
    bool running;
    bool is_wanted; /* however short the journal: it leaves damaged files behind */
    uint64_t number;
    uint64_t generation; /* it frees the files before this one */
    size_t unfinished_spools;
    uint64_t written_bytes, last_written_bytes;
    struct task advance;
};

struct scrub {
    struct buffer keys; /* of struct spool_key: what is left of this pass */
    uint64_t next_seq;  /* in the first of them */
    uint64_t failures, next_pass_tick;
    bool is_busy;
};

struct store {
    struct store_options options;
    struct journal *journal;
    GHashTable *spools;
    GHashTable *copies; /* from an owner to the highest copy number that it may have left behind */
    struct spool *damage_mark;
    uint64_t seq_floor; /* new spools start here, past anything stored under a reused key */
    uint64_t next_salt; /* for segments; it rises, to order those that start at the same number */
    uint64_t tick, next_complaint_tick;
    bool stopped, was_stopped_cleanly;

    uint64_t resident_bytes; /* a message in several spools counts once */
    struct task_list resident;
    size_t resident_spools;
    size_t busy_spools;
    struct task relieve_memory;

    struct task_list journaled; /* durable spools that may have live messages */
    struct checkpoint checkpoint;
    struct scrub scrub;

    struct task on_journal_progress;
    struct task_list sync_waiters, congested, awaiting_tick;
};

/* spool.c */
struct spool *spool_find(struct store *store, struct spool_key key);
void spool_apply(struct spool *spool, const struct record *record);
void spool_write_state(struct spool *spool);
void spool_drop_lost(struct spool *spool, struct range seqs);
void spool_doubt_bytes(struct spool *spool);
void spool_settle_taken(struct spool *spool, struct range seqs, uint64_t body_bytes);
void spool_reveal(struct spool *spool, struct range seqs, uint64_t body_bytes);
void spool_reset_to_idle(struct spool *spool);
void spool_mirror_record(struct spool *spool, const struct record *record);
void spool_tell_watcher(struct spool *spool);
void spool_free(struct spool *spool);
void spool_free_if_done(struct spool *spool);

/* group.c */
void group_note_record(struct spool *spool, const struct record *record);
void group_before_append(struct spool *spool);
void group_note_deleted(struct spool *spool);
void group_note_loss(struct spool_group *group);
void group_after_commit(struct spool *spool, struct spool_receipt receipt, bool settles);

/* residency.c: which messages are in memory */
void residency_hold(struct spool *spool, uint64_t seq, struct message *message);
void residency_drop(struct spool *spool, struct range seqs);
void residency_relieve(struct task *task);
void residency_check(struct store *store);

/* paging.c: moving messages between memory and segments */
void paging_schedule(struct spool *spool);
void paging_run(struct task *task);
void paging_job_started(struct spool *spool, struct job *job, const struct segment_file *file);
void paging_job_finished(struct spool *spool, const struct error *failure);
bool paging_wants_spill(const struct spool *spool);
bool paging_is_behind(const struct spool *spool);

/* spill.c and load.c */
bool spill_start(struct spool *spool);
void load_start(struct spool *spool, uint64_t seq);

/* upkeep.c: the list of segments, and keeping it small */
struct segment *upkeep_find_segment(const struct spool *spool, uint64_t seq);
void upkeep_note_settled(struct spool *spool, struct range seqs, uint64_t body_bytes);
void upkeep_review(struct task *task);
void upkeep_discard_if_unwritten(struct spool *spool);

/* checkpoint.c */
void checkpoint_track(struct spool *spool);
void checkpoint_consider(struct store *store);
void checkpoint_advance(struct task *task);
void checkpoint_continue_spool(struct spool *spool);
bool checkpoint_is_behind(const struct store *store);

/* verify.c */
void verify_scrub_if_due(struct store *store);

/* recovery.c */
bool recovery_run(struct store *store, struct error *error);

/* store.c */
void store_wake(struct store *store, struct task_list *waiters);
void store_forget(struct task_list *waiters);
struct spool *store_mark_damage(struct store *store, uint64_t owner);
void store_note_copy(struct store *store, uint64_t owner, uint16_t copy);

static inline size_t segment_count(const struct spool *spool)
{
    return BUFFER_COUNT(&spool->segments, struct segment);
}

static inline struct segment *segment_at(const struct spool *spool, size_t index)
{
    return BUFFER_ITEM(&spool->segments, struct segment, index);
}

static inline struct range segment_seqs(const struct segment *segment)
{
    return (struct range){segment->file.first_seq, segment->end_seq};
}
