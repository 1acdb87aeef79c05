#include "lib/base/node_link.h"

#include <unistd.h>

static char *path_of(const char *node_name)
{
    g_autofree char *name = g_strndup(node_name, strcspn(node_name, "@"));
    g_autofree char *escaped = g_uri_escape_string(name, NULL, false);
    return g_strdup_printf("%s/warren/%s.node", g_get_user_runtime_dir(), escaped);
}

bool node_link_make(const char *node_name, const char *data_dir, struct error *error)
{
    g_autofree char *path = path_of(node_name);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *target = g_canonicalize_filename(data_dir, NULL);
    unlink(path);
    return (g_mkdir_with_parents(folder, 0700) == 0 && symlink(target, path) == 0) ||
           error_from_errno(error, "cannot make the link %s", path);
}

void node_link_remove(const char *node_name, const char *data_dir)
{
    g_autofree char *path = path_of(node_name);
    g_autofree char *own = g_canonicalize_filename(data_dir, NULL);
    g_autofree char *target = g_file_read_link(path, NULL);
    if (g_strcmp0(target, own) == 0)
        unlink(path);
}

char *node_link_read(const char *node_name)
{
    g_autofree char *path = path_of(node_name);
    return g_file_read_link(path, NULL);
}
