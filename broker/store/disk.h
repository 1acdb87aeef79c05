/* disk.h: every file operation of the store, as an interface, so that a test can supply a disk
 * that fails or loses power. Paths are relative to the data directory. Any thread may call it, and
 * every call blocks. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* What write_through() needs of its offset and length. */
#define DISK_BLOCK_BYTES ((size_t)4096)

typedef void disk_entry_visitor(void *context, const char *name, uint64_t size);

struct disk {
    /* Writing at offset 0 creates the file. */
    bool (*write)(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                  struct error *error);
    /* Writes past the page cache, then syncs the file's data. One call at a time. */
    bool (*write_through)(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                          struct error *error);
    /* Appends len bytes to out, or fewer at the end of the file. */
    bool (*read)(struct disk *disk, const char *path, uint64_t offset, size_t len,
                 struct buffer *out, struct error *error);
    /* Of a file or a directory. */
    bool (*sync)(struct disk *disk, const char *path, struct error *error);
    bool (*rename)(struct disk *disk, const char *from, const char *to, struct error *error);
    bool (*remove)(struct disk *disk, const char *path, struct error *error);
    /* Creates the file if it is missing, and has it take up len bytes. */
    bool (*allocate)(struct disk *disk, const char *path, uint64_t len, struct error *error);
    /* Creates the directory if it is missing. */
    bool (*list)(struct disk *disk, const char *directory, disk_entry_visitor *visit, void *context,
                 struct error *error);
};

/* The real disk. Borrows an open directory. */
struct disk *disk_new(int directory_fd);
void disk_free(struct disk *disk);

/* The same for a dry run: every change succeeds, and none is made. */
struct disk *disk_new_read_only(int directory_fd);
