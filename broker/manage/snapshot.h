/* snapshot.h: a list of objects that can be walked over many loop turns.
 * Taking one only copies pointers; those that are freed meanwhile are passed over. */
#pragma once

#include "lib/base/buffer.h"

#include <sys/queue.h>

LIST_HEAD(snapshot_list, snapshot);

struct snapshot {
    struct buffer objects;
    GHashTable *lost;
    LIST_ENTRY(snapshot) link;
};

void snapshot_init(struct snapshot *snapshot, struct snapshot_list *all);
void snapshot_free(struct snapshot *snapshot);

static inline void snapshot_add(struct snapshot *snapshot, void *object)
{
    *BUFFER_PUSH(&snapshot->objects, void *) = object;
}

void snapshot_add_values(struct snapshot *snapshot, GHashTable *table);

/* Removes the first object that still exists. NULL if there is none. */
void *snapshot_next(struct snapshot *snapshot);

/* Must be called before anything that may be in a snapshot is freed. */
void snapshots_forget(struct snapshot_list *all, void *object);
