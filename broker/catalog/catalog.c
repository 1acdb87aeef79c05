/* catalog.c: opening the catalog, lookups, and ids. */
#include "broker/catalog/internal.h"

#include "broker/catalog/password.h"
#include "lib/base/random.h"

static bool seed_database(struct catalog *catalog, const struct catalog_seed *seed,
                          struct error *error)
{
    struct password_hash hash = password_hash_new(slice_of_string(seed->password));
    struct vhost *vhost =
        registry_add_vhost(catalog, catalog_new_id(catalog), slice_of_string(seed->vhost));
    struct user *user =
        registry_add_user(catalog, catalog_new_id(catalog), slice_of_string(seed->user),
                          slice_of(hash.bytes, sizeof(hash.bytes)));
    vhost->definition.state = user->definition.state = DEFINITION_ACTIVE;

    struct buffer writes = {0};
    stored_form_put(catalog, &writes, &vhost->definition);
    stored_form_put(catalog, &writes, &user->definition);
    bool stored = database_commit(catalog->database, buffer_slice(&writes), error);
    buffer_free(&writes);
    return stored;
}

struct catalog *catalog_open(const char *directory, const struct catalog_seed *seed,
                             struct worker *worker, struct error *error)
{
    struct catalog *catalog = g_new0(struct catalog, 1);
    catalog->worker = worker;
    TAILQ_INIT(&catalog->fresh);
    TAILQ_INIT(&catalog->blocked);
    TAILQ_INIT(&catalog->next.submissions);
    TAILQ_INIT(&catalog->committing.submissions);
    registry_init(catalog);

    catalog->database = database_open(directory, error);
    if (catalog->database && stored_form_load(catalog, error) &&
        (g_hash_table_size(catalog->runs) > 0 || seed_database(catalog, seed, error)))
        return catalog;
    catalog_free(catalog);
    return NULL;
}

void catalog_free(struct catalog *catalog)
{
    WR_ASSERT(!catalog->is_committing);
    registry_free(catalog);
    if (catalog->database)
        database_close(catalog->database);
    g_free(catalog);
}

static void visit_values(GHashTable *table, definition_visitor *visit,
                         struct catalog_observer *context)
{
    GHashTableIter definitions;
    gpointer definition;
    g_hash_table_iter_init(&definitions, table);
    while (g_hash_table_iter_next(&definitions, NULL, &definition))
        visit(context, definition);
}

void catalog_each(struct catalog *catalog, definition_visitor *visit,
                  struct catalog_observer *context)
{
    GHashTableIter vhosts;
    gpointer vhost;
    g_hash_table_iter_init(&vhosts, catalog->vhosts);
    while (g_hash_table_iter_next(&vhosts, NULL, &vhost)) {
        visit_values(((struct vhost *)vhost)->exchanges, visit, context);
        visit_values(((struct vhost *)vhost)->queues, visit, context);
    }
    visit_values(catalog->bindings, visit, context);
}

void catalog_observe(struct catalog *catalog, struct catalog_observer *observer)
{
    catalog->observer = observer;
    catalog_each(catalog, observer->added, observer);
}

struct vhost *catalog_find_vhost(const struct catalog *catalog, struct slice name)
{
    return slice_table_get(catalog->vhosts, name);
}

const struct user *catalog_authenticate(const struct catalog *catalog, struct slice name,
                                        struct slice password)
{
    const struct user *user = slice_table_get(catalog->users, name);
    /* Hashed either way, so that the time taken does not tell which users exist. */
    return password_matches(user ? user->password_hash : (struct slice){0}, password) ? user : NULL;
}

const struct user *catalog_find_user(const struct catalog *catalog, struct slice name)
{
    return slice_table_get(catalog->users, name);
}

uint64_t catalog_new_id(struct catalog *catalog)
{
    if (catalog->last_id == 0 || (uint32_t)catalog->last_id == UINT32_MAX) {
        do
            catalog->last_id = random_u64() << 32;
        while (catalog->last_id == 0 ||
               g_hash_table_contains(catalog->runs, id_run(catalog->last_id)));
    }
    return ++catalog->last_id;
}

struct destination *catalog_find_by_id(const struct catalog *catalog, uint64_t id)
{
    return g_hash_table_lookup(catalog->by_id, &id);
}

bool catalog_proves_deleted(const struct catalog *catalog, uint64_t id)
{
    guint highest_stored = GPOINTER_TO_UINT(g_hash_table_lookup(catalog->runs, id_run(id)));
    return (uint32_t)id <= highest_stored && !catalog_find_by_id(catalog, id);
}

struct generated_name generate_name(const char *prefix)
{
    uint8_t random[16];
    random_fill(random, sizeof(random));
    g_autofree char *encoded = g_base64_encode(random, sizeof(random));
    g_strdelimit(g_strdelimit(encoded, "+", '-'), "/", '_');
    struct generated_name name;
    g_snprintf(name.text, sizeof(name.text), "%s%.22s", prefix, encoded);
    return name;
}
