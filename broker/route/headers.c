/* headers.c: headers exchanges. A binding is filed under one header that it needs, or under each
 * if any will do, so a message is compared only with the bindings that its own headers lead to. */
#include "broker/route/internal.h"

#include "lib/amqp/table.h"

/* Longer headers are indexed, or each argument of each binding would take a pass over them. */
#define SCANNED_HEADER_BYTES KIB

enum {
    SCANNED_BINDINGS = 4 /* so few are compared sooner than the headers are looked up */
};

/* The bindings that are filed under one header's name and value, or its name alone. */
struct drawer {
    uint64_t fingerprint;
    GQueue cards;
};

/* A binding's route_node is the first of its cards. */
struct card {
    GList link; /* its data is the binding */
    struct drawer *drawer;
    struct card *sibling;
};

struct cabinet {
    GHashTable *drawers; /* by fingerprint */
    size_t binding_count;
};

static const uint64_t NO_CONDITION = 0; /* in place of a fingerprint */

struct headers {
    struct slice table;
    GHashTable *index; /* from a name to the first struct amqp_field that has it, or NULL */
};

static GHashTable *index_fields(struct slice table)
{
    GHashTable *index = slice_table_new(g_free);
    struct amqp_field field;
    for (struct reader reader = reader_of(table); amqp_table_next(&reader, &field);) {
        if (slice_table_get(index, field.name))
            continue;
        struct amqp_field *copy = g_memdup2(&field, sizeof(field));
        g_hash_table_insert(index, &copy->name, copy);
    }
    return index;
}

static bool find_header(const struct headers *headers, struct slice name, struct amqp_value *value)
{
    if (!headers->index)
        return amqp_table_find(headers->table, name, value);
    const struct amqp_field *field = slice_table_get(headers->index, name);
    if (field)
        *value = field->value;
    return field;
}

/* Clients differ in the types they choose, so types of one family are compared by value. */
static struct amqp_value plain_type(struct amqp_value value)
{
    if (value.type == AMQP_TIME)
        value.type = AMQP_I64;
    else if (value.type == AMQP_BYTES)
        value.type = AMQP_STRING;
    return value;
}

static bool value_matches(struct amqp_value wanted, struct amqp_value present)
{
    double a;
    double b;
    if (amqp_value_to_real(wanted, &a) && amqp_value_to_real(present, &b))
        return a == b;
    return wanted.type == AMQP_VOID || amqp_value_equal(plain_type(wanted), plain_type(present));
}

/* Equal for the values that value_matches() finds equal. */
static uint64_t fingerprint_of(struct slice name, struct amqp_value value)
{
    int64_t integer;
    double real;
    struct slice bytes = value.bytes;
    if (amqp_value_to_integer(plain_type(value), &integer)) {
        bytes = slice_of(&integer, sizeof(integer));
    } else if (amqp_value_to_real(value, &real)) {
        real = real == 0 ? 0 : real; /* without its sign */
        bytes = slice_of(&real, sizeof(real));
    }
    uint64_t of_name = hash_keyed(name, 0);
    return value.type == AMQP_VOID ? of_name : hash_keyed(bytes, of_name);
}

struct conditions {
    struct reader arguments;
    bool any, with_x;
};

static struct conditions conditions_of(const struct binding *binding)
{
    struct slice mode = amqp_table_get_string(binding->arguments, "x-match");
    return (struct conditions){reader_of(binding->arguments), slice_starts_with(mode, SLICE("any")),
                               mode.len > strlen("all")};
}

static bool next_condition(struct conditions *conditions, struct amqp_field *wanted)
{
    while (amqp_table_next(&conditions->arguments, wanted)) {
        if (!slice_starts_with(wanted->name, SLICE("x-")) ||
            (conditions->with_x && !slice_equal(wanted->name, SLICE("x-match"))))
            return true;
    }
    return false;
}

static bool binding_matches(const struct binding *binding, const struct headers *headers)
{
    struct conditions conditions = conditions_of(binding);
    for (struct amqp_field wanted; next_condition(&conditions, &wanted);) {
        struct amqp_value present;
        bool matches =
            find_header(headers, wanted.name, &present) && value_matches(wanted.value, present);
        if (matches == conditions.any)
            return matches;
    }
    return !conditions.any;
}

static struct drawer *find_drawer(const struct cabinet *cabinet, uint64_t fingerprint)
{
    return g_hash_table_lookup(cabinet->drawers, &fingerprint);
}

/* Of the headers that it needs, the one that the fewest bindings are filed under. */
static uint64_t rarest_condition(const struct cabinet *cabinet, struct conditions conditions)
{
    uint64_t rarest = NO_CONDITION;
    size_t fewest = SIZE_MAX;
    for (struct amqp_field wanted; next_condition(&conditions, &wanted);) {
        uint64_t fingerprint = fingerprint_of(wanted.name, wanted.value);
        const struct drawer *drawer = find_drawer(cabinet, fingerprint);
        size_t count = drawer ? drawer->cards.length : 0;
        if (count < fewest) {
            fewest = count;
            rarest = fingerprint;
        }
    }
    return rarest;
}

static void file_under(struct cabinet *cabinet, struct binding *binding, uint64_t fingerprint)
{
    struct drawer *drawer = find_drawer(cabinet, fingerprint);
    if (!drawer) {
        drawer = g_new0(struct drawer, 1);
        drawer->fingerprint = fingerprint;
        g_hash_table_insert(cabinet->drawers, &drawer->fingerprint, drawer);
    }
    struct card *card = g_new(struct card, 1);
    *card = (struct card){.link.data = binding, .drawer = drawer, .sibling = binding->route_node};
    binding->route_node = card;
    g_queue_push_tail_link(&drawer->cards, &card->link);
}

static void free_drawer(gpointer pointer)
{
    struct drawer *drawer = pointer;
    for (GList *link; (link = g_queue_pop_head_link(&drawer->cards));)
        g_free(CONTAINER_OF(link, struct card, link));
    g_free(drawer);
}

static void add_binding(struct binding *binding)
{
    struct cabinet *cabinet = binding->source->route_index;
    if (!cabinet) {
        cabinet = binding->source->route_index = g_new0(struct cabinet, 1);
        cabinet->drawers = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_drawer);
    }
    cabinet->binding_count++;
    binding->route_node = NULL;
    struct conditions conditions = conditions_of(binding);
    if (!conditions.any)
        file_under(cabinet, binding, rarest_condition(cabinet, conditions));
    for (struct amqp_field wanted; conditions.any && next_condition(&conditions, &wanted);)
        file_under(cabinet, binding, fingerprint_of(wanted.name, wanted.value));
}

static void remove_binding(struct binding *binding)
{
    struct cabinet *cabinet = binding->source->route_index;
    cabinet->binding_count--;
    for (struct card *card = binding->route_node, *sibling; card; card = sibling) {
        struct drawer *drawer = card->drawer;
        sibling = card->sibling;
        g_queue_unlink(&drawer->cards, &card->link);
        g_free(card);
        if (drawer->cards.length == 0)
            g_hash_table_remove(cabinet->drawers, &drawer->fingerprint);
    }
}

static void free_cabinet(void *index)
{
    struct cabinet *cabinet = index;
    g_hash_table_destroy(cabinet->drawers);
    g_free(cabinet);
}

static void try_binding(struct routing *routing, const struct binding *binding,
                        const struct headers *headers)
{
    bool adds_nothing =
        routing->matched && binding->destination->route_stamp == routing->router->stamp;
    if (!adds_nothing && binding_is_in_effect(binding) && binding_matches(binding, headers))
        routing_reach(routing, binding->destination);
}

static void try_drawer(struct routing *routing, const struct drawer *drawer,
                       const struct headers *headers)
{
    for (const GList *link = drawer ? drawer->cards.head : NULL; link; link = link->next)
        try_binding(routing, link->data, headers);
}

static void try_drawers(struct routing *routing, const struct cabinet *cabinet,
                        const struct headers *headers)
{
    try_drawer(routing, find_drawer(cabinet, NO_CONDITION), headers);
    struct amqp_field field;
    for (struct reader reader = reader_of(headers->table); amqp_table_next(&reader, &field);) {
        const struct amqp_value any_value = {.type = AMQP_VOID};
        const struct drawer *by_value =
            find_drawer(cabinet, fingerprint_of(field.name, field.value));
        const struct drawer *by_name = find_drawer(cabinet, fingerprint_of(field.name, any_value));
        struct amqp_value first;
        /* A repeated name counts only once. */
        if ((by_value || by_name) && find_header(headers, field.name, &first) &&
            first.bytes.data == field.value.bytes.data) {
            try_drawer(routing, by_value, headers);
            try_drawer(routing, by_name, headers);
        }
    }
}

static void match(struct routing *routing, struct exchange *exchange,
                  struct slice routing_key G_GNUC_UNUSED)
{
    const struct cabinet *cabinet = exchange->route_index;
    if (!cabinet)
        return;
    struct headers headers = {.table = message_property(routing->message, AMQP_HEADERS)};
    if (headers.table.len > SCANNED_HEADER_BYTES)
        headers.index = index_fields(headers.table);
    if (cabinet->binding_count > SCANNED_BINDINGS) {
        try_drawers(routing, cabinet, &headers);
    } else {
        const struct binding *binding;
        TAILQ_FOREACH (binding, &exchange->outbound, among_outbound)
            try_binding(routing, binding, &headers);
    }
    if (headers.index)
        g_hash_table_destroy(headers.index);
}

const struct exchange_behaviour headers_behaviour = {
    .add = add_binding, .remove = remove_binding, .free_index = free_cabinet, .match = match};
