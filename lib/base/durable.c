#include "lib/base/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

bool durable_sync_directory(const char *directory, struct error *error)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(error, "cannot open %s", directory);
    bool synced = fsync(fd) == 0;
    if (!synced) {
        error_from_errno(error, "cannot sync %s", directory);
        error->os_code = EIO; /* whatever the cause, it is no shortage to wait out */
    }
    close(fd);
    return synced;
}

char *durable_draft_of(const char *path)
{
    return g_strconcat(path, ".new", NULL);
}

bool durable_adopt_draft(const char *path, struct error *error)
{
    g_autofree char *draft = durable_draft_of(path);
    g_autofree char *directory = g_path_get_dirname(path);
    return (rename(draft, path) == 0 || error_from_errno(error, "cannot replace %s", path)) &&
           durable_sync_directory(directory, error);
}

bool write_fully(int fd, struct slice bytes)
{
    while (bytes.len > 0) {
        ssize_t written = write(fd, bytes.data, bytes.len);
        if (written >= 0)
            bytes = slice_from(bytes, (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool durable_replace(const char *path, struct slice contents, struct error *error)
{
    g_autofree char *draft = durable_draft_of(path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool written = (fd >= 0 && write_fully(fd, contents) && fsync(fd) == 0) ||
                   error_from_errno(error, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    if (!written)
        unlink(draft);
    return written && durable_adopt_draft(path, error);
}
