/* shared_record.c: a definition's record: its stored form, with its kind, its id, and a checksum of
 * its parents' ids. */
#include "broker/catalog/shared.h"

#include "lib/amqp/table.h"

#include <inttypes.h>

static void append_digest(struct record_name *name, const struct slice *parts, size_t count,
                          size_t digits)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < count; i++) {
        uint8_t len[sizeof(uint32_t)];
        store_u32(len, (uint32_t)parts[i].len);
        g_checksum_update(checksum, len, sizeof(len));
        g_checksum_update(checksum, parts[i].data, (gssize)parts[i].len);
    }
    size_t used = strlen(name->text);
    g_strlcpy(name->text + used, g_checksum_get_string(checksum), digits + 1);
}

static struct record_name start_name(enum definition_kind kind)
{
    return (struct record_name){{"0123456789abcdef"[kind], '-'}};
}

struct record_name record_binding_prefix(const struct destination *source)
{
    struct record_name name = start_name(DEFINITION_BINDING);
    append_digest(&name, (struct slice[]){source->vhost->name, source->name}, 2, 16);
    return name;
}

struct record_name catalog_record_name(const struct definition *definition)
{
    struct record_name name = start_name(definition->kind);
    if (definition_is_entry(definition)) {
        const struct entry_key *key = &AS_ENTRY(definition)->key;
        append_digest(&name, (struct slice[]){key->vhost, key->scope, key->name}, 3, 32);
    } else if (definition->kind == DEFINITION_BINDING) {
        const struct binding *binding = AS_BINDING(definition);
        const struct destination *to = binding->destination;
        name = record_binding_prefix(&binding->source->base);
        append_digest(&name,
                      (struct slice[]){to->vhost->name, binding->source->base.name, to->name,
                                       destination_is_queue(to) ? SLICE("q") : SLICE("e"),
                                       binding->routing_key, binding->arguments},
                      6, 32);
    } else {
        const struct destination *destination = AS_DESTINATION(definition);
        append_digest(&name, (struct slice[]){destination->vhost->name, destination->name}, 2, 32);
    }
    return name;
}

struct record_name record_run_name(uint64_t id)
{
    struct record_name name;
    g_snprintf(name.text, sizeof(name.text), "run-%08" PRIx64, id >> 32);
    return name;
}

uint64_t record_kind(struct slice record)
{
    return stored_form_number(record, "kind");
}

static struct definition *find_entry(const struct catalog *catalog, const struct entry_key *key)
{
    struct entry *entry = registry_find_entry(catalog, key);
    return entry ? &entry->definition : NULL;
}

static struct definition *find_destination(const struct definition *vhost, bool is_queue,
                                           struct slice name)
{
    const struct vhost *found = vhost ? AS_VHOST(AS_ENTRY(vhost)) : NULL;
    struct destination *destination =
        found ? slice_table_get(is_queue ? found->queues : found->exchanges, name) : NULL;
    return destination ? &destination->definition : NULL;
}

size_t record_parents(const struct catalog *catalog, struct slice record,
                      struct definition *parents[3])
{
    uint64_t kind = record_kind(record);
    if (kind == DEFINITION_VHOST || kind == DEFINITION_USER || kind == DEFINITION_GLOBAL_PARAMETER)
        return 0;
    parents[0] =
        find_entry(catalog, &(struct entry_key){DEFINITION_VHOST,
                                                .name = amqp_table_get_string(record, "vhost")});
    if (kind == DEFINITION_PERMISSION || kind == DEFINITION_TOPIC_PERMISSION) {
        parents[1] = find_entry(
            catalog,
            &(struct entry_key){DEFINITION_USER, .name = amqp_table_get_string(record, "scope")});
        return 2;
    }
    if (kind != DEFINITION_BINDING)
        return 1;
    parents[1] = find_destination(parents[0], false, amqp_table_get_string(record, "source"));
    parents[2] = find_destination(parents[0], !amqp_table_get_bool(record, SLICE("to_exchange")),
                                  amqp_table_get_string(record, "name"));
    return 3;
}

/* A missing parent counts as 0, like a built-in exchange, which not every node need have made. */
static uint64_t lineage_of(const struct catalog *catalog, struct slice record)
{
    struct definition *parents[3];
    uint8_t ids[3 * sizeof(uint64_t)] = {0};
    for (size_t i = record_parents(catalog, record, parents); i-- > 0;)
        store_u64(ids + i * sizeof(uint64_t), parents[i] ? parents[i]->id : 0);
    return hash_checksum(slice_of(ids, sizeof(ids)));
}

static bool is_of_definition(struct slice record)
{
    uint64_t kind = record_kind(record);
    return kind >= DEFINITION_VHOST && kind <= DEFINITION_GLOBAL_PARAMETER;
}

bool catalog_record_is_orphan(const struct catalog *catalog, struct slice value)
{
    return is_of_definition(value) &&
           stored_form_number(value, "lineage") != lineage_of(catalog, value);
}

struct definition *record_find(const struct catalog *catalog, struct slice record)
{
    if (!is_of_definition(record))
        return NULL;
    enum definition_kind kind = record_kind(record);
    struct slice name = amqp_table_get_string(record, "name");
    if (definition_is_entry(&(struct definition){.kind = kind}))
        return find_entry(catalog,
                          &(struct entry_key){kind, amqp_table_get_string(record, "vhost"),
                                              amqp_table_get_string(record, "scope"), name});
    struct definition *parents[3] = {0};
    record_parents(catalog, record, parents);
    if (kind != DEFINITION_BINDING)
        return find_destination(parents[0], kind == DEFINITION_QUEUE, name);
    if (!parents[1] || !parents[2])
        return NULL;
    struct binding *binding = registry_find_binding(
        catalog,
        &(struct binding){.source = AS_EXCHANGE(AS_DESTINATION(parents[1])),
                          .destination = AS_DESTINATION(parents[2]),
                          .routing_key = amqp_table_get_string(record, "routing_key"),
                          .arguments = amqp_table_get(record, SLICE("arguments"), AMQP_TABLE)});
    return binding ? &binding->definition : NULL;
}

void record_write(const struct catalog *catalog, struct buffer *record,
                  const struct definition *definition)
{
    amqp_table_put_integer(record, "kind", definition->kind);
    amqp_table_put_integer(record, "id", (int64_t)definition->id);
    stored_form_describe(record, definition);
    amqp_table_put_integer(record, "lineage", (int64_t)lineage_of(catalog, buffer_slice(record)));
}

struct slice catalog_record_home(struct slice value, uint64_t *id)
{
    *id = stored_form_number(value, "id");
    return amqp_table_get_bool(value, SLICE("transient")) ? (struct slice){0}
                                                          : amqp_table_get_string(value, "home");
}

struct exporting {
    struct catalog_observer context;
    struct catalog *catalog;
    export_visitor *visit;
    void *visit_context;
};

static void export_one(struct catalog_observer *context, struct definition *definition)
{
    const struct exporting *exporting = CONTAINER_OF(context, struct exporting, context);
    if (definition->id == 0)
        return;
    struct buffer record = {0};
    effects_give_home(exporting->catalog, definition);
    record_write(exporting->catalog, &record, definition);
    const struct record_name name = catalog_record_name(definition);
    exporting->visit(exporting->visit_context, slice_of_string(name.text), buffer_slice(&record));
    buffer_free(&record);
}

void catalog_export_records(struct catalog *catalog, export_visitor *visit, void *context)
{
    struct exporting exporting = {.catalog = catalog, .visit = visit, .visit_context = context};
    for (GTreeNode *node = g_tree_node_first(catalog->entries); node; node = g_tree_node_next(node))
        export_one(&exporting.context, &((struct entry *)g_tree_node_value(node))->definition);
    catalog_each(catalog, export_one, &exporting.context);

    GHashTableIter runs;
    gpointer run;
    gpointer highest;
    g_hash_table_iter_init(&runs, catalog->runs);
    while (g_hash_table_iter_next(&runs, &run, &highest)) {
        uint64_t id = (uint64_t)GPOINTER_TO_UINT(run) << 32 | GPOINTER_TO_UINT(highest);
        const struct record_name name = record_run_name(id);
        struct buffer record = {0};
        amqp_table_put_integer(&record, "highest_id", (int64_t)id);
        visit(context, slice_of_string(name.text), buffer_slice(&record));
        buffer_free(&record);
    }
}
