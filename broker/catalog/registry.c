/* registry.c: the tables of definitions, and the links between them. */
#include "broker/catalog/internal.h"

static const struct {
    const char *name, *type;
} built_in_exchanges[] = {
    {"", "direct"},         {"amq.direct", "direct"},   {"amq.fanout", "fanout"},
    {"amq.topic", "topic"}, {"amq.headers", "headers"}, {"amq.match", "headers"},
};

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
    g_free(destination);
}

static void free_vhost(gpointer pointer)
{
    struct vhost *vhost = pointer;
    g_hash_table_destroy(vhost->exchanges);
    g_hash_table_destroy(vhost->queues);
    slice_free(&vhost->name);
    g_free(vhost);
}

static void free_user(gpointer pointer)
{
    struct user *user = pointer;
    slice_free(&user->name);
    slice_free(&user->password_hash);
    g_free(user);
}

void registry_init(struct catalog *catalog)
{
    catalog->vhosts = slice_table_new(free_vhost);
    catalog->users = slice_table_new(free_user);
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
    g_hash_table_destroy(catalog->vhosts);
    g_hash_table_destroy(catalog->users);
}

struct vhost *registry_add_vhost(struct catalog *catalog, uint64_t id, struct slice name)
{
    struct vhost *vhost = g_new(struct vhost, 1);
    *vhost = (struct vhost){.definition = {.id = id, .kind = DEFINITION_VHOST, .stored = true},
                            .name = slice_copy(name),
                            .exchanges = slice_table_new(free_destination),
                            .queues = slice_table_new(free_destination)};
    g_hash_table_replace(catalog->vhosts, &vhost->name, vhost);

    /* They come with the vhost, so they have no record and need no id. */
    for (size_t i = 0; i < G_N_ELEMENTS(built_in_exchanges); i++) {
        const struct change change = {.name = slice_of_string(built_in_exchanges[i].name),
                                      .exchange_type = slice_of_string(built_in_exchanges[i].type),
                                      .durable = true};
        struct amqp_refusal refusal;
        struct destination *exchange = registry_add_exchange(catalog, 0, vhost, &change, &refusal);
        exchange->definition.state = DEFINITION_ACTIVE;
        if (change.name.len == 0)
            vhost->default_exchange = AS_EXCHANGE(exchange);
    }
    return vhost;
}

struct user *registry_add_user(struct catalog *catalog, uint64_t id, struct slice name,
                               struct slice password_hash)
{
    struct user *user = g_new(struct user, 1);
    *user = (struct user){.definition = {.id = id, .kind = DEFINITION_USER, .stored = true},
                          .name = slice_copy(name),
                          .password_hash = slice_copy(password_hash)};
    g_hash_table_replace(catalog->users, &user->name, user);
    return user;
}

static GHashTable *table_of(const struct destination *destination)
{
    const struct vhost *vhost = destination->vhost;
    return destination_is_queue(destination) ? vhost->queues : vhost->exchanges;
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
    if (destination->definition.stored && destination->definition.id)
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

void registry_remove_destination(struct catalog *catalog, struct destination *destination)
{
    if (destination_is_queue(destination) && AS_QUEUE(destination)->owner) {
        struct queue_definition *queue = AS_QUEUE(destination);
        gpointer owner = GSIZE_TO_POINTER(queue->owner);
        LIST_REMOVE(queue, among_owned);
        if (LIST_EMPTY((struct owned_queues *)g_hash_table_lookup(catalog->owners, owner)))
            g_hash_table_remove(catalog->owners, owner);
    }
    g_hash_table_remove(catalog->by_id, &destination->definition.id);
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

void registry_remove_binding(struct catalog *catalog, struct binding *binding)
{
    TAILQ_REMOVE(&binding->source->outbound, binding, among_outbound);
    TAILQ_REMOVE(&binding->destination->inbound, binding, among_inbound);
    g_hash_table_remove(catalog->bindings, binding);
}
