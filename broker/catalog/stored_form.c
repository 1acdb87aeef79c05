/* stored_form.c: definitions as the database holds them.
 *
 * A key is a kind and an id, and a value is an AMQP field table. Kind 0 is the catalog's own: id 0
 * holds the format version, and each other id is a run of the node, with the highest id it stored.
 */
#include "broker/catalog/internal.h"

#include "broker/catalog/documents.h"
#include "lib/amqp/table.h"

#include <inttypes.h>

enum {
    KIND_CATALOG = 0
};

/* Empties the table. */
static void write_record(struct buffer *writes, unsigned kind, uint64_t id, struct buffer *table)
{
    uint8_t key[1 + sizeof(id)];
    store_u64(store_u8(key, (uint8_t)kind), id);
    database_write(writes, slice_of(key, sizeof(key)), buffer_slice(table));
    buffer_free(table);
}

struct change stored_form_declaration(const struct destination *destination)
{
    struct change change = {.vhost = destination->vhost->name,
                            .name = destination->name,
                            .arguments = destination->arguments,
                            .durable = destination->durable,
                            .auto_delete = destination->auto_delete};
    if (destination_is_queue(destination)) {
        change.kind = CHANGE_DECLARE_QUEUE;
        change.connection = AS_QUEUE(destination)->owner;
        change.exclusive = change.connection != 0;
    } else {
        const struct exchange *exchange = AS_EXCHANGE(destination);
        change.kind = CHANGE_DECLARE_EXCHANGE;
        change.exchange_type = slice_of_string(exchange_settings_type_name(&exchange->settings));
        change.internal = exchange->internal;
    }
    return change;
}

static void describe_destination(struct buffer *table, const struct destination *destination)
{
    const struct change change = stored_form_declaration(destination);
    amqp_table_put_string(table, "vhost", change.vhost);
    amqp_table_put_string(table, "name", change.name);
    amqp_table_put_bool(table, "auto_delete", change.auto_delete);
    amqp_table_put_table(table, "arguments", change.arguments);
    if (!change.durable)
        amqp_table_put_bool(table, "transient", true);
    if (change.exclusive)
        amqp_table_put_integer(table, "owner", (int64_t)change.connection);
    if (destination->home.len > 0)
        amqp_table_put_string(table, "home", destination->home);
    if (destination_is_queue(destination))
        return;
    amqp_table_put_string(table, "type", change.exchange_type);
    amqp_table_put_bool(table, "internal", change.internal);
}

static void describe_binding(struct buffer *table, const struct binding *binding)
{
    amqp_table_put_string(table, "vhost", binding->destination->vhost->name);
    amqp_table_put_string(table, "source", binding->source->base.name);
    amqp_table_put_string(table, "name", binding->destination->name);
    amqp_table_put_bool(table, "to_exchange", !destination_is_queue(binding->destination));
    amqp_table_put_string(table, "routing_key", binding->routing_key);
    amqp_table_put_table(table, "arguments", binding->arguments);
}

static void describe_entry(struct buffer *table, const struct entry *entry)
{
    const struct entry_value *value = entry->next_value ? entry->next_value : entry->value;
    char *document = json_dumps(value->document, JSON_COMPACT);
    amqp_table_put_string(table, "vhost", entry->key.vhost);
    amqp_table_put_string(table, "scope", entry->key.scope);
    amqp_table_put_string(table, "name", entry->key.name);
    amqp_table_put_string(table, "document", slice_of_string(document));
    free(document);
}

void stored_form_describe(struct buffer *table, const struct definition *definition)
{
    if (definition_is_entry(definition))
        describe_entry(table, AS_ENTRY(definition));
    else if (definition->kind == DEFINITION_BINDING)
        describe_binding(table, AS_BINDING(definition));
    else
        describe_destination(table, AS_DESTINATION(definition));
}

/* A higher one may be known, since an entry keeps its id when it changes. */
bool stored_form_note_id(struct catalog *catalog, uint64_t id)
{
    if ((guint)id <= GPOINTER_TO_UINT(g_hash_table_lookup(catalog->runs, id_run(id))))
        return false;
    g_hash_table_insert(catalog->runs, id_run(id), GUINT_TO_POINTER((guint)id));
    return true;
}

void stored_form_put_version(struct buffer *writes)
{
    struct buffer table = {0};
    amqp_table_put_integer(&table, "format", CATALOG_FORMAT_VERSION);
    write_record(writes, KIND_CATALOG, 0, &table);
}

void stored_form_put(struct catalog *catalog, struct buffer *writes,
                     const struct definition *definition)
{
    struct buffer table = {0};
    if (stored_form_note_id(catalog, definition->id)) {
        amqp_table_put_integer(&table, "highest_id", (int64_t)definition->id);
        write_record(writes, KIND_CATALOG, definition->id >> 32, &table);
    }
    stored_form_describe(&table, definition);
    write_record(writes, definition->kind, definition->id, &table);
}

void stored_form_delete(struct buffer *writes, const struct definition *definition)
{
    if (definition->stored && definition->id)
        write_record(writes, definition->kind, definition->id, &(struct buffer){0});
}

uint64_t stored_form_number(struct slice table, const char *name)
{
    struct reader reader = reader_of(amqp_table_get(table, slice_of_string(name), AMQP_I64));
    return read_u64(&reader);
}

static struct definition *load_binding(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                       const struct change *change)
{
    /* The default vhost, which has more of them, may have been another when this was bound. */
    registry_add_built_in(catalog, vhost, change->source);
    if (change->to_exchange)
        registry_add_built_in(catalog, vhost, change->name);
    struct binding model = {
        .source = vhost_find_exchange(vhost, change->source),
        .destination =
            slice_table_get(change->to_exchange ? vhost->exchanges : vhost->queues, change->name),
        .routing_key = change->routing_key,
        .arguments = change->arguments};
    if (!model.source || !model.destination || registry_find_binding(catalog, &model))
        return NULL;
    return &registry_add_binding(catalog, id, &model)->definition;
}

/* Format 1 knew a vhost only by its name, and had one user, who could do anything. */
static json_t *document_of_format_1(enum definition_kind kind, struct slice table)
{
    struct slice hash = amqp_table_get_string(table, "password_hash");
    g_autofree char *encoded = g_base64_encode(hash.data, hash.len);
    if (kind == DEFINITION_VHOST)
        return json_object();
    return json_pack("{ssssss}", "password_hash", encoded, "hashing_algorithm",
                     password_algorithm_names[PASSWORD_SHA256], "tags", "administrator");
}

struct entry_value *stored_form_value(const struct catalog *catalog, const struct entry_key *key,
                                      struct slice table)
{
    struct slice text = amqp_table_get_string(table, "document");
    json_auto_t *document =
        text.len > 0 ? json_loadb((const char *)text.data, text.len, JSON_ALLOW_NUL, NULL)
                     : document_of_format_1(key->kind, table);
    /* As in RabbitMQ, a restart ends it; but a cluster outlasts its nodes. */
    if (key->kind == DEFINITION_VHOST && !catalog->sharing)
        json_object_del(document, "tracing");
    struct error unused;
    return document ? document_read(&(struct document_source){key, .document = document}, &unused)
                    : NULL;
}

/* It must be new, and whatever it belongs to must be there. */
static bool has_place(const struct catalog *catalog, const struct entry_key *key)
{
    bool has_user = key->kind == DEFINITION_PERMISSION || key->kind == DEFINITION_TOPIC_PERMISSION;
    if (key->name.len > UINT8_MAX || registry_find_entry(catalog, key))
        return false;
    if (key->kind == DEFINITION_VHOST || key->kind == DEFINITION_USER ||
        key->kind == DEFINITION_GLOBAL_PARAMETER)
        return key->vhost.len == 0 && key->scope.len == 0;
    return catalog_find_vhost(catalog, key->vhost) &&
           (!has_user || catalog_find_user(catalog, key->scope));
}

static struct definition *load_entry(struct catalog *catalog, enum definition_kind kind,
                                     uint64_t id, struct slice table)
{
    const struct entry_key key = {kind, amqp_table_get_string(table, "vhost"),
                                  amqp_table_get_string(table, "scope"),
                                  amqp_table_get_string(table, "name")};
    struct entry_value *value =
        has_place(catalog, &key) ? stored_form_value(catalog, &key, table) : NULL;
    return value ? &registry_add_entry(catalog, id, &key, value)->definition : NULL;
}

struct definition *stored_form_add(struct catalog *catalog, unsigned kind, uint64_t id,
                                   struct slice table)
{
    uint64_t owner = stored_form_number(table, "owner");
    const struct change change = {.name = amqp_table_get_string(table, "name"),
                                  .connection = owner,
                                  .exclusive = owner != 0,
                                  .arguments =
                                      amqp_table_get(table, SLICE("arguments"), AMQP_TABLE),
                                  .exchange_type = amqp_table_get_string(table, "type"),
                                  .durable = !amqp_table_get_bool(table, SLICE("transient")),
                                  .auto_delete = amqp_table_get_bool(table, SLICE("auto_delete")),
                                  .internal = amqp_table_get_bool(table, SLICE("internal")),
                                  .source = amqp_table_get_string(table, "source"),
                                  .routing_key = amqp_table_get_string(table, "routing_key"),
                                  .to_exchange = amqp_table_get_bool(table, SLICE("to_exchange"))};
    if (id == 0 || kind == KIND_CATALOG)
        return NULL;
    if (kind <= DEFINITION_GLOBAL_PARAMETER &&
        definition_is_entry(&(struct definition){.kind = kind}))
        return load_entry(catalog, kind, id, table);

    struct vhost *vhost = catalog_find_vhost(catalog, amqp_table_get_string(table, "vhost"));
    struct amqp_refusal refusal;
    struct destination *destination = NULL;
    if (!vhost || MAX(change.name.len, change.routing_key.len) > UINT8_MAX ||
        g_hash_table_contains(catalog->by_id, &id))
        return NULL;
    if (kind == DEFINITION_BINDING)
        return load_binding(catalog, id, vhost, &change);
    if (kind == DEFINITION_EXCHANGE && !slice_table_get(vhost->exchanges, change.name))
        destination = registry_add_exchange(catalog, id, vhost, &change, &refusal);
    else if (kind == DEFINITION_QUEUE && !slice_table_get(vhost->queues, change.name))
        destination = registry_add_queue(catalog, id, vhost, &change, &refusal);
    struct slice home = amqp_table_get_string(table, "home");
    if (destination && home.len > 0)
        destination->home = slice_copy(home);
    return destination ? &destination->definition : NULL;
}

bool stored_form_load(void *context, struct slice key, struct slice table, struct error *error)
{
    struct loading *loading = context;
    struct catalog *catalog = loading->catalog;
    struct reader reader = reader_of(key);
    unsigned kind = read_u8(&reader);
    uint64_t id = read_u64(&reader);

    if (kind == KIND_CATALOG && id == 0) {
        uint64_t format = loading->format = stored_form_number(table, "format");
        return format <= CATALOG_FORMAT_VERSION ||
               error_set(error,
                         "the catalog is in format %" PRIu64 ", newer than this release's %d",
                         format, CATALOG_FORMAT_VERSION);
    }
    if (loading->format == 0) /* or else it would be taken for new, and given the default user */
        return error_set(error, "the catalog is damaged: it has entries, but no format version");
    if (kind == KIND_CATALOG) {
        stored_form_note_id(catalog, stored_form_number(table, "highest_id"));
        return true;
    }
    struct definition *loaded =
        amqp_table_is_valid(table) ? stored_form_add(catalog, kind, id, table) : NULL;
    if (!loaded)
        return error_set(error, "the catalog's entry %u-%016" PRIx64 " is damaged", kind, id);
    loaded->state = DEFINITION_ACTIVE;
    return true;
}
