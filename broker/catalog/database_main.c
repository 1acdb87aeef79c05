/* database_main.c: LMDB checks nothing that it reads. So the last entry of its file is a seal over
 * all the others, and a file is read under a guard until that seal has proved it whole. */
#include "broker/catalog/database_internal.h"

#include "lib/base/durable.h"
#include "lib/base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEAL_KEY SLICE("\xffseal")
#define INITIAL_MAP_BYTES (64 * MIB)
/* Even a deletion takes new pages, and that is what frees a full disk. */
#define HEADROOM_BYTES MIB

struct main_file {
    MDB_env *environment;
    uint64_t digest; /* the sum over its entries */
    uint64_t allocated_bytes;
    bool has_headroom;
};

static uint64_t digest_of(struct slice key, struct slice value)
{
    uint8_t both[2 * sizeof(uint64_t)];
    store_u64(store_u64(both, hash_checksum(key)), hash_checksum(value));
    return hash_checksum(slice_of(both, sizeof(both)));
}

static uint64_t digest_of_all(const struct contents *contents)
{
    uint64_t digest = 0;
    struct reader entries = reader_of(buffer_slice(&contents->entries));
    for (struct slice key, value; database_next_write(&entries, &key, &value);)
        digest += digest_of(key, value);
    return digest;
}

struct seal {
    uint8_t bytes[2 * sizeof(uint64_t)];
};

static struct seal seal_of(uint64_t serial, uint64_t digest)
{
    struct seal seal;
    uint8_t *rest = store_u64(seal.bytes, serial);
    store_u64(rest, digest + digest_of(SEAL_KEY, slice_of(seal.bytes, sizeof(serial))));
    return seal;
}

static MDB_val value_of(struct slice bytes)
{
    return (MDB_val){bytes.len, (void *)bytes.data};
}

static struct slice slice_of_value(MDB_val value)
{
    return slice_of(value.mv_data, value.mv_size);
}

static bool fail(struct error *error, const char *what, int status)
{
    error_set(error, "cannot %s: %s", what, mdb_strerror(status));
    error->os_code = MAX(status, 0);
    return false;
}

static int open_environment(MDB_env **environment, const char *path, unsigned flags)
{
    int status = mdb_env_create(environment);
    if (status == 0)
        status = mdb_env_set_mapsize(*environment, INITIAL_MAP_BYTES);
    return status ? status
                  : mdb_env_open(*environment, path, flags | MDB_NOSUBDIR | MDB_NOLOCK, 0600);
}

static int begin(MDB_env *environment, unsigned flags, MDB_txn **transaction, MDB_dbi *table)
{
    *transaction = NULL;
    int status = mdb_txn_begin(environment, NULL, flags, transaction);
    return status ? status : mdb_dbi_open(*transaction, NULL, 0, table);
}

struct reading {
    const char *path;
    size_t file_bytes;
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_cursor *cursor;
    struct contents *contents;
    struct seal seal;
    bool is_sealed;
};

/* How a damaged, short or unreadable file shows when LMDB walks its map. */
static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE};
static struct sigaction usual_actions[G_N_ELEMENTS(fault_signals)];
static _Thread_local sigjmp_buf *way_out;

static void restore_usual_actions(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fault_signals); i++)
        sigaction(fault_signals[i], &usual_actions[i], NULL);
}

/* Another thread's fault happens again on return, with its usual effect. */
static void on_fault(int number G_GNUC_UNUSED)
{
    if (way_out)
        siglongjmp(*way_out, 1);
    restore_usual_actions();
}

static void on_failed_assertion(MDB_env *environment G_GNUC_UNUSED, const char *text G_GNUC_UNUSED)
{
    siglongjmp(*way_out, 1);
}

static bool take_entry(struct reading *reading, struct slice key, struct slice value)
{
    struct buffer *entries = &reading->contents->entries;
    if (reading->is_sealed || key.len == 0 || key.len > UINT8_MAX ||
        buffer_len(entries) + value.len > reading->file_bytes)
        return false;
    if (!slice_equal(key, SEAL_KEY)) {
        database_write(entries, key, value);
        return true;
    }
    reading->is_sealed = value.len == sizeof(reading->seal);
    if (reading->is_sealed)
        slice_put(reading->seal.bytes, value);
    return reading->is_sealed;
}

static int read_entries(struct reading *reading)
{
    MDB_dbi table;
    MDB_stat counts;
    int status = open_environment(&reading->environment, reading->path, MDB_RDONLY);
    if (status == 0)
        status = mdb_env_set_assert(reading->environment, on_failed_assertion);
    if (status == 0) /* first, since a fault at the roots would leak a transaction half begun */
        status = mdb_env_stat(reading->environment, &counts);
    if (status == 0)
        status = begin(reading->environment, MDB_RDONLY, &reading->transaction, &table);
    if (status == 0)
        status = mdb_cursor_open(reading->transaction, table, &reading->cursor);
    if (status != 0)
        return status;

    size_t count = 0;
    MDB_val key;
    MDB_val value;
    for (; (status = mdb_cursor_get(reading->cursor, &key, &value, MDB_NEXT)) == 0; count++) {
        if (!take_entry(reading, slice_of_value(key), slice_of_value(value)))
            return MDB_CORRUPTED;
    }
    return status == MDB_NOTFOUND && count == counts.ms_entries ? 0 : MDB_CORRUPTED;
}

static int read_under_guard(struct reading *reading)
{
    static GMutex one_at_a_time;
    g_mutex_lock(&one_at_a_time);
    for (size_t i = 0; i < G_N_ELEMENTS(fault_signals); i++)
        sigaction(fault_signals[i], &(struct sigaction){.sa_handler = on_fault}, &usual_actions[i]);

    sigjmp_buf here;
    volatile int status = MDB_CORRUPTED;
    way_out = &here;
    if (sigsetjmp(here, true) == 0)
        status = read_entries(reading);
    way_out = NULL;

    restore_usual_actions();
    g_mutex_unlock(&one_at_a_time);
    return status;
}

enum finding main_file_read(const char *path, struct contents *contents, struct error *error)
{
    struct stat file;
    if (stat(path, &file) != 0) {
        error_from_errno(error, "cannot open %s", path);
        return database_judge_failure(error->os_code);
    }
    struct reading reading = {
        .path = path, .file_bytes = (size_t)file.st_size, .contents = contents};
    int status = read_under_guard(&reading);
    mdb_cursor_close(reading.cursor);
    mdb_txn_abort(reading.transaction);
    mdb_env_close(reading.environment);

    if (status == 0 && reading.is_sealed) {
        contents->serial = load_u64(reading.seal.bytes);
        const struct seal expected = seal_of(contents->serial, digest_of_all(contents));
        status = memcmp(&expected, &reading.seal, sizeof(expected)) == 0 ? 0 : MDB_CORRUPTED;
    }
    if (status == 0)
        return FOUND_WHOLE;
    buffer_free(&contents->entries);
    contents->serial = 0;
    enum finding finding = database_judge_failure(status);
    if (status == EIO || finding == FOUND_UNUSABLE)
        error_set(error, "cannot read %s: %s", path, mdb_strerror(status));
    else
        error_set(error, "%s is damaged", path);
    return finding;
}

static int apply_write(MDB_txn *transaction, MDB_dbi table, struct slice key, struct slice value,
                       uint64_t *digest)
{
    MDB_val stored_key = value_of(key);
    MDB_val stored;
    int status = mdb_get(transaction, table, &stored_key, &stored);
    if (status == 0)
        *digest -= digest_of(key, slice_of_value(stored));
    else if (status != MDB_NOTFOUND)
        return status;
    if (value.len == 0)
        return status == 0 ? mdb_del(transaction, table, &stored_key, NULL) : 0;
    *digest += digest_of(key, value);
    stored = value_of(value);
    return mdb_put(transaction, table, &stored_key, &stored, 0);
}

static int try_commit(struct main_file *file, uint64_t serial, struct slice writes)
{
    MDB_txn *transaction;
    MDB_dbi table;
    uint64_t digest = file->digest;
    int status = begin(file->environment, 0, &transaction, &table);
    struct reader reader = reader_of(writes);
    for (struct slice key, value; status == 0 && database_next_write(&reader, &key, &value);)
        status = apply_write(transaction, table, key, value, &digest);
    if (status == 0) {
        const struct seal seal = seal_of(serial, digest);
        status = apply_write(transaction, table, SEAL_KEY, slice_of(seal.bytes, sizeof(seal)),
                             &(uint64_t){0});
    }
    if (status != 0) {
        mdb_txn_abort(transaction);
        return status;
    }
    if ((status = mdb_txn_commit(transaction)) == 0)
        file->digest = digest;
    return status;
}

static void keep_headroom(struct main_file *file)
{
    MDB_envinfo info;
    MDB_stat sizes;
    int fd;
    mdb_env_info(file->environment, &info);
    mdb_env_stat(file->environment, &sizes);
    mdb_env_get_fd(file->environment, &fd);
    uint64_t wanted_bytes = (info.me_last_pgno + 1) * sizes.ms_psize + HEADROOM_BYTES;
    file->has_headroom = wanted_bytes <= file->allocated_bytes + HEADROOM_BYTES / 2;
    if (!file->has_headroom && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)wanted_bytes) == 0) {
        file->allocated_bytes = wanted_bytes;
        file->has_headroom = true;
    }
}

bool main_file_has_headroom(const struct main_file *file)
{
    return file->has_headroom;
}

bool main_file_commit(struct main_file *file, uint64_t serial, struct slice writes,
                      struct error *error)
{
    int status;
    while ((status = try_commit(file, serial, writes)) == MDB_MAP_FULL) {
        MDB_envinfo info;
        mdb_env_info(file->environment, &info);
        if ((status = mdb_env_set_mapsize(file->environment, 2 * info.me_mapsize)) != 0)
            break;
    }
    if (status != 0) {
        file->has_headroom = false;
        return fail(error, "write the catalog", status);
    }
    keep_headroom(file);
    return true;
}

/* What the seal says of the other entries. A new file has neither. */
static int read_digest(struct main_file *file)
{
    MDB_txn *transaction;
    MDB_dbi table;
    MDB_val key = value_of(SEAL_KEY);
    MDB_val seal;
    int status = begin(file->environment, MDB_RDONLY, &transaction, &table);
    if (status == 0 && (status = mdb_get(transaction, table, &key, &seal)) == 0) {
        struct reader reader = reader_of(slice_of_value(seal));
        struct slice serial = read_bytes(&reader, sizeof(uint64_t));
        file->digest = read_u64(&reader) - digest_of(SEAL_KEY, serial);
    }
    mdb_txn_abort(transaction);
    return status == MDB_NOTFOUND ? 0 : status;
}

struct main_file *main_file_open(const char *path, struct error *error)
{
    struct main_file *file = g_new0(struct main_file, 1);
    int status = open_environment(&file->environment, path, 0);
    if (status == 0 && (status = read_digest(file)) == 0) {
        keep_headroom(file);
        return file;
    }
    fail(error, "open the catalog", status);
    main_file_close(file);
    return NULL;
}

void main_file_close(struct main_file *file)
{
    mdb_env_close(file->environment);
    g_free(file);
}

bool main_file_replace(const char *path, const struct contents *contents, struct error *error)
{
    g_autofree char *draft = durable_draft_of(path);
    unlink(draft);
    struct main_file *file = main_file_open(draft, error);
    bool is_written =
        file && main_file_commit(file, contents->serial, buffer_slice(&contents->entries), error);
    g_clear_pointer(&file, main_file_close);
    if (!is_written)
        unlink(draft);
    return is_written && durable_adopt_draft(path, error);
}
