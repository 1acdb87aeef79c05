#include "broker/manage/snapshot.h"

void snapshot_init(struct snapshot *snapshot, struct snapshot_list *all)
{
    *snapshot = (struct snapshot){0};
    LIST_INSERT_HEAD(all, snapshot, link);
}

void snapshot_free(struct snapshot *snapshot)
{
    LIST_REMOVE(snapshot, link);
    buffer_free(&snapshot->objects);
    g_clear_pointer(&snapshot->lost, g_hash_table_unref);
}

void snapshot_add_values(struct snapshot *snapshot, GHashTable *table)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *value = NULL; g_hash_table_iter_next(&iterator, NULL, &value);)
        snapshot_add(snapshot, value);
}

void *snapshot_next(struct snapshot *snapshot)
{
    enum {
        LOOKAHEAD = 8
    };
    while (buffer_len(&snapshot->objects)) {
        void **first = BUFFER_ITEM(&snapshot->objects, void *, 0);
        void *object = *first;
        if (BUFFER_COUNT(&snapshot->objects, void *) > LOOKAHEAD)
            __builtin_prefetch(first[LOOKAHEAD]);
        BUFFER_SHIFT(&snapshot->objects, void *);
        /* A new object at a lost one's address is passed over too, rightly: it came later. */
        if (!snapshot->lost || !g_hash_table_contains(snapshot->lost, object))
            return object;
    }
    return NULL;
}

void snapshots_forget(struct snapshot_list *all, void *object)
{
    struct snapshot *snapshot = NULL;
    LIST_FOREACH (snapshot, all, link) {
        if (!snapshot->lost)
            snapshot->lost = g_hash_table_new(NULL, NULL);
        g_hash_table_add(snapshot->lost, object);
    }
}
