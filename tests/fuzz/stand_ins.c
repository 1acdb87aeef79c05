/* stand_ins.c: the linker sends these calls here, so that an input can be the contents of a
 * database, and can have no name looked up. The simulation's entropy.c does the same for time. */
#include "fuzz.h"

#include "broker/catalog/database.h"
#include "broker/cluster/mesh_tls.h"

#include <netdb.h>

static GHashTable *databases; /* from the last part of a directory's name to a GTree of GBytes */

void databases_forget(void)
{
    g_clear_pointer(&databases, g_hash_table_destroy);
    databases =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_tree_unref);
}

static int compare_keys(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return g_bytes_compare(a, b);
}

static struct slice slice_of_bytes(GBytes *bytes)
{
    return slice_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static GTree *tree_of(const char *directory)
{
    g_autofree char *name = g_path_get_basename(directory);
    GTree *tree = g_hash_table_lookup(databases, name);
    if (!tree) {
        tree = g_tree_new_full(compare_keys, NULL, (GDestroyNotify)g_bytes_unref,
                               (GDestroyNotify)g_bytes_unref);
        g_hash_table_insert(databases, g_steal_pointer(&name), tree);
    }
    return tree;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
__typeof__(database_open) __wrap_database_open;
__typeof__(database_close) __wrap_database_close;
__typeof__(database_read) __wrap_database_read;
__typeof__(database_commit) __wrap_database_commit;
__typeof__(getaddrinfo) __wrap_getaddrinfo, __real_getaddrinfo;
__typeof__(mesh_tls_new) __wrap_mesh_tls_new, __real_mesh_tls_new;

bool __wrap_database_read(const char *directory, database_visitor *visit, void *context,
                          struct error *error)
{
    GTreeNode *node = g_tree_node_first(tree_of(directory));
    while (node && visit(context, slice_of_bytes(g_tree_node_key(node)),
                         slice_of_bytes(g_tree_node_value(node)), error))
        node = g_tree_node_next(node);
    return !node;
}

struct database *__wrap_database_open(const char *directory, database_visitor *visit, void *context,
                                      struct error *error)
{
    return __wrap_database_read(directory, visit, context, error)
               ? (struct database *)g_tree_ref(tree_of(directory))
               : NULL;
}

void __wrap_database_close(struct database *database)
{
    g_tree_unref((GTree *)database);
}

bool __wrap_database_commit(struct database *database, struct slice writes,
                            struct error *error G_GNUC_UNUSED)
{
    for (struct reader reader = reader_of(writes); reader.rest.len > 0;) {
        struct slice name = read_short_string(&reader);
        struct slice value = read_long_string(&reader);
        g_autoptr(GBytes) key = g_bytes_new(name.data, name.len);
        if (value.len > 0 && name.len > 0)
            g_tree_replace((GTree *)database, g_bytes_ref(key), g_bytes_new(value.data, value.len));
        else
            g_tree_remove((GTree *)database, key);
    }
    return true;
}

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(host, service, &numeric, found);
}

/* Deriving the key is slow by design. */
SSL_CTX *__wrap_mesh_tls_new(const char *cookie, struct error *error)
{
    static SSL_CTX *context;
    if (!context)
        context = __real_mesh_tls_new(cookie, error);
    SSL_CTX_up_ref(context);
    return context;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */
