#include "lib/base/identity.h"

#include <glib.h>

const char *identity_variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

char *identity_node_name(const char *name)
{
    if (!name)
        name = identity_variable("WARREN_NODENAME");
    if (name && strchr(name, '@'))
        return g_strdup(name);
    return g_strdup_printf("%s@%s", name ? name : "warren", g_get_host_name());
}

char *identity_data_dir(const char *node_name)
{
    const char *chosen = identity_variable("WARREN_DATA_DIR");
    if (chosen)
        return g_strdup(chosen);
    /* Without the host, so that renaming the machine does not hide the data. */
    g_autofree char *folder = g_strndup(node_name, strcspn(node_name, "@"));
    return g_build_filename(g_get_user_data_dir(), "warren", g_strdelimit(folder, "/.", '_'), NULL);
}
