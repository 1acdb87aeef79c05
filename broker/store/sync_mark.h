/* sync_mark.h: a file beside the journal that says how far it has been synced at least.
 *
 * The journal cannot vouch for its own end: damage there, or the loss of its newest file, would
 * pass for a torn write. No confirm waits for the mark, and it is synced only at a start and a
 * stop, so after a crash it may be behind. Being only evidence, it never causes a failure. */
#pragma once

#include "broker/store/journal_format.h"
#include "lib/base/data_names.h"
#include "lib/base/worker.h"

/* Blocks. The offset is 0 if there is no intact mark. */
struct journal_position sync_mark_read(struct disk *disk);

struct sync_marker {
    struct job job;
    struct disk *disk;
    struct worker *worker;
    struct sync_mark {
        struct journal_position position;
        bool is_durable;
    } wanted, written; /* the second is the job's, while is_busy */
    bool is_busy;
};

/* Blocks until the first mark is synced. */
void sync_marker_start(struct sync_marker *marker, struct disk *disk, struct worker *worker,
                       struct journal_position synced);

/* Has the worker move the mark. */
void sync_marker_move(struct sync_marker *marker, struct journal_position synced, bool is_durable);
