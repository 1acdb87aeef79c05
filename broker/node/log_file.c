#include "broker/node/log_file.h"

#include "lib/base/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct log_file {
    char *path;
    struct log_rotation rotation;
    GMutex lock;
    int fd;
    bool is_regular; /* or else it is such as /dev/stdout, and never rotates */
    bool is_stuck;   /* its latest rotation failed */
    gint64 rotate_at_s;
};

static gint64 now_s(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

static bool reopen(struct log_file *file, struct error *error)
{
    g_autofree char *folder = g_path_get_dirname(file->path);
    /* Non-blocking, so that a named pipe without a reader is an error. */
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int fd = g_mkdir_with_parents(folder, 0700) == 0 ? open(file->path, flags, 0600) : -1;
    if (fd < 0)
        return error_from_errno(error, "cannot open the log file %s", file->path);
    if (file->fd >= 0)
        close(file->fd);
    file->fd = fd;

    struct stat status = {0};
    file->is_regular = lstat(file->path, &status) == 0 && S_ISREG(status.st_mode);
    /* A group's access may be a log shipper's, and is the operator's to give. */
    if (file->is_regular && (status.st_mode & S_IRWXO))
        fchmod(fd, status.st_mode & (S_IRWXU | S_IRWXG));
    file->rotate_at_s = schedule_next(&file->rotation.schedule,
                                      status.st_size ? MIN(status.st_mtime, now_s()) : now_s());
    return true;
}

struct log_file *log_file_open(const char *path, const struct log_rotation *rotation,
                               struct error *error)
{
    struct log_file *file = g_new(struct log_file, 1);
    *file = (struct log_file){.path = g_strdup(path), .rotation = *rotation, .fd = -1};
    if (reopen(file, error)) {
        g_mutex_init(&file->lock);
        return file;
    }
    g_free(file->path);
    g_free(file);
    return NULL;
}

const char *log_file_path(const struct log_file *file)
{
    return file->path;
}

/* Generation 0 is the current file. */
static char *path_of(const struct log_file *file, uint64_t generation)
{
    return generation ? g_strdup_printf("%s.%" PRIu64, file->path, generation - 1)
                      : g_strdup(file->path);
}

static bool rotate(struct log_file *file, struct error *error)
{
    if (!file->is_regular)
        return error_set(error, "cannot rotate %s: it is not a regular file", file->path);
    /* Having failed halfway, it has nothing to move up, and must not push out older files. */
    if (!g_file_test(file->path, G_FILE_TEST_EXISTS))
        return reopen(file, error);
    uint64_t count = file->rotation.count;
    for (uint64_t generation = count + 1; generation-- > 0;) {
        g_autofree char *from = path_of(file, generation);
        g_autofree char *to = path_of(file, generation + 1);
        if ((generation == count ? unlink(from) : rename(from, to)) != 0 && errno != ENOENT)
            return error_from_errno(error, "cannot rotate %s", from);
    }
    return reopen(file, error);
}

bool log_file_rotate(struct log_file *file, struct error *error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&file->lock);
    return rotate(file, error);
}

bool log_file_reopen(struct log_file *file, struct error *error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&file->lock);
    return reopen(file, error);
}

static bool is_due(struct log_file *file, size_t line_bytes)
{
    bool is_time = now_s() >= file->rotate_at_s;
    if (is_time)
        file->rotate_at_s = schedule_next(&file->rotation.schedule, now_s());
    uint64_t limit = file->rotation.size_bytes;
    /* Asked each time, since logrotate may have truncated the file. */
    off_t size = file->is_regular && (is_time || limit) ? lseek(file->fd, 0, SEEK_END) : 0;
    return size > 0 && (is_time || (uint64_t)size + line_bytes > limit);
}

bool log_file_write(struct log_file *file, struct slice line, struct error *error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&file->lock);
    if (is_due(file, line.len)) {
        bool was_stuck = file->is_stuck;
        file->is_stuck = !rotate(file, error);
        if (file->is_stuck && !was_stuck)
            log_error("%s; the log file keeps growing", error->text);
    }
    return write_fully(file->fd, line) || error_from_errno(error, "cannot write to %s", file->path);
}
