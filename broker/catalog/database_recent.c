/* database_recent.c: LMDB takes two syncs to commit, so small commits wait here, which takes one.
 *
 * The file has two blocks, which are written in turn, so a torn write spares the commit before it.
 * Each holds one record: the serial of the commit that LMDB had then, and every write since. */
#include "broker/catalog/database_internal.h"

#include "lib/base/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define BLOCK_BYTES (4 * KIB)
enum {
    BLOCKS = 2,
    /* So few that LMDB's headroom has room for them. */
    MAX_WRITES = 32
};

enum finding recent_file_read(const char *path, uint64_t base, struct contents *since,
                              struct error *error)
{
    uint8_t blocks[BLOCKS][BLOCK_BYTES] = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(error, "cannot open %s", path);
        return database_judge_failure(error->os_code);
    }
    bool is_read = true;
    for (size_t i = 0; i < BLOCKS; i++) {
        ssize_t count = pread(fd, blocks[i], BLOCK_BYTES, (off_t)(i * BLOCK_BYTES));
        if (count < 0)
            is_read = error_from_errno(error, "cannot read %s", path);
        struct reader block = reader_of(slice_of(blocks[i], (size_t)MAX(count, 0)));
        struct reader record;
        uint64_t serial;
        if (database_take_record(&block, &serial, &record) && read_u64(&record) == base &&
            serial > MAX(base, since->serial)) {
            since->serial = serial;
            buffer_truncate(&since->entries, 0);
            buffer_append(&since->entries, record.rest);
        }
    }
    close(fd);
    return is_read ? FOUND_WHOLE : FOUND_DAMAGED;
}

void recent_file_open(struct recent_file *file, const char *path, uint64_t base)
{
    static const uint8_t blank[BLOCKS * BLOCK_BYTES];
    *file = (struct recent_file){.fd = -1, .base = base};
    if (durable_replace(path, slice_of(blank, sizeof(blank)), &(struct error){0}))
        file->fd = open(path, O_WRONLY | O_CLOEXEC);
    else
        unlink(path);
    if (file->fd >= 0)
        (void)fcntl(file->fd, F_SETFL, O_DIRECT); /* only saves time, so a refusal is harmless */
}

void recent_file_close(struct recent_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    buffer_free(&file->writes);
}

static size_t count_writes(struct slice writes)
{
    size_t count = 0;
    struct reader reader = reader_of(writes);
    for (struct slice key, value; database_next_write(&reader, &key, &value);)
        count++;
    return count;
}

static bool write_block(const struct recent_file *file, struct slice record)
{
    _Alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES] = {0};
    slice_put(block, record);
    return pwrite(file->fd, block, BLOCK_BYTES, (off_t)(file->next_block * BLOCK_BYTES)) ==
               BLOCK_BYTES &&
           fdatasync(file->fd) == 0;
}

bool recent_file_store(struct recent_file *file, uint64_t serial)
{
    struct slice writes = buffer_slice(&file->writes);
    if (file->fd < 0 || writes.len > BLOCK_BYTES || count_writes(writes) > MAX_WRITES)
        return false;
    struct buffer body = {0};
    buffer_append_u64(&body, file->base);
    buffer_append(&body, writes);
    struct buffer record = database_encode_record(serial, buffer_slice(&body));
    bool fits = buffer_len(&record) <= BLOCK_BYTES;
    bool is_stored = fits && write_block(file, buffer_slice(&record));
    if (is_stored)
        file->next_block = (file->next_block + 1) % BLOCKS;
    else if (fits)
        write_block(file, (struct slice){0}); /* or a crash could revive a refused commit */
    buffer_free(&body);
    buffer_free(&record);
    return is_stored;
}
