#include "broker/node/data_dir.h"

#include "lib/base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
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
        (!is_new || fsync(fd) == 0 || error_from_errno(error, "cannot sync it")))
        return fd;
    close(fd);
    return -1;
}
