/* store.h: this node's messages: spools, the journal that makes them durable, and the memory that
 * they share. Runs on the loop, and takes its disk, threads and time from the caller. */
#pragma once

#include "broker/store/disk.h"
#include "lib/base/worker.h"

struct store;
struct spool;

/* How often store_tick() expects to be called. */
enum {
    STORE_TICK_MS = 50
};

struct store_options {
    struct loop *loop;
    struct disk *disk;
    struct worker *journal_worker; /* one thread */
    struct worker *spool_worker;
    uint64_t journal_file_bytes;
    uint64_t reserve_bytes; /* of disk, set aside so that a full one can be drained */
    uint64_t memory_bytes;  /* for the messages of all spools together */
    bool holds_replicas;    /* so it must remember damage, even to a journal that has vanished */

    /* Optional. Names an owner that has lost messages: text to g_free(), or NULL. */
    char *(*describe_owner)(void *context, uint64_t owner);
    void *context;
};

/* Takes a spool that recovery found with messages in it: keep it, or delete it. */
typedef void store_recovered(void *context, struct spool *spool);

/* Recovers whatever the disk holds. Blocks. */
struct store *store_open(const struct store_options *options, struct error *error);

/* Right after opening: reads every segment, and logs and drops the messages that prove lost. */
bool store_verify_segments(struct store *store, struct error *error);

/* Hands over the recovered spools. Call it once, before creating any. */
void store_each_recovered(struct store *store, store_recovered *claim, void *context);

/* Only then does it know that its journal lacks nothing at the end. */
bool store_was_stopped_cleanly(const struct store *store);

/* With holds_replicas: true from a start that found damage or no journal at all, through any
 * further starts, until every group has been marked and the damage may be forgotten. */
bool store_was_damaged(const struct store *store);
void store_forget_damage(struct store *store);

/* The same, for what only the caller knows. It counts from the next sync. */
void store_assume_damage(struct store *store);

/* Records a clean stop; no spool may change afterwards. Once the workers are idle, store_free()
 * releases the store and every spool that is left, and keeps their data. */
void store_stop(struct store *store);
void store_free(struct store *store);

/* Writes unhurried records, removes and compacts files, and retries what failed. */
void store_tick(struct store *store);

/* Starts syncing every change made so far, and returns a ticket for store_sync_state(). */
uint64_t store_request_sync(struct store *store);

enum store_sync_state {
    STORE_SYNC_PENDING,
    STORE_SYNC_DONE,
    STORE_SYNC_FAILED
};
enum store_sync_state store_sync_state(const struct store *store, uint64_t ticket);

/* Runs the task after the next sync has succeeded or failed. */
void store_await_sync(struct store *store, struct task *task);

/* After a failed write or sync, nothing becomes durable again until the node restarts. */
bool store_has_failed(const struct store *store);

/* Names the write that the disk is working on, or is 0. If it stays, the disk has stalled. */
uint64_t store_current_write(const struct store *store);

/* Bytes of messages in memory, and a new limit for them; lowering it pages out. */
uint64_t store_resident_bytes(const struct store *store);
void store_set_memory_limit(struct store *store, uint64_t bytes);
