/* registry.c: the tables of definitions, and the links between them. */
#include "broker/catalog/internal.h"

#include "lib/base/order.h"

static const struct {
    const char *name, *type;
    bool is_internal, is_in_default_vhost_only;
} built_ins[] = {
    {"", "direct", false, false},
    {"amq.direct", "direct", false, false},
    {"amq.fanout", "fanout", false, false},
    {"amq.topic", "topic", false, false},
    {"amq.headers", "headers", false, false},
    {"amq.match", "headers", false, false},
    {TRACE_EXCHANGE, "topic", true, false},
    {LOG_EXCHANGE, "topic", true, true},
    {EVENT_EXCHANGE, "topic", true, true},
};

static int order_names(gconstpointer a, gconstpointer b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static int order_keys(gconstpointer left, gconstpointer right, gpointer unused G_GNUC_UNUSED)
{
    const struct entry_key *a = left;
    const struct entry_key *b = right;
    int order = order_u64(a->kind, b->kind);
    if (order == 0)
        order = slice_compare(a->vhost, b->vhost);
    if (order == 0)
        order = slice_compare(a->scope, b->scope);
    return order ? order : slice_compare(a->name, b->name);
}

static guint hash_binding(gconstpointer key)
{
    const struct binding *binding = key;
    const void *ends[] = {binding->source, binding->destination};
    uint64_t hash = hash_keyed(slice_of(ends, sizeof(ends)), 0);
    return (guint)hash_keyed(binding->arguments, hash_keyed(binding->routing_key, hash));
}

static gboolean bindings_equal(gconstpointer left, gconstpointer right)
{
    const struct binding *a = left;
    const struct binding *b = right;
    return a->source == b->source && a->destination == b->destination &&
           slice_equal(a->routing_key, b->routing_key) && slice_equal(a->arguments, b->arguments);
}

static void free_binding(gpointer pointer)
{
    struct binding *binding = pointer;
    slice_free(&binding->routing_key);
    slice_free(&binding->arguments);
    g_free(binding);
}

/* A destination is the first member of its exchange or queue, so this frees either. */
static void free_destination(gpointer pointer)
{
    struct destination *destination = pointer;
    slice_free(&destination->name);
    slice_free(&destination->arguments);
    slice_free(&destination->home);
    entry_value_unref(destination->policy);
    entry_value_unref(destination->operator_policy);
    g_free(destination);
}

/* Likewise, an entry is the first member of its vhost or user. */
static void free_entry(gpointer pointer)
{
    struct entry *entry = pointer;
    if (entry->key.kind == DEFINITION_VHOST) {
        struct vhost *vhost = AS_VHOST(entry);
        g_tree_destroy(vhost->ordered_exchanges);
        g_tree_destroy(vhost->ordered_queues);
        g_hash_table_destroy(vhost->exchanges);
        g_hash_table_destroy(vhost->queues);
    }
    slice_free(&entry->key.vhost);
    slice_free(&entry->key.scope);
    slice_free(&entry->key.name);
    entry_value_unref(entry->value);
    g_free(entry);
}

void registry_init(struct catalog *catalog)
{
    catalog->entries = g_tree_new_full(order_keys, NULL, NULL, free_entry);
    catalog->bindings = g_hash_table_new_full(hash_binding, bindings_equal, free_binding, NULL);
    catalog->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    catalog->owners = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    catalog->runs = g_hash_table_new(NULL, NULL);
}

void registry_free(struct catalog *catalog)
{
    g_hash_table_destroy(catalog->bindings);
    g_hash_table_destroy(catalog->by_id);
    g_hash_table_destroy(catalog->owners);
    g_hash_table_destroy(catalog->runs);
    g_tree_destroy(catalog->entries);
}

/* They come with the vhost, so they have no record and need no id. */
void registry_add_built_in(struct catalog *catalog, struct vhost *vhost, struct slice name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(built_ins); i++) {
        if (!slice_equal(name, slice_of_string(built_ins[i].name)) ||
            slice_table_get(vhost->exchanges, name))
            continue;
        const struct change change = {.name = name,
                                      .exchange_type = slice_of_string(built_ins[i].type),
                                      .durable = true,
                                      .internal = built_ins[i].is_internal};
        struct amqp_refusal unused;
        registry_add_exchange(catalog, 0, vhost, &change, &unused)->definition.state =
            DEFINITION_ACTIVE;
    }
}

static struct entry *new_vhost(struct catalog *catalog, struct slice name)
{
    struct vhost *vhost = g_new(struct vhost, 1);
    *vhost = (struct vhost){.name = name,
                            .exchanges = slice_table_new(free_destination),
                            .queues = slice_table_new(free_destination),
                            .ordered_exchanges = g_tree_new(order_names),
                            .ordered_queues = g_tree_new(order_names)};
    bool is_default = slice_equal(name, slice_of_string(catalog->options.default_vhost));
    for (size_t i = 0; i < G_N_ELEMENTS(built_ins); i++) {
        if (is_default || !built_ins[i].is_in_default_vhost_only)
            registry_add_built_in(catalog, vhost, slice_of_string(built_ins[i].name));
    }
    vhost->default_exchange = slice_table_get(vhost->exchanges, SLICE(""));
    catalog->vhost_count++;
    return &vhost->entry;
}

static struct entry *new_user(struct slice name)
{
    struct user *user = g_new(struct user, 1);
    *user = (struct user){.name = name};
    return &user->entry;
}

static void link_to_user(const struct catalog *catalog, struct entry *entry)
{
    if (entry->key.kind != DEFINITION_PERMISSION && entry->key.kind != DEFINITION_TOPIC_PERMISSION)
        return;
    struct entry *user = registry_find_entry(
        catalog, &(struct entry_key){DEFINITION_USER, .name = entry->key.scope});
    if (user)
        LIST_INSERT_HEAD(&AS_USER(user)->grants, entry, among_grants);
}

struct entry *registry_add_entry(struct catalog *catalog, uint64_t id, const struct entry_key *key,
                                 struct entry_value *value)
{
    struct slice name = slice_copy(key->name);
    struct entry *entry;
    if (key->kind == DEFINITION_VHOST)
        entry = new_vhost(catalog, name);
    else
        entry = key->kind == DEFINITION_USER ? new_user(name) : g_new(struct entry, 1);
    *entry =
        (struct entry){.definition = {.id = id, .kind = key->kind, .stored = true},
                       .key = {key->kind, slice_copy(key->vhost), slice_copy(key->scope), name},
                       .value = value};
    g_tree_insert(catalog->entries, &entry->key, entry);
    link_to_user(catalog, entry);
    return entry;
}

struct entry *registry_find_entry(const struct catalog *catalog, const struct entry_key *key)
{
    return g_tree_lookup(catalog->entries, key);
}

static void add_entries_of_vhost(const struct catalog *catalog, const struct entry_key *first,
                                 GPtrArray *entries)
{
    GTreeNode *node = g_tree_lower_bound(catalog->entries, first);
    for (; node; node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_value(node);
        if (entry->key.kind != first->kind || !slice_equal(entry->key.vhost, first->vhost))
            return;
        g_ptr_array_add(entries, entry);
    }
}

GPtrArray *registry_dependants(const struct catalog *catalog, const struct entry *owner)
{
    GPtrArray *dependants = g_ptr_array_new();
    if (owner->key.kind == DEFINITION_USER) {
        struct entry *grant;
        LIST_FOREACH (grant, &AS_USER(owner)->grants, among_grants)
            g_ptr_array_add(dependants, grant);
    } else if (owner->key.kind == DEFINITION_VHOST) {
        struct entry_key first = {DEFINITION_PERMISSION, .vhost = owner->key.name};
        for (; first.kind <= DEFINITION_PARAMETER; first.kind++)
            add_entries_of_vhost(catalog, &first, dependants);
    }
    return dependants;
}

static GHashTable *table_of(const struct destination *destination)
{
    const struct vhost *vhost = destination->vhost;
    return destination_is_queue(destination) ? vhost->queues : vhost->exchanges;
}

static GTree *tree_of(const struct destination *destination)
{
    const struct vhost *vhost = destination->vhost;
    return destination_is_queue(destination) ? vhost->ordered_queues : vhost->ordered_exchanges;
}

static void init_destination(struct destination *destination, enum definition_kind kind,
                             uint64_t id, struct vhost *vhost, const struct change *change)
{
    /* An exclusive queue ends with its connection, so it has no use for being durable. */
    bool stored = change->durable && !change->exclusive;
    *destination = (struct destination){.definition = {.id = id, .kind = kind, .stored = stored},
                                        .vhost = vhost,
                                        .name = slice_copy(change->name),
                                        .durable = stored,
                                        .auto_delete = change->auto_delete};
    if (change->arguments.len > 0)
        destination->arguments = slice_copy(change->arguments);
    TAILQ_INIT(&destination->inbound);
}

static struct destination *register_if_valid(struct catalog *catalog,
                                             struct destination *destination, bool valid)
{
    if (!valid) {
        free_destination(destination);
        return NULL;
    }
    g_hash_table_replace(table_of(destination), &destination->name, destination);
    g_tree_insert(tree_of(destination), &destination->name, destination);
    if (destination->definition.id)
        g_hash_table_insert(catalog->by_id, &destination->definition.id, destination);
    return destination;
}

struct destination *registry_add_exchange(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                          const struct change *change, struct amqp_refusal *refusal)
{
    struct exchange *exchange = g_new0(struct exchange, 1);
    init_destination(&exchange->base, DEFINITION_EXCHANGE, id, vhost, change);
    exchange->internal = change->internal;
    TAILQ_INIT(&exchange->outbound);
    bool valid = exchange_settings_parse(change->exchange_type, exchange->base.arguments,
                                         destination_describe(&exchange->base).text,
                                         &exchange->settings, refusal);
    return register_if_valid(catalog, &exchange->base, valid);
}

struct destination *registry_add_queue(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                       const struct change *change, struct amqp_refusal *refusal)
{
    struct queue_definition *queue = g_new0(struct queue_definition, 1);
    init_destination(&queue->base, DEFINITION_QUEUE, id, vhost, change);
    bool valid = queue_settings_parse(
        queue->base.arguments, destination_describe(&queue->base).text, &queue->settings, refusal);
    if (valid && change->exclusive) {
        queue->owner = change->connection;
        gpointer owner = GSIZE_TO_POINTER(queue->owner);
        struct owned_queues *owned = g_hash_table_lookup(catalog->owners, owner);
        if (!owned) {
            owned = g_new0(struct owned_queues, 1);
            g_hash_table_insert(catalog->owners, owner, owned);
        }
        LIST_INSERT_HEAD(owned, queue, among_owned);
    }
    return register_if_valid(catalog, &queue->base, valid);
}

static void remove_destination(struct catalog *catalog, struct destination *destination)
{
    if (destination_is_queue(destination) && AS_QUEUE(destination)->owner) {
        struct queue_definition *queue = AS_QUEUE(destination);
        gpointer owner = GSIZE_TO_POINTER(queue->owner);
        LIST_REMOVE(queue, among_owned);
        if (LIST_EMPTY((struct owned_queues *)g_hash_table_lookup(catalog->owners, owner)))
            g_hash_table_remove(catalog->owners, owner);
    }
    g_hash_table_remove(catalog->by_id, &destination->definition.id);
    g_tree_remove(tree_of(destination), &destination->name);
    g_hash_table_remove(table_of(destination), &destination->name);
}

struct binding *registry_add_binding(struct catalog *catalog, uint64_t id,
                                     const struct binding *model)
{
    bool stored = model->source->base.definition.stored && model->destination->definition.stored;
    struct binding *binding = g_new(struct binding, 1);
    *binding =
        (struct binding){.definition = {.id = id, .kind = DEFINITION_BINDING, .stored = stored},
                         .source = model->source,
                         .destination = model->destination,
                         .routing_key = slice_copy(model->routing_key)};
    if (model->arguments.len > 0)
        binding->arguments = slice_copy(model->arguments);
    TAILQ_INSERT_TAIL(&binding->source->outbound, binding, among_outbound);
    TAILQ_INSERT_TAIL(&binding->destination->inbound, binding, among_inbound);
    g_hash_table_add(catalog->bindings, binding);
    return binding;
}

struct binding *registry_find_binding(const struct catalog *catalog, const struct binding *model)
{
    return g_hash_table_lookup(catalog->bindings, model);
}

static void remove_binding(struct catalog *catalog, struct binding *binding)
{
    TAILQ_REMOVE(&binding->source->outbound, binding, among_outbound);
    TAILQ_REMOVE(&binding->destination->inbound, binding, among_inbound);
    g_hash_table_remove(catalog->bindings, binding);
}

static void remove_entry(struct catalog *catalog, struct entry *entry)
{
    catalog->vhost_count -= entry->key.kind == DEFINITION_VHOST;
    if (entry->among_grants.le_prev)
        LIST_REMOVE(entry, among_grants);
    g_tree_remove(catalog->entries, &entry->key);
}

void registry_remove(struct catalog *catalog, struct definition *definition)
{
    if (definition_is_entry(definition))
        remove_entry(catalog, AS_ENTRY(definition));
    else if (definition->kind == DEFINITION_BINDING)
        remove_binding(catalog, AS_BINDING(definition));
    else
        remove_destination(catalog, AS_DESTINATION(definition));
}

void registry_detach(struct catalog *catalog, struct vhost *vhost)
{
    catalog->vhost_count--;
    g_tree_steal(catalog->entries, &vhost->entry.key);
}

void registry_free_detached(struct vhost *vhost)
{
    free_entry(&vhost->entry);
}

struct definition *registry_last_in_vhost(const struct vhost *vhost)
{
    GTreeNode *node =
        g_tree_node_last(vhost->ordered_queues) ?: g_tree_node_last(vhost->ordered_exchanges);
    if (!node)
        return NULL;
    struct destination *destination = g_tree_node_value(node);
    struct binding *binding = TAILQ_FIRST(&destination->inbound);
    if (!binding && !destination_is_queue(destination))
        binding = TAILQ_FIRST(&AS_EXCHANGE(destination)->outbound);
    return binding ? &binding->definition : &destination->definition;
}

bool registry_shrink(struct catalog *catalog)
{
    GTreeNode *node = g_tree_node_last(catalog->entries);
    if (!node)
        return false;
    struct entry *entry = g_tree_node_value(node);
    struct definition *inner =
        entry->key.kind == DEFINITION_VHOST ? registry_last_in_vhost(AS_VHOST(entry)) : NULL;
    registry_remove(catalog, inner ?: &entry->definition);
    return true;
}
