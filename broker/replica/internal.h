/* internal.h: the state that replication's own files share.
 *
 * Every node has a *home* for each queue. Sessions use its *proxy*, which talks to a *gate* on the
 * leader's node; the gate uses the queue itself. The *leader* streams the queue's records to a
 * *follower* for each mirror, and commits them when all that are in sync have synced them.
 *
 * Safety rests on one invariant: a replica that is in sync lacks a confirmed message only if that
 * has been settled for good. So a new leader levels its mirrors by keeping what they all have, and
 * has no message to fetch before it serves. The exception is the tail of a replica that has
 * crashed: a journal that has lost its end looks just like one whose last write was torn, so what
 * such a replica lacks at the end is taken from the others instead. */
#pragma once

#include "broker/dispatch/homes.h"
#include "broker/replica/operations.h"
#include "broker/replica/peers.h"
#include "broker/replica/placement.h"
#include "broker/replica/replication.h"

/* How long a request waits for a queue that cannot take it, before it fails. */
enum {
    REQUEST_PATIENCE_MS = 30000
};

/* How long a replica may owe a sync, or an answer, before the others go on without it. */
enum {
    STALL_MS = 3000
};

struct replication {
    struct dispatch_homes homes;
    struct replication_options options;
    struct dispatch *dispatch;
    struct loop *loop;
    struct timetable *timetable;
    struct store *store;
    uint64_t self;
    char reply_prefix[18];
    struct peers peers;

    GHashTable *homes_by_id;
    GHashTable *proxies, *feeds;       /* by token, and by id */
    GHashTable *reply_proxies;         /* by address */
    LIST_HEAD(gate_list, gate) strays; /* for queues that this node has not heard of */
    uint64_t last_token;
    size_t unresolved_bytes; /* in all proxies */

    struct buffer owed_syncs;
    struct task on_sync, on_room;

    struct task_list unhurried_flushes; /* of leaders */
    struct timer flush_unhurried;

    struct task_list to_review;
    struct task review_some;
    struct timer review_all;
    uint64_t started_ms;
    bool is_stopped;
};

struct home {
    struct replication *replication;
    struct destination *destination;
    uint64_t id;
    struct placement placement; /* the newest that it has heard of, by any way */
    struct task review;
    struct timer timer;

    struct proxy *proxy;        /* NULL for a transient queue that lives here */
    struct queue_handle *local; /* while the queue runs here */
    struct gate_list gates;
    size_t awaited_returns; /* of all its gates */
    struct buffer marks;
    bool is_abandoned; /* auto-delete, and its last consumer has left, under whichever leader */
    bool is_doomed;    /* this node has submitted its deletion */

    struct spool_group *group; /* while there is a replica here */
    struct group_observer observer;
    struct leader *leader; /* while that leads */
    uint64_t led_epoch;
    bool doubts_tail;       /* since a crash, until others have vouched for it */
    uint64_t yielded_epoch; /* to a mirror with more: in one only, so the lead cannot go round */
    struct {
        uint64_t member, token;
        bool has_begun;
    } source; /* the stream that it follows */

    bool is_swapping;
    uint64_t next_swap_ms, leader_missed_ms;
};

enum follower_state {
    FOLLOWER_IDLE,
    FOLLOWER_GREETED,
    FOLLOWER_COPYING,
    FOLLOWER_STREAMING
};

struct follower {
    struct leader *leader;
    struct peer *peer;
    enum follower_state state;
    uint64_t token;
    uint64_t synced;        /* the latest batch */
    uint64_t whole_batch;   /* with which it began streaming */
    uint64_t owed_since_ms; /* 0 while it owes nothing */
    uint64_t greet_ms;
    bool has_stalled;
    bool is_proposed; /* as in sync, by a swap that may have landed */
    struct copy *copy;

    /* From its summary, kept while the leader itself is damaged. */
    bool has_answered, is_damaged;
    uint64_t live_count;
    bool is_ahead; /* of a leader that doubts its tail */

    TAILQ_ENTRY(follower) link;
};

enum sync_order {
    SYNC_AS_POLICY_SAYS,
    SYNC_STARTED,
    SYNC_CANCELLED
};

struct roll_call {
    uint64_t token; /* 0 unless it is under way, or has found no consumer */
    size_t unanswered;
    uint64_t again_ms;
};

struct leader {
    struct home *home;
    uint64_t epoch;
    TAILQ_HEAD(, follower) followers;
    bool is_spoilt; /* it has found damage or been deposed, and must step down */

    struct operations batch;
    bool wants_commit;
    struct task flush;
    uint64_t last_batch, last_batch_ms; /* that was closed */
    uint64_t synced, owed_since_ms;     /* by its own disk */

    uint64_t levelling_batch; /* it serves once this is committed */
    bool is_levelled;
    uint64_t successor; /* that an operator has asked for, or 0 */
    enum sync_order sync_order;

    struct roll_call roll_call;
    uint64_t probed_version; /* it swaps until the placement has got this far */
    enum verdict verdict;    /* its own, which the register may not have yet */
    uint64_t deletion_ms;    /* until then it leaves the deletion to the client that asked for it */
};

enum command {
    COMMAND_MOVE,
    COMMAND_SYNC,
    COMMAND_CANCEL_SYNC
};

static inline uint64_t replication_now_ms(const struct replication *replication)
{
    return timetable_now_ms(replication->timetable);
}

static inline struct peer *replication_peer(struct replication *replication, uint64_t member)
{
    return peers_get(&replication->peers, member);
}

static inline struct frame home_frame(const struct home *home, uint64_t member,
                                      enum frame_type type)
{
    return frame_begin(&home->replication->peers, member, type, home->id);
}

/* replication.c */
struct home *replication_find_home(const struct replication *replication, uint64_t id);
/* Unlinked, and not merely because this node has only just started. */
bool replication_misses(const struct replication *replication, const struct peer *peer);
/* If not, every home is reviewed when it holds again. */
bool replication_holds_lease(struct replication *replication);

/* home.c */
struct home *home_open(struct replication *replication, struct destination *destination);
void home_close(struct home *home, bool is_deleted);
void home_open_replica(struct home *home);
void home_learn(struct home *home, const struct placement *placement);
void home_review(struct home *home);
void home_review_soon(struct home *home);
void home_review_by(struct home *home, uint64_t due_ms);
void home_lose_link(struct home *home, uint64_t member);
/* False if it cannot now; the home is then reviewed when it can. */
bool home_swap(struct home *home, struct placement *next);
void home_on_swap_ended(struct home *home);

/* election.c */
void election_consider(struct home *home);

/* leader.c */
void leader_start(struct home *home);
void leader_step_down(struct home *home, bool is_deleted);
void leader_review(struct leader *leader);
void leader_follow_placement(struct leader *leader);
void leader_begin_levelling(struct leader *leader);
void leader_flush(struct leader *leader);
void leader_advance(struct leader *leader);
void leader_on_own_sync(struct leader *leader, uint64_t batch);
struct follower *leader_find_follower(const struct leader *leader, uint64_t member);
extern const struct group_observer leader_observer;

/* follower.c */
struct follower *follower_new(struct leader *leader, uint64_t member);
void follower_free(struct follower *follower);
void follower_reset(struct follower *follower);
void follower_review(struct follower *follower);
void follower_send(struct follower *follower, uint64_t batch, unsigned flags, struct slice body);
bool follower_take_frame(struct follower *follower, enum frame_type type, struct reader *reader);
bool follower_is_caught_up(const struct follower *follower);

/* copy.c: takes a mirror from what its summary says to all that the leader has */
struct copy *copy_new(struct follower *follower);
void copy_free(struct copy *copy);
bool copy_read_lane(struct copy *copy, struct reader *summary);
uint64_t copy_held_count(const struct copy *copy);
bool copy_is_ahead(const struct copy *copy, bool doubts_tail);
void copy_level_leader(const struct copy *copy, bool keeps_tail);
void copy_start(struct copy *copy);
void copy_resume(struct copy *copy);
void copy_on_synced(struct copy *copy);
/* False while it waits for an operator. */
bool copy_get_progress(const struct copy *copy, uint64_t *copied, uint64_t *remaining);

/* steering.c: the leader's changes to its placement */
void steering_review(struct leader *leader);

/* disuse.c */
void disuse_review(struct leader *leader);
/* A consumer has come or gone. */
void disuse_note_consumer(struct leader *leader);
bool disuse_is_in_question(const struct leader *leader);
bool disuse_refuses_publishes(const struct leader *leader);
bool disuse_is_due(struct leader *leader);
/* Returns a version that the placement reaches only if the register can still be written. */
uint64_t disuse_probe(struct leader *leader);
/* For a client's deletion. It stands for as long as this leadership lasts. */
void disuse_condemn(struct leader *leader, enum verdict verdict);
/* Of a roll call that some have not answered. */
void disuse_call_off(struct leader *leader);
bool disuse_take_roll_call(struct replication *replication, uint64_t member, uint64_t queue,
                           struct reader *reader);
bool disuse_take_answer(struct leader *leader, struct reader *reader);

/* mirror.c */
/* Leaves its stream, and has the leader compare again: what it has is not what that believes. */
void mirror_start_again(struct home *home);
/* Appends what copy_read_lane() reads. */
void mirror_summarize_lane(struct buffer *out, const struct spool *spool);
bool mirror_take_hello(struct home *home, uint64_t member, struct reader *reader);
bool mirror_take_batch(struct home *home, uint64_t member, struct reader *reader);
/* Tells the member, which may be this node's leader, once all so far is on disk. */
void mirror_owe_sync(struct home *home, uint64_t member, uint64_t token, uint64_t batch);
void mirror_pay_syncs(struct replication *replication);

/* gate.c */
bool gate_take_frame(struct replication *replication, struct peer *peer, enum frame_type type,
                     uint64_t token, struct reader *reader);
void gates_adopt_strays(struct home *home);
void gates_review(struct home *home);
void gates_close(struct home *home, bool is_deleted);
void gates_close_of(struct peer *peer);

/* replies.c */
struct queue_handle *replies_find(struct replication *replication, const struct vhost *vhost,
                                  struct slice name);
void replies_end_all(struct replication *replication, uint64_t of_member_or_0);
