/* journal.h: the one log that all durable spools share, so that one sync confirms them all.
 *
 * The loop fills a batch while the journal's thread writes and syncs the one before. Batches are
 * numbered from 1, and a record is durable once journal_synced() has reached its batch. After a
 * failed sync that number never moves again. */
#pragma once

#include "broker/store/journal_format.h"
#include "lib/base/worker.h"

#include <errno.h>

struct journal;

struct journal_options {
    struct loop *loop;
    struct disk *disk;
    struct worker *writer;  /* for the journal alone */
    struct worker *cleaner; /* removes surplus files, and moves the sync mark */
    uint64_t file_bytes, reserve_bytes;
    struct task *on_progress; /* deferred after each batch, and on failure */
};

/* Takes layout->files. Starts a fresh file with a STARTED record, and blocks until it is synced. */
struct journal *journal_open(const struct journal_options *options, struct journal_layout *layout,
                             struct error *error);

/* No batch may be in flight. */
void journal_free(struct journal *journal);

/* The record is written at the next tick, unless journal_flush() hurries it. */
void journal_append(struct journal *journal, const struct record *record);

/* Has everything appended so far written without delay. */
void journal_flush(struct journal *journal);

/* Writes what is waiting, retries after a shortage, and when idle adds an empty batch that
 * vouches for the last one. */
void journal_tick(struct journal *journal);

/* Writes what is waiting and the batch that vouches for it, without further ticks. */
void journal_finish(struct journal *journal);

/* Says that disk space will be freed once this batch is synced: it may use up the reserve. */
void journal_urge(struct journal *journal, uint64_t batch);

/* The batch that holds the latest record. */
uint64_t journal_latest(const struct journal *journal);
uint64_t journal_synced(const struct journal *journal);

/* Stops confirming for good. For a failed sync of any file that the journal's records rely on. */
void journal_fail(struct journal *journal, const struct error *error);
bool journal_has_failed(const struct journal *journal);

/* The one failure of a sync that may be retried: the file could not even be opened. */
static inline bool lacked_descriptor(const struct error *error)
{
    return error->os_code == EMFILE || error->os_code == ENFILE;
}

/* The batch that the disk is working on, or 0. One that waits for space does not count. */
uint64_t journal_writing(const struct journal *journal);

/* Bytes that wait in memory for their turn to be written. */
size_t journal_backlog(const struct journal *journal);

/* Of the file that holds the latest record. */
uint64_t journal_generation(const struct journal *journal);

/* Bytes in the files that have not been released, and whether there is more than one of them. */
uint64_t journal_needed_bytes(const struct journal *journal);
bool journal_has_old_files(const struct journal *journal);

/* Declares that the records appended so far make all files before `generation` obsolete. */
void journal_release_before(struct journal *journal, uint64_t generation);
