/* store_rig.h: a store on a fake disk and manual workers, with its log captured. */
#pragma once

#include "broker/store/spool.h"
#include "fake_disk.h"
#include "manual_worker.h"
#include "unit.h"

#include <stdio.h>

enum {
    RIG_SPOOLS = 64
};

struct rig {
    GRand *rand;
    struct fake_disk *disk;
    struct manual_worker journal_worker, spool_worker;
    struct store_options options; /* for the next rig_open() */
    struct store *store;
    struct error error;               /* why rig_open() failed */
    struct spool *spools[RIG_SPOOLS]; /* by owner; rig_open() fills in the recovered ones */
    GString *log;
    FILE *real_stderr;
};

/* A task that only notes that it ran. */
struct flag {
    struct task task;
    bool raised;
};
struct flag flag_make(void);

/* The store is not open yet. */
struct rig *rig_new(guint32 seed);
void rig_free(struct rig *rig);

/* For cmocka: the state is a rig with an open store. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

bool rig_open(struct rig *rig);

/* The three ways to end. After each the disk works again, and the store can be opened. */
void rig_stop(struct rig *rig);
void rig_kill(struct rig *rig);
void rig_cut_power(struct rig *rig);
void rig_restart(struct rig *rig, void (*end)(struct rig *rig));

/* Moves one job on and ends the turn. False if nothing was left to do. */
bool rig_step(struct rig *rig);
void rig_run_until_idle(struct rig *rig);
void rig_tick(struct rig *rig, unsigned ticks);

/* Requests a sync, and tells how it stands once nothing is left to do. */
enum store_sync_state rig_sync(struct rig *rig);

/* The spool of an owner; a durable one is created if there is none. */
struct spool *rig_spool(struct rig *rig, uint64_t owner);

/* Every byte of the message follows from its id and size. */
struct message *rig_message(uint64_t id, size_t body_size);
void rig_check_message(const struct message *message, uint64_t id, size_t body_size);

/* Fails if a publisher to the spool would wait for ever. */
void rig_await_room(struct rig *rig, struct spool *spool);

/* Appends messages first_id to end_id - 1, waiting for room as a publisher does. */
void rig_publish(struct rig *rig, struct spool *spool, uint64_t first_id, uint64_t end_id,
                 size_t body_size);

/* Waits for a message as a consumer does, and returns a reference; NULL if it proves lost. */
struct message *rig_get(struct rig *rig, struct spool *spool, uint64_t seq);

/* Checks that the head is that message, and takes it. */
struct spool_receipt rig_take(struct rig *rig, struct spool *spool, uint64_t id, size_t body_size);

/* Takes and settles messages first_id to end_id - 1. */
void rig_consume(struct rig *rig, struct spool *spool, uint64_t first_id, uint64_t end_id,
                 size_t body_size);

/* Passes enough messages through the last owner's spool to fill that many journal files. */
void rig_churn(struct rig *rig, uint64_t files);
