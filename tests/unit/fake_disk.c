#include "fake_disk.h"

#include <errno.h>

enum {
    SECTOR_BYTES = 512
};

struct fake_file {
    GByteArray *bytes, *synced_bytes;
};

struct unsynced_write {
    struct fake_file *file;
    uint64_t offset;
    struct slice bytes;
};

/* A creation has no `from`, and a removal no `to`. */
struct name_change {
    char *from, *to;
    struct fake_file *file;
};

static void clear_file(gpointer pointer)
{
    struct fake_file *file = pointer;
    g_byte_array_unref(file->bytes);
    g_byte_array_unref(file->synced_bytes);
}

static void release_file(gpointer file)
{
    g_rc_box_release_full(file, clear_file);
}

static void free_write(gpointer pointer)
{
    struct unsynced_write *write = pointer;
    release_file(write->file);
    slice_free(&write->bytes);
    g_free(write);
}

static void free_change(gpointer pointer)
{
    struct name_change *change = pointer;
    release_file(change->file);
    g_free(change->from);
    g_free(change->to);
    g_free(change);
}

static void put_bytes(GByteArray *array, uint64_t offset, struct slice bytes)
{
    size_t len = array->len;
    if (bytes.len == 0)
        return;
    if (offset + bytes.len > len)
        g_byte_array_set_size(array, (guint)(offset + bytes.len));
    if (offset > len)
        memset(array->data + len, 0, offset - len);
    slice_put(array->data + offset, bytes);
}

static void apply_change(GTree *names, const struct name_change *change)
{
    if (change->from)
        g_tree_remove(names, change->from);
    if (change->to)
        g_tree_insert(names, g_strdup(change->to), g_rc_box_acquire(change->file));
}

static void change_name(struct fake_disk *fake, const char *from, const char *to,
                        struct fake_file *file)
{
    struct name_change *change = g_new(struct name_change, 1);
    *change = (struct name_change){g_strdup(from), g_strdup(to), g_rc_box_acquire(file)};
    apply_change(fake->names, change);
    g_queue_push_tail(&fake->name_changes, change);
}

static struct fake_disk *fake_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct fake_disk, disk);
}

static bool refuse(int code, const char *path, struct error *error)
{
    errno = code;
    return error_from_errno(error, "cannot use %s", path);
}

static bool passes(const struct fake_disk *fake, int code, const char *path, struct error *error)
{
    return code == 0 || !g_str_has_prefix(path, fake->failing_prefix) || refuse(code, path, error);
}

static bool begin_operation(struct fake_disk *fake, const char *path, struct error *error)
{
    if (fake->interleave)
        fake->interleave(fake->context);
    if (fake->operations_left == 0)
        return refuse(ESHUTDOWN, path, error); /* not EIO, which a read takes for a bad block */
    fake->operations_left--;
    return true;
}

static bool begin_opening(struct fake_disk *fake, const char *path, struct error *error)
{
    return begin_operation(fake, path, error) && passes(fake, fake->open_error, path, error);
}

static struct fake_file *find_file(struct fake_disk *fake, const char *path, struct error *error)
{
    struct fake_file *file = g_tree_lookup(fake->names, path);
    if (!file)
        refuse(ENOENT, path, error);
    return file;
}

static bool has_room(struct fake_disk *fake, const struct fake_file *file, uint64_t end)
{
    return end <= file->bytes->len || fake->capacity_bytes == FAKE_DISK_UNLIMITED ||
           fake_disk_used_bytes(fake, "") + end - file->bytes->len <= fake->capacity_bytes;
}

static bool write_file(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                       struct error *error)
{
    struct fake_disk *fake = fake_of(disk);
    if (!begin_opening(fake, path, error))
        return false;
    if (offset == 0 && !g_tree_lookup(fake->names, path)) {
        struct fake_file *created = g_rc_box_new(struct fake_file);
        *created = (struct fake_file){g_byte_array_new(), g_byte_array_new()};
        change_name(fake, NULL, path, created);
        release_file(created);
    }
    struct fake_file *file = find_file(fake, path, error);
    if (!file)
        return false;

    bool whole = (has_room(fake, file, offset + bytes.len) || refuse(ENOSPC, path, error)) &&
                 passes(fake, fake->write_error, path, error);
    if (!whole)
        bytes.len = has_room(fake, file, offset + bytes.len / 2) ? bytes.len / 2 : 0;
    put_bytes(file->bytes, offset, bytes);
    fake->written_bytes += bytes.len;
    struct unsynced_write *write = g_new(struct unsynced_write, 1);
    *write = (struct unsynced_write){g_rc_box_acquire(file), offset, slice_copy(bytes)};
    g_queue_push_tail(&fake->unsynced_writes, write);
    return whole;
}

static void sync_file(struct fake_disk *fake, struct fake_file *file)
{
    for (guint left = fake->unsynced_writes.length; left > 0; left--) {
        struct unsynced_write *write = g_queue_pop_head(&fake->unsynced_writes);
        if (write->file != file) {
            g_queue_push_tail(&fake->unsynced_writes, write);
            continue;
        }
        put_bytes(file->synced_bytes, write->offset, write->bytes);
        free_write(write);
    }
}

static void sync_directory(struct fake_disk *fake, const char *directory)
{
    for (guint left = fake->name_changes.length; left > 0; left--) {
        struct name_change *change = g_queue_pop_head(&fake->name_changes);
        g_autofree char *parent = g_path_get_dirname(change->to ? change->to : change->from);
        if (!g_str_equal(parent, directory)) {
            g_queue_push_tail(&fake->name_changes, change);
            continue;
        }
        apply_change(fake->synced_names, change);
        free_change(change);
    }
}

static bool sync_path(struct disk *disk, const char *path, struct error *error)
{
    struct fake_disk *fake = fake_of(disk);
    if (!begin_opening(fake, path, error) || !passes(fake, fake->sync_error, path, error))
        return false;
    if (!strchr(path, '/') && !g_tree_lookup(fake->names, path)) {
        sync_directory(fake, path);
        return true;
    }
    struct fake_file *file = find_file(fake, path, error);
    if (file)
        sync_file(fake, file);
    return file != NULL;
}

static bool write_through(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                          struct error *error)
{
    WR_ASSERT((offset | bytes.len) % DISK_BLOCK_BYTES == 0);
    return write_file(disk, path, offset, bytes, error) && sync_path(disk, path, error);
}

static bool read_file(struct disk *disk, const char *path, uint64_t offset, size_t len,
                      struct buffer *out, struct error *error)
{
    struct fake_disk *fake = fake_of(disk);
    if (!begin_opening(fake, path, error) || !passes(fake, fake->read_error, path, error))
        return false;
    bool is_bad = fake->bad_block && offset / DISK_BLOCK_BYTES <= fake->bad_block &&
                  offset + len > fake->bad_block * DISK_BLOCK_BYTES;
    if (is_bad && !passes(fake, EIO, path, error))
        return false;
    const struct fake_file *file = find_file(fake, path, error);
    if (file && offset < file->bytes->len)
        buffer_append(out,
                      slice_of(file->bytes->data + offset, MIN(len, file->bytes->len - offset)));
    return file != NULL;
}

static bool rename_file(struct disk *disk, const char *from, const char *to, struct error *error)
{
    struct fake_disk *fake = fake_of(disk);
    if (!begin_operation(fake, from, error))
        return false;
    struct fake_file *file = find_file(fake, from, error);
    if (file)
        change_name(fake, from, to, file);
    return file != NULL;
}

static bool remove_file(struct disk *disk, const char *path, struct error *error)
{
    struct fake_disk *fake = fake_of(disk);
    if (!begin_operation(fake, path, error) || !passes(fake, fake->remove_error, path, error))
        return false;
    struct fake_file *file = g_tree_lookup(fake->names, path);
    if (file)
        change_name(fake, path, NULL, file);
    return true;
}

static bool allocate_file(struct disk *disk, const char *path, uint64_t len, struct error *error)
{
    uint8_t *zeros = g_malloc0(len);
    bool written = write_file(disk, path, 0, slice_of(zeros, len), error);
    g_free(zeros);
    return written;
}

static bool list_directory(struct disk *disk, const char *directory, disk_entry_visitor *visit,
                           void *context, struct error *error)
{
    struct fake_disk *fake = fake_of(disk);
    if (!begin_opening(fake, directory, error))
        return false;
    /* Backwards, since a real directory promises no order. */
    g_auto(GStrv) paths = fake_disk_paths(fake, directory);
    for (guint i = g_strv_length(paths); i > 0; i--) {
        const char *path = paths[i - 1];
        visit(context, path + strlen(directory) + 1, fake_disk_contents(fake, path)->len);
    }
    return true;
}

static int compare_paths(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

struct fake_disk *fake_disk_new(GRand *rand)
{
    struct fake_disk *fake = g_new(struct fake_disk, 1);
    *fake = (struct fake_disk){.disk = {write_file, write_through, read_file, sync_path,
                                        rename_file, remove_file, allocate_file, list_directory},
                               .failing_prefix = "",
                               .capacity_bytes = FAKE_DISK_UNLIMITED,
                               .operations_left = FAKE_DISK_UNLIMITED,
                               .rand = rand,
                               .names = g_tree_new_full(compare_paths, NULL, g_free, release_file),
                               .synced_names =
                                   g_tree_new_full(compare_paths, NULL, g_free, release_file)};
    return fake;
}

void fake_disk_free(struct fake_disk *fake)
{
    g_queue_clear_full(&fake->name_changes, free_change);
    g_queue_clear_full(&fake->unsynced_writes, free_write);
    g_tree_destroy(fake->names);
    g_tree_destroy(fake->synced_names);
    g_free(fake);
}

static void keep_some_sectors(struct fake_disk *fake, const struct unsynced_write *write)
{
    static const double shares_kept[] = {0, 0.5, 0.95, 1};
    double share = shares_kept[g_rand_int_range(fake->rand, 0, G_N_ELEMENTS(shares_kept))];
    for (size_t done = 0, len; done < write->bytes.len; done += len) {
        uint64_t offset = write->offset + done;
        len = MIN(SECTOR_BYTES - offset % SECTOR_BYTES, write->bytes.len - done);
        if (g_rand_double(fake->rand) < share)
            put_bytes(write->file->synced_bytes, offset, slice_of(write->bytes.data + done, len));
    }
}

static gboolean restore_file(gpointer path, gpointer value, gpointer names)
{
    struct fake_file *file = value;
    g_byte_array_set_size(file->bytes, 0);
    put_bytes(file->bytes, 0, slice_of(file->synced_bytes->data, file->synced_bytes->len));
    g_tree_insert(names, g_strdup(path), g_rc_box_acquire(file));
    return FALSE;
}

void fake_disk_cut_power(struct fake_disk *fake)
{
    struct unsynced_write *write;
    while ((write = g_queue_pop_head(&fake->unsynced_writes))) {
        keep_some_sectors(fake, write);
        free_write(write);
    }
    struct name_change *change;
    while ((change = g_queue_pop_head(&fake->name_changes))) {
        if (g_rand_boolean(fake->rand))
            apply_change(fake->synced_names, change);
        free_change(change);
    }
    g_tree_remove_all(fake->names);
    g_tree_foreach(fake->synced_names, restore_file, fake->names);
}

char **fake_disk_paths(struct fake_disk *fake, const char *prefix)
{
    GPtrArray *paths = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(fake->names); node; node = g_tree_node_next(node)) {
        if (g_str_has_prefix(g_tree_node_key(node), prefix))
            g_ptr_array_add(paths, g_strdup(g_tree_node_key(node)));
    }
    g_ptr_array_add(paths, NULL);
    return (char **)g_ptr_array_free(paths, FALSE);
}

uint64_t fake_disk_used_bytes(struct fake_disk *fake, const char *prefix)
{
    g_auto(GStrv) paths = fake_disk_paths(fake, prefix);
    uint64_t bytes = 0;
    for (char **path = paths; *path; path++)
        bytes += fake_disk_contents(fake, *path)->len;
    return bytes;
}

GByteArray *fake_disk_contents(struct fake_disk *fake, const char *path)
{
    const struct fake_file *file = g_tree_lookup(fake->names, path);
    WR_ASSERT(file);
    return file->bytes;
}
