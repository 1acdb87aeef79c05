/* database_spare.c: a run of records. The first holds every entry, and each other one a commit.
 *
 *     u32 length | u64 serial | writes | u64 checksum of all that
 */
#include "broker/catalog/database_internal.h"

#include "lib/base/durable.h"
#include "lib/base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LEAST_GROWTH_BYTES MIB

static struct buffer encode_record(uint64_t serial, struct slice writes)
{
    struct buffer record = {0};
    size_t start = buffer_begin_long_string(&record);
    buffer_append_u64(&record, serial);
    buffer_append(&record, writes);
    buffer_end_long_string(&record, start);
    buffer_append_u64(&record, hash_checksum(buffer_slice(&record)));
    return record;
}

static bool take_record(struct reader *file, uint64_t *serial, struct reader *writes)
{
    struct slice whole = file->rest;
    *writes = reader_of(read_long_string(file));
    whole.len -= file->rest.len;
    *serial = read_u64(writes);
    return read_u64(file) == hash_checksum(whole) && !file->failed && !writes->failed;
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

/* A power cut may tear or drop any of the commits, so stopping short of the end is no damage. */
static void replay(struct slice bytes, struct contents *contents)
{
    GTree *entries = g_tree_new_full(compare_keys, NULL, (GDestroyNotify)g_bytes_unref, g_free);
    struct reader file = reader_of(bytes);
    struct reader writes;
    for (uint64_t serial; take_record(&file, &serial, &writes) &&
                          (contents->serial == 0 || serial == contents->serial + 1);) {
        contents->serial = serial;
        for (struct slice key, value; database_next_write(&writes, &key, &value);) {
            g_autoptr(GBytes) name = g_bytes_new_static(key.data, key.len);
            if (value.len > 0)
                g_tree_insert(entries, g_bytes_ref(name), g_memdup2(&value, sizeof(value)));
            else
                g_tree_remove(entries, name);
        }
    }
    g_tree_foreach(entries, add_entry, &contents->entries);
    g_tree_destroy(entries);
}

enum finding spare_file_read(const char *path, struct contents *contents, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(error, "cannot open %s", path);
        return database_judge_failure(error->os_code);
    }
    struct buffer bytes = {0};
    ssize_t count;
    while ((count = read(fd, buffer_reserve(&bytes, 64 * KIB), 64 * KIB)) > 0)
        buffer_extend(&bytes, (size_t)count);
    if (count < 0)
        error_from_errno(error, "cannot read %s", path);
    else
        error_set(error, "%s is damaged", path);
    close(fd);
    replay(buffer_slice(&bytes), contents);
    buffer_free(&bytes);
    return count == 0 && contents->serial > 0 ? FOUND_WHOLE : FOUND_DAMAGED;
}

void spare_file_close(struct spare_file *file)
{
    if (file->fd < 0)
        return;
    if (file->bytes > file->first_bytes)
        (void)fdatasync(file->fd);
    close(file->fd);
    file->fd = -1;
}

bool spare_file_replace(struct spare_file *file, const char *path, const struct contents *contents,
                        struct error *error)
{
    struct buffer record = encode_record(contents->serial, buffer_slice(&contents->entries));
    size_t len = buffer_len(&record);
    spare_file_close(file);
    if (durable_replace(path, buffer_slice(&record), error)) {
        *file = (struct spare_file){open(path, O_WRONLY | O_APPEND | O_CLOEXEC), len, len};
        if (file->fd < 0)
            error_from_errno(error, "cannot open %s", path);
    }
    buffer_free(&record);
    return file->fd >= 0;
}

void spare_file_append(struct spare_file *file, uint64_t serial, struct slice writes)
{
    if (file->fd < 0)
        return;
    struct buffer record = encode_record(serial, writes);
    file->bytes += buffer_len(&record);
    if (!write_fully(file->fd, buffer_slice(&record)))
        spare_file_close(file);
    buffer_free(&record);
}

bool spare_file_needs_replacing(const struct spare_file *file)
{
    return file->fd < 0 || file->bytes > 4 * file->first_bytes + LEAST_GROWTH_BYTES;
}
