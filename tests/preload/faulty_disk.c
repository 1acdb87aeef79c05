/* faulty_disk.c: an LD_PRELOAD library that stands between warren-server and its data directory.
 * It makes file operations fail (faults.h), and appends those that change something to the file
 * $FAULTY_DISK_TRACE, from which tests/support/power.py works out what a power cut may leave:
 *
 *     KIND INODE OFFSET LENGTH PATH OTHER_PATH \n   and after a write, its bytes
 *
 * With $FAULTY_DISK_LAST_STEP, the process is killed once it has traced that many.
 *
 * It covers the calls that warren and LMDB make; the tests notice if that stops being enough. */
#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* Long enough for a client to hear an answer that has not waited for its sync. */
enum {
    SYNC_DELAY_US = 2000
};

/* Held over an operation and its record, so that the trace has them in their true order. */
static pthread_mutex_t in_order = PTHREAD_MUTEX_INITIALIZER;

struct place {
    char path[PATH_MAX]; /* empty if it is outside the data directory */
    struct stat status;
};

static bool is_ours(const struct place *place)
{
    return place->path[0];
}

static void find_descriptor(int fd, char *target)
{
    char link[32] = "/proc/self/cwd";
    if (fd != AT_FDCWD)
        (void)snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, target, PATH_MAX - 1);
    target[len < 0 ? 0 : len] = '\0';
}

static void relate(struct place *place, const char *path)
{
    const char *root = getenv("WARREN_DATA_DIR");
    size_t len = root ? strlen(root) : 0;
    bool is_inside = root && strncmp(path, root, len) == 0 && (!path[len] || path[len] == '/');
    place->path[0] = '\0';
    if (is_inside)
        (void)snprintf(place->path, sizeof(place->path), ".%s", path + len);
}

static struct place place_of(int fd)
{
    struct place place;
    char path[PATH_MAX] = "";
    if (fstat(fd, &place.status) == 0 &&
        (S_ISREG(place.status.st_mode) || S_ISDIR(place.status.st_mode)))
        find_descriptor(fd, path);
    relate(&place, path);
    place.path[strcspn(place.path, " ")] = '\0'; /* " (deleted)" */
    return place;
}

/* Its status is all zeros if nothing has that name. */
static struct place place_named(int directory, const char *name)
{
    struct place place = {0};
    const char *slash = strrchr(name, '/');
    char parent[PATH_MAX] = ".";
    if (slash)
        (void)snprintf(parent, sizeof(parent), "%.*s", (int)(slash - name + 1), name);
    int fd = (int)syscall(SYS_openat, directory, parent, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return place;
    char path[2 * PATH_MAX];
    find_descriptor(fd, path);
    close(fd);
    (void)snprintf(path + strlen(path), PATH_MAX, "/%s", slash ? slash + 1 : name);
    relate(&place, path);
    if (fstatat(directory, name, &place.status, AT_SYMLINK_NOFOLLOW) != 0)
        place.status = (struct stat){0};
    return place;
}

struct event {
    const char *kind;
    const struct place *place, *other;
    int64_t offset, len;
    const void *bytes;
};

static void record(struct event event)
{
    static int trace = -1;
    const char *name = getenv("FAULTY_DISK_TRACE");
    if (!name)
        return;
    if (trace < 0)
        trace = (int)syscall(SYS_openat, AT_FDCWD, name, O_WRONLY | O_APPEND | O_CLOEXEC);
    char line[3 * PATH_MAX];
    int len = snprintf(line, sizeof(line), "%s %ju %" PRId64 " %" PRId64 " %s %s\n", event.kind,
                       (uintmax_t)event.place->status.st_ino, event.offset, event.len,
                       event.place->path, event.other ? event.other->path : "-");
    const struct iovec parts[] = {{line, (size_t)len},
                                  {(void *)event.bytes, event.bytes ? (size_t)event.len : 0}};
    if (syscall(SYS_writev, trace, parts, 2) < 0)
        abort();

    static long steps;
    const char *last = getenv("FAULTY_DISK_LAST_STEP");
    if (last && ++steps == strtol(last, NULL, 10))
        (void)raise(SIGKILL);
}

/* Ends what `in_order` was taken for. */
static int conclude(int result, struct event event)
{
    int saved = errno;
    if (result >= 0 && event.kind)
        record(event);
    pthread_mutex_unlock(&in_order);
    errno = saved;
    return result;
}

static int open_file(int directory, const char *name, int flags, va_list arguments)
{
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    struct place place = {0};
    if (flags & (O_CREAT | O_TRUNC))
        place = place_named(directory, name);
    if (!is_ours(&place))
        return REAL(openat)(directory, name, flags, mode);
    pthread_mutex_lock(&in_order);
    const char *kind = flags & O_TRUNC ? "empty" : NULL;
    if (faccessat(directory, name, F_OK, 0) != 0)
        kind = "create";
    int fd = REAL(openat)(directory, name, flags, mode);
    if (fd >= 0)
        fstat(fd, &place.status);
    return conclude(fd, (struct event){.kind = kind, .place = &place});
}

int openat(int directory, const char *name, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_file(directory, name, flags, arguments);
    va_end(arguments);
    return fd;
}

int open(const char *name, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_file(AT_FDCWD, name, flags, arguments);
    va_end(arguments);
    return fd;
}

static int64_t growth_to(const struct place *place, int64_t end)
{
    return end - place->status.st_blocks * 512;
}

static int sync_place(const struct place *place)
{
    if (getenv("FAULTY_DISK_TRACE"))
        usleep(SYNC_DELAY_US);
    if (faults_strike("sync", place->path, 0))
        return -1;
    pthread_mutex_lock(&in_order);
    return conclude(0, (struct event){.kind = "sync", .place = place});
}

/* No test cuts the real power, so a real sync would only cost time. */
int fsync(int fd)
{
    const struct place place = place_of(fd);
    return is_ours(&place) ? sync_place(&place) : REAL(fsync)(fd);
}

int fdatasync(int fd)
{
    return fsync(fd);
}

ssize_t pwrite(int fd, const void *bytes, size_t len, off_t offset)
{
    const struct place place = place_of(fd);
    if (!is_ours(&place))
        return REAL(pwrite)(fd, bytes, len, offset);
    if (faults_strike("write", place.path, growth_to(&place, offset + (int64_t)len)))
        return -1;
    pthread_mutex_lock(&in_order);
    int count = (int)REAL(pwrite)(fd, bytes, len, offset);
    conclude(count, (struct event){"write", &place, NULL, offset, count, bytes});
    return count >= 0 && fcntl(fd, F_GETFL) & O_DSYNC && sync_place(&place) != 0 ? -1 : count;
}

ssize_t write(int fd, const void *bytes, size_t len)
{
    const struct place place = place_of(fd);
    if (!is_ours(&place))
        return REAL(write)(fd, bytes, len);
    off_t offset = lseek(fd, 0, fcntl(fd, F_GETFL) & O_APPEND ? SEEK_END : SEEK_CUR);
    ssize_t count = pwrite(fd, bytes, len, offset);
    if (count > 0)
        lseek(fd, offset + count, SEEK_SET);
    return count;
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    const struct place place = place_of(fd);
    if (!is_ours(&place))
        return REAL(writev)(fd, parts, count);
    ssize_t total = 0;
    for (int i = 0; i < count; i++) {
        if (write(fd, parts[i].iov_base, parts[i].iov_len) < 0)
            return -1;
        total += (ssize_t)parts[i].iov_len;
    }
    return total;
}

static bool read_fails(int fd)
{
    const struct place place = place_of(fd);
    return is_ours(&place) && faults_strike("read", place.path, 0);
}

ssize_t pread(int fd, void *bytes, size_t len, off_t offset)
{
    return read_fails(fd) ? -1 : REAL(pread)(fd, bytes, len, offset);
}

ssize_t read(int fd, void *bytes, size_t len)
{
    return read_fails(fd) ? -1 : REAL(read)(fd, bytes, len);
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    const struct place place = place_of(fd);
    if (!is_ours(&place))
        return REAL(fallocate)(fd, mode, offset, len);
    if (faults_strike("write", place.path, growth_to(&place, offset + len)))
        return -1;
    pthread_mutex_lock(&in_order);
    const char *kind = mode & FALLOC_FL_KEEP_SIZE ? NULL : "allocate";
    return conclude(REAL(fallocate)(fd, mode, offset, len),
                    (struct event){kind, &place, NULL, offset, len, NULL});
}

int posix_fallocate(int fd, off_t offset, off_t len)
{
    return fallocate(fd, 0, offset, len) == 0 ? 0 : errno;
}

static int conclude_making(int result, const char *kind, int directory, const char *name)
{
    int saved = errno;
    const struct place place = place_named(directory, name);
    errno = saved;
    return conclude(result, (struct event){.kind = is_ours(&place) ? kind : NULL, .place = &place});
}

int mknodat(int directory, const char *name, mode_t mode, dev_t device)
{
    pthread_mutex_lock(&in_order);
    return conclude_making(REAL(mknodat)(directory, name, mode, device), "create", directory, name);
}

int mkdirat(int directory, const char *name, mode_t mode)
{
    pthread_mutex_lock(&in_order);
    return conclude_making(REAL(mkdirat)(directory, name, mode), "mkdir", directory, name);
}

int mkdir(const char *name, mode_t mode)
{
    return mkdirat(AT_FDCWD, name, mode);
}

int renameat(int from_directory, const char *from, int to_directory, const char *to)
{
    pthread_mutex_lock(&in_order);
    const struct place old = place_named(from_directory, from);
    const struct place new = place_named(to_directory, to);
    return conclude(
        REAL(renameat)(from_directory, from, to_directory, to),
        (struct event){.kind = is_ours(&old) ? "rename" : NULL, .place = &old, .other = &new});
}

int rename(const char *from, const char *to)
{
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlinkat(int directory, const char *name, int flags)
{
    pthread_mutex_lock(&in_order);
    const struct place place = place_named(directory, name);
    bool is_traced = is_ours(&place) && !S_ISSOCK(place.status.st_mode);
    return conclude(REAL(unlinkat)(directory, name, flags),
                    (struct event){.kind = is_traced ? "remove" : NULL, .place = &place});
}

int unlink(const char *name)
{
    return unlinkat(AT_FDCWD, name, 0);
}

int rmdir(const char *name)
{
    return unlinkat(AT_FDCWD, name, AT_REMOVEDIR);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
