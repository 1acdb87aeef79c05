/* stored_form.c: definitions as the database holds them.
 *
 * A key is a kind and an id, and a value is an AMQP field table. Kind 0 is the catalog's own: id 0
 * holds the format version, and each other id is a run of the node, with the highest id it stored.
 */
#include "broker/catalog/internal.h"

#include "lib/amqp/table.h"

#include <inttypes.h>

enum {
    CATALOG_FORMAT_VERSION = 1,
    KIND_CATALOG = 0
};

/* Empties the table. */
static void write_entry(struct buffer *writes, unsigned kind, uint64_t id, struct buffer *table)
{
    uint8_t key[1 + sizeof(id)];
    store_u64(store_u8(key, (uint8_t)kind), id);
    database_write(writes, slice_of(key, sizeof(key)), buffer_slice(table));
    buffer_free(table);
}

static void describe_destination(struct buffer *table, const struct destination *destination)
{
    amqp_table_put_string(table, "vhost", destination->vhost->name);
    amqp_table_put_string(table, "name", destination->name);
    amqp_table_put_bool(table, "auto_delete", destination->auto_delete);
    amqp_table_put_table(table, "arguments", destination->arguments);
    if (destination_is_queue(destination))
        return;
    const struct exchange *exchange = AS_EXCHANGE(destination);
    amqp_table_put_string(table, "type",
                          slice_of_string(exchange_settings_type_name(&exchange->settings)));
    amqp_table_put_bool(table, "internal", exchange->internal);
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

static void describe(struct buffer *table, const struct definition *definition)
{
    if (definition->kind == DEFINITION_VHOST) {
        amqp_table_put_string(table, "name",
                              CONTAINER_OF(definition, struct vhost, definition)->name);
    } else if (definition->kind == DEFINITION_USER) {
        const struct user *user = CONTAINER_OF(definition, struct user, definition);
        amqp_table_put_string(table, "name", user->name);
        amqp_table_put_string(table, "password_hash", user->password_hash);
    } else if (definition->kind == DEFINITION_BINDING) {
        describe_binding(table, AS_BINDING(definition));
    } else {
        describe_destination(table, AS_DESTINATION(definition));
    }
}

static void note_highest_id(struct catalog *catalog, uint64_t id)
{
    g_hash_table_insert(catalog->runs, id_run(id), GUINT_TO_POINTER((guint)id));
}

void stored_form_put(struct catalog *catalog, struct buffer *writes,
                     const struct definition *definition)
{
    struct buffer table = {0};
    if (g_hash_table_size(catalog->runs) == 0) {
        amqp_table_put_integer(&table, "format", CATALOG_FORMAT_VERSION);
        write_entry(writes, KIND_CATALOG, 0, &table);
    }
    note_highest_id(catalog, definition->id);
    amqp_table_put_integer(&table, "highest_id", (int64_t)definition->id);
    write_entry(writes, KIND_CATALOG, definition->id >> 32, &table);

    describe(&table, definition);
    write_entry(writes, definition->kind, definition->id, &table);
}

void stored_form_delete(struct buffer *writes, const struct definition *definition)
{
    if (definition->stored)
        write_entry(writes, definition->kind, definition->id, &(struct buffer){0});
}

static struct slice get_string(struct slice table, const char *name)
{
    return amqp_table_get(table, slice_of_string(name), AMQP_STRING);
}

static uint64_t get_number(struct slice table, const char *name)
{
    struct reader reader = reader_of(amqp_table_get(table, slice_of_string(name), AMQP_I64));
    return read_u64(&reader);
}

static struct definition *load_binding(struct catalog *catalog, uint64_t id,
                                       const struct vhost *vhost, const struct change *change)
{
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

static struct definition *load_definition(struct catalog *catalog, unsigned kind, uint64_t id,
                                          struct slice table)
{
    const struct change change = {.name = get_string(table, "name"),
                                  .arguments =
                                      amqp_table_get(table, SLICE("arguments"), AMQP_TABLE),
                                  .exchange_type = get_string(table, "type"),
                                  .durable = true,
                                  .auto_delete = amqp_table_get_bool(table, SLICE("auto_delete")),
                                  .internal = amqp_table_get_bool(table, SLICE("internal")),
                                  .source = get_string(table, "source"),
                                  .routing_key = get_string(table, "routing_key"),
                                  .to_exchange = amqp_table_get_bool(table, SLICE("to_exchange"))};
    if (kind == DEFINITION_VHOST)
        return &registry_add_vhost(catalog, id, change.name)->definition;
    if (kind == DEFINITION_USER)
        return &registry_add_user(catalog, id, change.name, get_string(table, "password_hash"))
                    ->definition;

    struct vhost *vhost = catalog_find_vhost(catalog, get_string(table, "vhost"));
    struct amqp_refusal refusal;
    struct destination *destination = NULL;
    if (vhost && kind == DEFINITION_BINDING)
        return load_binding(catalog, id, vhost, &change);
    if (vhost && kind == DEFINITION_EXCHANGE)
        destination = registry_add_exchange(catalog, id, vhost, &change, &refusal);
    else if (vhost && kind == DEFINITION_QUEUE)
        destination = registry_add_queue(catalog, id, vhost, &change, &refusal);
    return destination ? &destination->definition : NULL;
}

static bool load_entry(void *context, struct slice key, struct slice table, struct error *error)
{
    struct catalog *catalog = context;
    struct reader reader = reader_of(key);
    unsigned kind = read_u8(&reader);
    uint64_t id = read_u64(&reader);

    if (kind == KIND_CATALOG && id == 0) {
        uint64_t format = get_number(table, "format");
        return format <= CATALOG_FORMAT_VERSION ||
               error_set(error,
                         "the catalog is in format %" PRIu64 ", newer than this release's %d",
                         format, CATALOG_FORMAT_VERSION);
    }
    if (kind == KIND_CATALOG) {
        note_highest_id(catalog, get_number(table, "highest_id"));
        return true;
    }
    struct definition *loaded =
        amqp_table_is_valid(table) ? load_definition(catalog, kind, id, table) : NULL;
    if (!loaded)
        return error_set(error, "the catalog's entry %u-%016" PRIx64 " is damaged", kind, id);
    loaded->state = DEFINITION_ACTIVE;
    return true;
}

bool stored_form_load(struct catalog *catalog, struct error *error)
{
    return database_each(catalog->database, load_entry, catalog, error);
}
