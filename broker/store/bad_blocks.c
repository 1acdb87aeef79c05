#include "broker/store/bad_blocks.h"

#include "lib/base/log.h"

#include <errno.h>
#include <inttypes.h>

enum {
    TRIES = 3
};

static bool read_all_or_nothing(struct disk *disk, const char *path, uint64_t offset, size_t len,
                                struct buffer *out, struct error *error)
{
    size_t before = buffer_len(out);
    for (int tries = 0; tries < TRIES; tries++) {
        if (disk->read(disk, path, offset, len, out, error))
            return true;
        buffer_truncate(out, before);
    }
    return false;
}

bool bad_blocks_read_around(struct disk *disk, const char *path, uint64_t offset, size_t len,
                            struct buffer *out, struct bad_blocks *bad, struct error *error)
{
    if (read_all_or_nothing(disk, path, offset, len, out, error))
        return true;
    uint64_t known_bytes = bad->bytes;
    for (uint64_t end = offset + len; offset < end; offset += len) {
        len = MIN(end - offset, DISK_BLOCK_BYTES - offset % DISK_BLOCK_BYTES);
        if (read_all_or_nothing(disk, path, offset, len, out, error))
            continue;
        if (error->os_code != EIO)
            return false;
        memset(buffer_extend(out, len), 0, len);
        bad->bytes += len;
        bad->end = offset + len;
    }
    if (bad->bytes > known_bytes)
        log_error("%s is unreadable in %" PRIu64 " bytes before offset %" PRIu64 "; check the disk",
                  path, bad->bytes - known_bytes, bad->end);
    return true;
}
