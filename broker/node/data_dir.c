#include "broker/node/data_dir.h"

#include "lib/base/data_names.h"
#include "lib/base/durable.h"
#include "lib/base/log.h"
#include "lib/base/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESET_MARK "resetting"

enum {
    FORMAT_STANDALONE = 1,
    FORMAT_MEMBER = 2
};

static const char *const data_folders[] = {CATALOG_DIRECTORY, LEDGER_DIRECTORY, JOURNAL_DIRECTORY,
                                           SEGMENT_DIRECTORY, NULL};
static const char *const data_files[] = {DATA_DIR_MEMBER_FILE, DATA_DIR_MEMBER_SPARE,
                                         SYNC_MARK_FILE, NULL};

bool data_dir_write(const char *directory, const char *name, const char *text, struct error *error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return durable_replace(path, slice_of_string(text), error);
}

static bool write_format(const char *directory, int version, struct error *error)
{
    g_autofree char *text = g_strdup_printf("%d\n", version);
    return data_dir_write(directory, "format", text, error);
}

bool data_dir_become_member(const char *path, struct error *error)
{
    return write_format(path, FORMAT_MEMBER, error);
}

/* Gives 0 if the file is missing or damaged. That is safe: each other file has a version too. */
static bool read_format(const char *directory, uint64_t *version, struct error *error)
{
    g_autofree char *path = g_build_filename(directory, "format", NULL);
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    *version = 0;
    if (!g_file_get_contents(path, &text, NULL, &failure))
        return failure->code == G_FILE_ERROR_NOENT || error_set(error, "%s", failure->message);
    if (!settings_parse_number(g_strstrip(text), 1, UINT32_MAX, version, error))
        log_error("%s is damaged; nothing is lost", path);
    return *version <= FORMAT_MEMBER ||
           error_set(error, "it is in format %" PRIu64 ", newer than this release's format %d",
                     *version, FORMAT_MEMBER);
}

static bool check_format(const char *directory, struct error *error)
{
    uint64_t version;
    return read_format(directory, &version, error) &&
           (version > 0 || write_format(directory, FORMAT_STANDALONE, error));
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
    if (fstatat(fd, name, &status, 0) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) &&
        fchmodat(fd, name, status.st_mode & S_IRWXU, 0) != 0)
        log_warning("cannot close '%s' in the data directory to other users: %s", name,
                    g_strerror(errno));
}

/* As after a copy that lost the modes. A directory that others use too, as /tmp or a home is,
 * keeps its own mode. */
static void make_private(int fd, const char *path)
{
    struct stat status;
    bool is_shared = fstat(fd, &status) != 0 || (status.st_mode & S_ISVTX);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        if (g_strv_contains(data_folders, name) || g_str_equal(name, "lost+found"))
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

static bool holds_data(int fd, struct error *error)
{
    if (faccessat(fd, RESET_MARK, F_OK, 0) == 0)
        return error_set(error, "it is being reset, which the next start will finish");
    return faccessat(fd, "format", F_OK, 0) == 0 ||
           faccessat(fd, JOURNAL_DIRECTORY, F_OK, 0) == 0 ||
           error_set(error, "it is not a node's data directory");
}

int data_dir_inspect(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(error, "cannot open it");
        return -1;
    }
    if (lock(fd, error) && holds_data(fd, error) && read_format(path, &(uint64_t){0}, error))
        return fd;
    close(fd);
    return -1;
}

/* The folder stays, since it may be a mount point or a link to another disk. */
static bool empty_folder(int data_dir_fd, const char *name, struct error *error)
{
    int fd = openat(data_dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return errno == ENOENT || error_from_errno(error, "cannot open %s", name);
    bool ok = true;
    for (const struct dirent *entry; ok && (errno = 0, entry = readdir(folder));)
        ok = unlinkat(fd, entry->d_name, 0) == 0 || errno == EISDIR;
    ok = (ok && errno == 0 && fsync(fd) == 0) || error_from_errno(error, "cannot empty %s", name);
    closedir(folder);
    return ok;
}

bool data_dir_finish_reset(int fd, struct error *error)
{
    if (faccessat(fd, RESET_MARK, F_OK, 0) != 0)
        return true;
    for (const char *const *name = data_folders; *name; name++) {
        if (!empty_folder(fd, *name, error))
            return false;
    }
    for (const char *const *name = data_files; *name; name++) {
        if (unlinkat(fd, *name, 0) != 0 && errno != ENOENT)
            return error_from_errno(error, "cannot remove its file '%s'", *name);
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    if (!write_format(path, FORMAT_STANDALONE, error))
        return false;
    return (unlinkat(fd, RESET_MARK, 0) == 0 && fsync(fd) == 0) ||
           error_from_errno(error, "cannot end the reset");
}

bool data_dir_reset(int fd, struct error *error)
{
    if ((mknodat(fd, RESET_MARK, S_IFREG | 0600, 0) != 0 && errno != EEXIST) || fsync(fd) != 0)
        return error_from_errno(error, "cannot begin the reset");
    return data_dir_finish_reset(fd, error);
}
