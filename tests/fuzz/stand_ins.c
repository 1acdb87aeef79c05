/* stand_ins.c: the linker sends these calls here, so that an input can be the contents of a
 * database, and can have no name looked up and no connection made. The simulation's entropy.c does
 * the same for time. */
#include "fuzz.h"

#include "broker/catalog/database.h"
#include "broker/cluster/membership.h"
#include "broker/cluster/mesh_tls.h"

#include <errno.h>
#include <netdb.h>

static const ev_tstamp NEARLY_DUE_S = 0.02, NEVER_S = 1e6;

bool timers_stand_still;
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
__typeof__(connect) __wrap_connect;
__typeof__(membership_save) __wrap_membership_save;
__typeof__(ev_timer_start) __wrap_ev_timer_start, __real_ev_timer_start;
__typeof__(ev_timer_again) __wrap_ev_timer_again, __real_ev_timer_again;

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

int __wrap_connect(int fd G_GNUC_UNUSED, __CONST_SOCKADDR_ARG address G_GNUC_UNUSED,
                   socklen_t len G_GNUC_UNUSED)
{
    errno = ECONNREFUSED;
    return -1;
}

bool __wrap_membership_save(const struct config *config G_GNUC_UNUSED,
                            const struct membership *membership G_GNUC_UNUSED,
                            struct error *error G_GNUC_UNUSED)
{
    return true;
}

void __wrap_ev_timer_start(struct ev_loop *ev, ev_timer *timer)
{
    if (timers_stand_still && !ev_is_active(timer))
        timer->at = timer->at <= NEARLY_DUE_S && timer->repeat == 0 ? -1 : NEVER_S;
    __real_ev_timer_start(ev, timer);
}

void __wrap_ev_timer_again(struct ev_loop *ev, ev_timer *timer)
{
    if (timers_stand_still && timer->repeat > 0)
        __wrap_ev_timer_start(ev, timer);
    else
        __real_ev_timer_again(ev, timer);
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
