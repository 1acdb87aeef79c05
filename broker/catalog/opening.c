/* opening.c: loads a catalog, after seeding a new one or bringing an old one up to date. */
#include "broker/catalog/internal.h"

#include "broker/catalog/documents.h"
#include "broker/catalog/sharing.h"
#include "lib/json/json.h"

/* Takes the document. */
static bool add(struct catalog *catalog, const struct entry_key *key, json_t *document,
                struct error *error)
{
    struct entry_value *value =
        document_read(&(struct document_source){key, document, catalog->options.password_algorithm,
                                                .is_new = true},
                      error);
    json_decref(document);
    if (value)
        registry_add_entry(catalog, catalog_new_id(catalog), key, value)->definition.state =
            DEFINITION_ACTIVE;
    return value;
}

static bool permit(struct catalog *catalog, struct slice user, struct slice vhost,
                   const char *const *permitted, struct error *error)
{
    const struct entry_key key = {DEFINITION_PERMISSION, .vhost = vhost, .scope = user};
    return registry_find_entry(catalog, &key) ||
           add(catalog, &key,
               json_pack("{ssssss}", "configure", permitted[PERMISSION_CONFIGURE], "write",
                         permitted[PERMISSION_WRITE], "read", permitted[PERMISSION_READ]),
               error);
}

static bool furnish(struct catalog *catalog, struct slice vhost, struct error *error)
{
    for (size_t i = 0; i < json_array_size(catalog->options.vhost_defaults); i++) {
        struct entry_key key;
        json_t *document = furnishing_get(catalog, i, vhost, &key);
        if (document && !registry_find_entry(catalog, &key) &&
            !add(catalog, &key, json_incref(document), error))
            return error_wrap(error, "the defaults of a new vhost");
    }
    return true;
}

static bool seed(struct catalog *catalog, struct error *error)
{
    const struct catalog_options *options = &catalog->options;
    struct slice vhost = slice_of_string(options->default_vhost);
    struct slice user = slice_of_string(options->seed.user);
    json_t *password = json_stringn_nocheck(options->seed.password, strlen(options->seed.password));
    return add(catalog, &(struct entry_key){DEFINITION_VHOST, .name = vhost},
               json_pack("{ss}", "description", "Default virtual host"), error) &&
           add(catalog, &(struct entry_key){DEFINITION_USER, .name = user},
               json_pack("{soss}", "password", password, "tags", options->seed.tags), error) &&
           (permit(catalog, user, vhost, options->seed.permitted, error) ||
            error_wrap(error, "default_permissions")) &&
           furnish(catalog, vhost, error);
}

/* Format 1 had no permissions: its user could do anything. */
static bool permit_everything(struct catalog *catalog, struct error *error)
{
    static const char *const anything[] = {".*", ".*", ".*"};
    CATALOG_EACH_ENTRY (user, catalog, DEFINITION_USER, SLICE("")) {
        CATALOG_EACH_ENTRY (vhost, catalog, DEFINITION_VHOST, SLICE("")) {
            if (!permit(catalog, user->key.name, vhost->key.name, anything, error))
                return false;
        }
    }
    return true;
}

static bool store_entries(struct catalog *catalog, struct error *error)
{
    struct buffer writes = {0};
    stored_form_put_version(&writes);
    for (GTreeNode *node = g_tree_node_first(catalog->entries); node; node = g_tree_node_next(node))
        stored_form_put(catalog, &writes, g_tree_node_value(node));
    bool stored = database_commit(catalog->database, buffer_slice(&writes), error);
    buffer_free(&writes);
    return stored;
}

static void apply_policies(const struct catalog *catalog, GHashTable *destinations)
{
    GHashTableIter all;
    gpointer destination;
    g_hash_table_iter_init(&all, destinations);
    while (g_hash_table_iter_next(&all, NULL, &destination))
        sweep_one(catalog, destination);
}

void catalog_apply_policies(const struct catalog *catalog)
{
    CATALOG_EACH_ENTRY (vhost, catalog, DEFINITION_VHOST, SLICE("")) {
        apply_policies(catalog, AS_VHOST(vhost)->exchanges);
        apply_policies(catalog, AS_VHOST(vhost)->queues);
    }
}

static struct slice seeded_password(const struct catalog *seeded, struct slice user)
{
    const struct catalog_options *options = &seeded->options;
    if (slice_equal(user, slice_of_string(options->seed.user)))
        return slice_of_string(options->seed.password);
    for (size_t i = 0; i < json_array_size(options->vhost_defaults); i++) {
        struct entry_key key;
        const json_t *document =
            furnishing_get(seeded, i, slice_of_string(options->default_vhost), &key);
        if (key.kind == DEFINITION_USER && slice_equal(key.name, user))
            return json_slice(json_object_get(document, "password"));
    }
    return (struct slice){0};
}

/* A user's hash is salted, so it is the password that is compared. */
static bool is_as_seeded(const struct entry *entry, const struct catalog *seeded)
{
    const struct entry *model = registry_find_entry(seeded, &entry->key);
    if (!model)
        return false;
    json_auto_t *document = json_copy(entry->value->document);
    json_object_del(document, "logouts");
    if (entry->key.kind == DEFINITION_USER &&
        password_matches(&entry->value->password, seeded_password(seeded, entry->key.name)))
        json_object_set(document, "password_hash",
                        json_object_get(model->value->document, "password_hash"));
    return json_equal(document, model->value->document);
}

bool catalog_is_pristine(const struct catalog *catalog)
{
    struct catalog *seeded = catalog_new_scratch(&catalog->options);
    struct error unused;
    bool is_pristine = g_hash_table_size(catalog->by_id) == 0 &&
                       g_hash_table_size(catalog->bindings) == 0 &&
                       (!catalog->options.seed.user || seed(seeded, &unused));
    for (GTreeNode *node = g_tree_node_first(catalog->entries); node && is_pristine;
         node = g_tree_node_next(node))
        is_pristine = is_as_seeded(g_tree_node_value(node), seeded);
    catalog_free(seeded);
    return is_pristine;
}

bool catalog_load(struct catalog *catalog, const char *directory, struct error *error)
{
    struct loading loading = {.catalog = catalog};
    catalog->database = database_open(directory, stored_form_load, &loading, error);
    if (!catalog->database)
        return false;
    uint64_t format = loading.format;
    if (format == 0 && catalog->options.seed.user && !seed(catalog, error))
        return false;
    if (format == 1 && !permit_everything(catalog, error))
        return false;
    catalog_apply_policies(catalog);
    return format == CATALOG_FORMAT_VERSION || store_entries(catalog, error);
}
