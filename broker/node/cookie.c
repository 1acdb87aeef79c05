#include "broker/node/cookie.h"

#include "lib/base/identity.h"

#include <sys/stat.h>

enum {
    MOST_COOKIE_BYTES = 4096
};

static char *read_cookie_file(const char *path, struct error *error)
{
    struct stat status;
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    if (stat(path, &status) != 0)
        error_from_errno(error, "cannot read it");
    else if (!S_ISREG(status.st_mode) || status.st_size > MOST_COOKIE_BYTES)
        error_set(error, "it must be a file of at most %d bytes", MOST_COOKIE_BYTES);
    else if (!g_file_get_contents(path, &text, NULL, &failure))
        error_set(error, "%s", failure->message);
    else if (!*g_strstrip(text))
        error_set(error, "it is empty");
    else
        return g_steal_pointer(&text);
    error_wrap(error, "WARREN_COOKIE_FILE %s", path);
    return NULL;
}

char *cookie_read(struct error *error)
{
    const char *cookie = identity_variable("WARREN_COOKIE");
    const char *path = identity_variable("WARREN_COOKIE_FILE");
    if (cookie || path)
        return cookie ? g_strdup(cookie) : read_cookie_file(path, error);
    error_set(error, "a member of a cluster needs the cluster's secret: set WARREN_COOKIE to the "
                     "same long random text on every node, or WARREN_COOKIE_FILE to a file that "
                     "holds it");
    return NULL;
}
