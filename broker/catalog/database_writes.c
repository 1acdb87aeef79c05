/* database_writes.c: lists of writes, and the checksummed record that holds one on disk.
 *
 *     u32 length | u64 serial | body | u64 checksum of all that
 */
#include "broker/catalog/database_internal.h"

#include "lib/base/hash.h"

void database_write(struct buffer *writes, struct slice key, struct slice value)
{
    buffer_append_short_string(writes, key);
    buffer_append_long_string(writes, value);
}

bool database_next_write(struct reader *writes, struct slice *key, struct slice *value)
{
    *key = read_short_string(writes);
    *value = read_long_string(writes);
    return !writes->failed;
}

/* As LMDB orders them. */
static int compare_keys(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return g_bytes_compare(a, b);
}

static gboolean add_entry(gpointer key, gpointer value, gpointer entries)
{
    database_write(entries, slice_of(g_bytes_get_data(key, NULL), g_bytes_get_size(key)),
                   *(struct slice *)value);
    return FALSE;
}

void database_collapse(struct buffer *writes)
{
    GTree *tree = g_tree_new_full(compare_keys, NULL, (GDestroyNotify)g_bytes_unref, g_free);
    struct reader reader = reader_of(buffer_slice(writes));
    for (struct slice key, value; database_next_write(&reader, &key, &value);) {
        g_autoptr(GBytes) name = g_bytes_new_static(key.data, key.len);
        if (value.len > 0)
            g_tree_insert(tree, g_bytes_ref(name), g_memdup2(&value, sizeof(value)));
        else
            g_tree_remove(tree, name);
    }
    struct buffer entries = {0};
    g_tree_foreach(tree, add_entry, &entries);
    g_tree_destroy(tree);
    buffer_free(writes);
    *writes = entries;
}

struct buffer database_encode_record(uint64_t serial, struct slice body)
{
    struct buffer record = {0};
    size_t start = buffer_begin_long_string(&record);
    buffer_append_u64(&record, serial);
    buffer_append(&record, body);
    buffer_end_long_string(&record, start);
    buffer_append_u64(&record, hash_checksum(buffer_slice(&record)));
    return record;
}

bool database_take_record(struct reader *file, uint64_t *serial, struct reader *body)
{
    struct slice whole = file->rest;
    *body = reader_of(read_long_string(file));
    whole.len -= file->rest.len;
    *serial = read_u64(body);
    return read_u64(file) == hash_checksum(whole) && !file->failed && !body->failed;
}
