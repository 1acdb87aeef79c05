/* bad_blocks.h: reading a file of which the disk cannot return every block. */
#pragma once

#include "broker/store/disk.h"

struct bad_blocks {
    uint64_t bytes;
    uint64_t end; /* the offset after the last */
};

/* Like disk->read(), for a range within the file. A block that fails with EIO several times reads
 * as zeros, which no checksum accepts, and is added to *bad. */
bool bad_blocks_read_around(struct disk *disk, const char *path, uint64_t offset, size_t len,
                            struct buffer *out, struct bad_blocks *bad, struct error *error);
