/* direct.c: direct exchanges, indexed by routing key. */
#include "broker/route/internal.h"

struct key_bindings {
    struct slice key;
    struct route_list bindings;
};

static void free_key_bindings(gpointer pointer)
{
    struct key_bindings *entry = pointer;
    slice_free(&entry->key);
    g_free(entry);
}

static void add_binding(struct binding *binding)
{
    struct exchange *exchange = binding->source;
    if (!exchange->route_index)
        exchange->route_index = slice_table_new(free_key_bindings);
    struct key_bindings *entry = slice_table_get(exchange->route_index, binding->routing_key);
    if (!entry) {
        entry = g_new0(struct key_bindings, 1);
        entry->key = slice_copy(binding->routing_key);
        g_hash_table_insert(exchange->route_index, &entry->key, entry);
    }
    binding->route_node = entry;
    LIST_INSERT_HEAD(&entry->bindings.all, binding, among_routes);
}

static void remove_binding(struct binding *binding)
{
    struct key_bindings *entry = binding->route_node;
    LIST_REMOVE(binding, among_routes);
    if (LIST_EMPTY(&entry->bindings.all))
        g_hash_table_remove(binding->source->route_index, &entry->key);
}

static void free_index(void *index)
{
    g_hash_table_destroy(index);
}

static void match(struct routing *routing, struct exchange *exchange, struct slice routing_key)
{
    struct key_bindings *entry =
        exchange->route_index ? slice_table_get(exchange->route_index, routing_key) : NULL;
    if (entry)
        routing_reach_all(routing, &entry->bindings);
}

const struct exchange_behaviour direct_behaviour = {.add = add_binding,
                                                    .remove = remove_binding,
                                                    .free_index = free_index,
                                                    .match = match,
                                                    .takes_extra_keys = true};
