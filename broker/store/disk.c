#include "broker/store/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 * MIB)

struct real_disk {
    struct disk disk;
    int root;
    uint8_t *staging; /* write_through()'s huge page */
};

static int root_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct real_disk, disk)->root;
}

static int open_file(struct disk *disk, const char *path, int flags, struct error *error)
{
    int fd = openat(root_of(disk), path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        error_from_errno(error, "cannot open %s", path);
    return fd;
}

static bool write_all(int fd, const char *path, uint64_t offset, struct slice bytes,
                      struct error *error)
{
    while (bytes.len > 0) {
        ssize_t count = pwrite(fd, bytes.data, bytes.len, (off_t)offset);
        if (count < 0)
            return error_from_errno(error, "cannot write %s", path);
        bytes = slice_from(bytes, (size_t)count);
        offset += (size_t)count;
    }
    return true;
}

static bool write_file(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                       struct error *error)
{
    int fd = open_file(disk, path, offset ? O_WRONLY : O_WRONLY | O_CREAT, error);
    if (fd < 0)
        return false;
    bool written = write_all(fd, path, offset, bytes, error);
    close(fd);
    return written;
}

/* The device gets a descriptor for each run of physical memory, and a virtual disk takes one long
 * run twice as fast as scattered pages. That repays the copy many times over. */
static bool write_staged(uint8_t *staging, int fd, const char *path, uint64_t offset,
                         struct slice bytes, struct error *error)
{
    for (size_t done = 0; done < bytes.len; done += HUGE_PAGE_BYTES) {
        size_t len = MIN(bytes.len - done, HUGE_PAGE_BYTES);
        memcpy(staging, bytes.data + done, len);
        if (!write_all(fd, path, offset + done, slice_of(staging, len), error))
            return false;
    }
    return true;
}

static bool write_through(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                          struct error *error)
{
    uint8_t *staging = CONTAINER_OF(disk, struct real_disk, disk)->staging;
    int fd = open_file(disk, path, offset ? O_WRONLY : O_WRONLY | O_CREAT, error);
    if (fd < 0)
        return false;
    /* Only a saving of time; the sync is what makes it durable, so a refusal does not matter. */
    (void)fcntl(fd, F_SETFL, O_DIRECT);
    bool durable = write_staged(staging, fd, path, offset, bytes, error);
    if (durable && fdatasync(fd) != 0) {
        durable = error_from_errno(error, "cannot sync %s", path);
        error->os_code = EIO; /* whatever the cause, a failed sync must not be retried */
    }
    close(fd);
    return durable;
}

static bool read_file(struct disk *disk, const char *path, uint64_t offset, size_t len,
                      struct buffer *out, struct error *error)
{
    int fd = open_file(disk, path, O_RDONLY, error);
    if (fd < 0)
        return false;
    uint8_t *room = buffer_reserve(out, len);
    size_t filled = 0;
    ssize_t count = 1;
    while (filled < len && count > 0) {
        count = pread(fd, room + filled, len - filled, (off_t)(offset + filled));
        filled += (size_t)MAX(count, 0);
    }
    buffer_commit(out, room + filled);
    bool succeeded = count >= 0 || error_from_errno(error, "cannot read %s", path);
    close(fd);
    return succeeded;
}

static bool sync_path(struct disk *disk, const char *path, struct error *error)
{
    int fd = open_file(disk, path, O_RDONLY, error);
    if (fd < 0)
        return false;
    bool synced = fsync(fd) == 0 || error_from_errno(error, "cannot sync %s", path);
    close(fd);
    return synced;
}

static bool rename_file(struct disk *disk, const char *from, const char *to, struct error *error)
{
    return renameat(root_of(disk), from, root_of(disk), to) == 0 ||
           error_from_errno(error, "cannot rename %s", from);
}

static bool remove_file(struct disk *disk, const char *path, struct error *error)
{
    return unlinkat(root_of(disk), path, 0) == 0 || errno == ENOENT ||
           error_from_errno(error, "cannot remove %s", path);
}

static bool allocate_file(struct disk *disk, const char *path, uint64_t len, struct error *error)
{
    int fd = open_file(disk, path, O_WRONLY | O_CREAT, error);
    if (fd < 0)
        return false;
    errno = posix_fallocate(fd, 0, (off_t)len);
    bool allocated = errno == 0 || error_from_errno(error, "cannot allocate %s", path);
    close(fd);
    return allocated;
}

static bool list_if_there(struct disk *disk, const char *directory, disk_entry_visitor *visit,
                          void *context, struct error *error)
{
    int fd = open_file(disk, directory, O_RDONLY | O_DIRECTORY, error);
    if (fd < 0)
        return error->os_code == ENOENT;
    DIR *entries = fdopendir(fd);
    WR_ASSERT(entries);

    const struct dirent *entry;
    struct stat status;
    while ((errno = 0, entry = readdir(entries)) && fstatat(fd, entry->d_name, &status, 0) == 0) {
        if (S_ISREG(status.st_mode))
            visit(context, entry->d_name, (uint64_t)status.st_size);
    }
    bool listed = errno == 0 || error_from_errno(error, "cannot list %s", directory);
    closedir(entries);
    return listed;
}

static bool list_directory(struct disk *disk, const char *directory, disk_entry_visitor *visit,
                           void *context, struct error *error)
{
    if (mkdirat(root_of(disk), directory, 0700) != 0 && errno != EEXIST)
        return error_from_errno(error, "cannot create %s", directory);
    /* Also if it was there: whoever created it may have been killed before syncing. */
    return sync_path(disk, ".", error) && list_if_there(disk, directory, visit, context, error);
}

struct disk *disk_new(int directory_fd)
{
    struct real_disk *real = g_new(struct real_disk, 1);
    real->root = directory_fd;
    real->staging = g_aligned_alloc(1, HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    (void)madvise(real->staging, HUGE_PAGE_BYTES, MADV_HUGEPAGE); /* only a saving of time */
    real->disk = (struct disk){.write = write_file,
                               .write_through = write_through,
                               .read = read_file,
                               .sync = sync_path,
                               .rename = rename_file,
                               .remove = remove_file,
                               .allocate = allocate_file,
                               .list = list_directory};
    return &real->disk;
}

void disk_free(struct disk *disk)
{
    g_aligned_free(CONTAINER_OF(disk, struct real_disk, disk)->staging);
    g_free(disk);
}

static bool skip_write(struct disk *disk G_GNUC_UNUSED, const char *path G_GNUC_UNUSED,
                       uint64_t offset G_GNUC_UNUSED, struct slice bytes G_GNUC_UNUSED,
                       struct error *error G_GNUC_UNUSED)
{
    return true;
}

static bool skip_path(struct disk *disk G_GNUC_UNUSED, const char *path G_GNUC_UNUSED,
                      struct error *error G_GNUC_UNUSED)
{
    return true;
}

static bool skip_rename(struct disk *disk, const char *from, const char *to G_GNUC_UNUSED,
                        struct error *error)
{
    return skip_path(disk, from, error);
}

static bool skip_allocation(struct disk *disk, const char *path, uint64_t len G_GNUC_UNUSED,
                            struct error *error)
{
    return skip_path(disk, path, error);
}

struct disk *disk_new_read_only(int directory_fd)
{
    struct disk *disk = disk_new(directory_fd);
    *disk = (struct disk){.write = skip_write,
                          .write_through = skip_write,
                          .read = read_file,
                          .sync = skip_path,
                          .rename = skip_rename,
                          .remove = skip_path,
                          .allocate = skip_allocation,
                          .list = list_if_there};
    return disk;
}
