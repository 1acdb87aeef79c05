#include "broker/node/data_dir.h"

#include "lib/base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_VERSION 1

static bool check_format(const char *directory, struct error *error)
{
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return g_file_set_contents_full(
                   path, G_STRINGIFY(FORMAT_VERSION) "\n", -1,
                   G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, &failure) ||
               error_set(error, "%s", failure->message);
    if (!g_file_get_contents(path, &text, NULL, &failure))
        return error_set(error, "%s", failure->message);

    uint64_t version;
    if (!settings_parse_number(g_strstrip(text), 1, UINT32_MAX, &version, error))
        return error_wrap(error, "its file 'format' is damaged");
    return version <= FORMAT_VERSION ||
           error_set(error, "it is in format %" PRIu64 ", newer than this release's format %d",
                     version, FORMAT_VERSION);
}

static bool lock(int fd, struct error *error)
{
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    return errno == EWOULDBLOCK ? error_set(error, "another process is using it")
                                : error_from_errno(error, "cannot lock it");
}

static void close_to_others(int fd, const char *name)
{
    struct stat status;
    if (fstatat(fd, name, &status, 0) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)))
        (void)fchmodat(fd, name, status.st_mode & S_IRWXU, 0);
}

/* As after a copy that lost the modes. A directory that others use too, as /tmp or a home is,
 * keeps its own mode. */
static void make_private(int fd, const char *path)
{
    static const char *const own_folders[] = {"catalog", "journal", "spool", "lost+found", NULL};
    struct stat status;
    bool is_shared = fstat(fd, &status) != 0 || (status.st_mode & S_ISVTX);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        if (g_strv_contains(own_folders, name))
            close_to_others(fd, name);
        else
            is_shared |= fstatat(fd, name, &status, 0) == 0 && S_ISDIR(status.st_mode);
    }
    if (!is_shared)
        close_to_others(fd, ".");
}

int data_dir_open(const char *path, struct error *error)
{
    bool is_new = !g_file_test(path, G_FILE_TEST_EXISTS);
    int fd =
        g_mkdir_with_parents(path, 0700) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0) {
        error_from_errno(error, "cannot open it");
        return -1;
    }
    /* Syncing a new directory also commits its creation, on the file systems that Linux uses. */
    if (lock(fd, error) && check_format(path, error) &&
        (!is_new || fsync(fd) == 0 || error_from_errno(error, "cannot sync it"))) {
        make_private(fd, path);
        return fd;
    }
    close(fd);
    return -1;
}
