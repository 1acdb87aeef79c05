#include "broker/catalog/database.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#define INITIAL_MAP_BYTES (64 * MIB)

struct database {
    MDB_env *environment;
};

static bool fail(struct error *error, const char *what, int status)
{
    return error_set(error, "cannot %s the catalog: %s", what, mdb_strerror(status));
}

/* LMDB syncs its file, but not the names that lead to it. */
static int sync_directory(const char *directory, const char *relative)
{
    g_autofree char *path = g_build_filename(directory, relative, NULL);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int status = fsync(fd) == 0 ? 0 : errno;
    close(fd);
    return status;
}

struct database *database_open(const char *directory, struct error *error)
{
    struct database *database = g_new0(struct database, 1);
    int status = mkdir(directory, 0700) == 0 || errno == EEXIST ? 0 : errno;
    if (status == 0)
        status = mdb_env_create(&database->environment);
    if (status == 0)
        status = mdb_env_set_mapsize(database->environment, INITIAL_MAP_BYTES);
    if (status == 0)
        status = mdb_env_open(database->environment, directory, MDB_NOLOCK, 0600);
    if (status == 0)
        status = sync_directory(directory, ".");
    if (status == 0)
        status = sync_directory(directory, "..");
    if (status == 0)
        return database;
    fail(error, "open", status);
    database_close(database);
    return NULL;
}

void database_close(struct database *database)
{
    mdb_env_close(database->environment);
    g_free(database);
}

static int begin(struct database *database, unsigned flags, MDB_txn **transaction, MDB_dbi *table)
{
    *transaction = NULL;
    int status = mdb_txn_begin(database->environment, NULL, flags, transaction);
    return status ? status : mdb_dbi_open(*transaction, NULL, 0, table);
}

bool database_each(struct database *database, database_visitor *visit, void *context,
                   struct error *error)
{
    MDB_txn *transaction;
    MDB_dbi table;
    MDB_cursor *cursor = NULL;
    int status = begin(database, MDB_RDONLY, &transaction, &table);
    if (status == 0)
        status = mdb_cursor_open(transaction, table, &cursor);

    bool accepted = true;
    MDB_val key;
    MDB_val value;
    while (accepted && status == 0 &&
           (status = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) == 0)
        accepted = visit(context, slice_of(key.mv_data, key.mv_size),
                         slice_of(value.mv_data, value.mv_size), error);
    mdb_cursor_close(cursor);
    mdb_txn_abort(transaction);
    return accepted && (status == MDB_NOTFOUND || fail(error, "read", status));
}

void database_write(struct buffer *writes, struct slice key, struct slice value)
{
    buffer_append_short_string(writes, key);
    buffer_append_long_string(writes, value);
}

static int try_commit(struct database *database, struct slice writes)
{
    MDB_txn *transaction;
    MDB_dbi table;
    int status = begin(database, 0, &transaction, &table);
    for (struct reader reader = reader_of(writes); status == 0 && reader.rest.len > 0;) {
        struct slice key_bytes = read_short_string(&reader);
        struct slice value_bytes = read_long_string(&reader);
        MDB_val key = {key_bytes.len, (void *)key_bytes.data};
        MDB_val value = {value_bytes.len, (void *)value_bytes.data};
        status = value.mv_size ? mdb_put(transaction, table, &key, &value, 0)
                               : mdb_del(transaction, table, &key, NULL);
        if (status == MDB_NOTFOUND)
            status = 0;
    }
    if (status == 0)
        return mdb_txn_commit(transaction);
    mdb_txn_abort(transaction);
    return status;
}

bool database_commit(struct database *database, struct slice writes, struct error *error)
{
    int status;
    while ((status = try_commit(database, writes)) == MDB_MAP_FULL) {
        MDB_envinfo info;
        mdb_env_info(database->environment, &info);
        if ((status = mdb_env_set_mapsize(database->environment, 2 * info.me_mapsize)) != 0)
            break;
    }
    return status == 0 || fail(error, "write", status);
}
