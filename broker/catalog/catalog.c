/* catalog.c: the catalog's life, lookups, and ids. */
#include "broker/catalog/internal.h"

#include "lib/base/random.h"

struct catalog *catalog_new_scratch(const struct catalog_options *options)
{
    struct catalog *catalog = g_new0(struct catalog, 1);
    catalog->options = *options;
    TAILQ_INIT(&catalog->observers);
    TAILQ_INIT(&catalog->fresh);
    TAILQ_INIT(&catalog->blocked);
    TAILQ_INIT(&catalog->next.submissions);
    TAILQ_INIT(&catalog->committing.submissions);
    registry_init(catalog);
    return catalog;
}

struct catalog *catalog_open(const char *directory, const struct catalog_options *options,
                             struct error *error)
{
    struct catalog *catalog = catalog_new_scratch(options);
    if (catalog_load(catalog, directory, error))
        return catalog;
    catalog_free(catalog);
    return NULL;
}

struct catalog *catalog_inspect(const char *directory, const struct catalog_options *options,
                                struct error *error)
{
    struct catalog *catalog = catalog_new_scratch(options);
    if (database_read(directory, stored_form_load, &(struct loading){.catalog = catalog}, error))
        return catalog;
    catalog_free(catalog);
    return NULL;
}

void catalog_free(struct catalog *catalog)
{
    WR_ASSERT(!catalog->is_committing && LIST_EMPTY(&catalog->demolitions));
    registry_free(catalog);
    g_clear_pointer(&catalog->sharing, sharing_free);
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
    CATALOG_EACH_ENTRY (vhost, catalog, DEFINITION_VHOST, SLICE("")) {
        visit_values(AS_VHOST(vhost)->exchanges, visit, context);
        visit_values(AS_VHOST(vhost)->queues, visit, context);
    }
    const struct demolition *demolition;
    LIST_FOREACH (demolition, &catalog->demolitions, link) {
        visit_values(demolition->vhost->exchanges, visit, context);
        visit_values(demolition->vhost->queues, visit, context);
    }
    visit_values(catalog->bindings, visit, context);
}

void catalog_observe(struct catalog *catalog, struct catalog_observer *observer)
{
    TAILQ_INSERT_TAIL(&catalog->observers, observer, link);
}

void catalog_stop_observing(struct catalog *catalog, struct catalog_observer *observer)
{
    TAILQ_REMOVE(&catalog->observers, observer, link);
}

void catalog_choose_homes(struct catalog *catalog, home_chooser *choose, void *context)
{
    catalog->choose_home = choose;
    catalog->chooser_context = context;
}

bool catalog_is_echoing(const struct catalog *catalog)
{
    return catalog->echoes;
}

struct slice catalog_acting_user(const struct catalog *catalog)
{
    return catalog->acting_user;
}

/* One that is being deleted still counts: a rule must hold until its deletion is on disk. */
static bool is_in_force(const struct entry *entry)
{
    return entry && entry->definition.state != DEFINITION_CREATING;
}

struct entry *catalog_find_entry(const struct catalog *catalog, const struct entry_key *key)
{
    struct entry *entry = registry_find_entry(catalog, key);
    return is_in_force(entry) ? entry : NULL;
}

struct vhost *catalog_find_vhost(const struct catalog *catalog, struct slice name)
{
    struct entry *entry =
        catalog_find_entry(catalog, &(struct entry_key){DEFINITION_VHOST, .name = name});
    return entry ? AS_VHOST(entry) : NULL;
}

struct user *catalog_find_user(const struct catalog *catalog, struct slice name)
{
    struct entry *entry =
        catalog_find_entry(catalog, &(struct entry_key){DEFINITION_USER, .name = name});
    return entry ? AS_USER(entry) : NULL;
}

static struct entry *first_in_force(GTreeNode *node, enum definition_kind kind)
{
    while (node && !is_in_force(g_tree_node_value(node)))
        node = g_tree_node_next(node);
    struct entry *entry = node ? g_tree_node_value(node) : NULL;
    return entry && entry->key.kind == kind ? entry : NULL;
}

struct entry *catalog_first_entry(const struct catalog *catalog, enum definition_kind kind,
                                  struct slice vhost)
{
    const struct entry_key start = {kind, .vhost = vhost};
    return first_in_force(g_tree_lower_bound(catalog->entries, &start), kind);
}

struct entry *catalog_next_entry(const struct catalog *catalog, const struct entry_key *after)
{
    return first_in_force(g_tree_upper_bound(catalog->entries, after), after->kind);
}

void catalog_collect_entries(const struct catalog *catalog, enum definition_kind kind,
                             struct slice vhost, struct buffer *entries)
{
    GTreeNode *node =
        g_tree_lower_bound(catalog->entries, &(struct entry_key){kind, .vhost = vhost});
    for (; node; node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_value(node);
        if (entry->key.kind != kind || (vhost.len && !slice_equal(entry->key.vhost, vhost)))
            return;
        if (is_in_force(entry))
            *BUFFER_PUSH(entries, struct entry *) = entry;
    }
}

struct user *catalog_authenticate(const struct catalog *catalog, struct slice name,
                                  struct slice password)
{
    static const struct password_hash none;
    struct user *user = catalog_find_user(catalog, name);
    /* Hashed either way, so that the time taken does not tell which users exist. */
    return password_matches(user ? &user->entry.value->password : &none, password) ? user : NULL;
}

enum queue_type catalog_default_queue_type(const struct catalog *catalog, const struct vhost *vhost)
{
    const struct entry_value *value = vhost->entry.value;
    return value->has_default_queue_type ? value->default_queue_type
                                         : catalog->options.default_queue_type;
}

const struct catalog_counts *catalog_get_counts(const struct catalog *catalog)
{
    return &catalog->counts;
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

struct catalog_moment catalog_now(struct catalog *catalog)
{
    return (struct catalog_moment){catalog_new_id(catalog), catalog_revision(catalog)};
}

bool definition_is_later(const struct definition *definition, const struct catalog_moment *moment)
{
    return definition->revision > moment->revision ||
           (id_run(definition->id) == id_run(moment->id) && definition->id > moment->id);
}

struct destination *catalog_find_by_id(const struct catalog *catalog, uint64_t id)
{
    return g_hash_table_lookup(catalog->by_id, &id);
}

char *catalog_describe_id(const struct catalog *catalog, uint64_t id)
{
    const struct destination *destination = catalog ? catalog_find_by_id(catalog, id) : NULL;
    return destination ? g_strdup(destination_describe(destination).text) : NULL;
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
