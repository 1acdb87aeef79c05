/* hash.h: checksums, and hash tables whose keys clients choose. */
#pragma once

#include "lib/base/slice.h"

#include <glib.h>

/* XXH3: the same in every process, so it may be stored. */
uint64_t hash_checksum(struct slice bytes);

/* Keyed by a secret of this process, so clients cannot aim at one bucket. Chain several fields by
 * passing the previous result as `previous`, and 0 at first. */
uint64_t hash_keyed(struct slice bytes, uint64_t previous);

/* A table keyed by `const struct slice *`. It borrows its keys, which usually sit in the value. */
GHashTable *slice_table_new(GDestroyNotify free_value);

static inline void *slice_table_get(GHashTable *table, struct slice key)
{
    return g_hash_table_lookup(table, &key);
}
