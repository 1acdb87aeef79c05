/* headers.c: headers exchanges. */
#include "broker/route/internal.h"

#include "lib/amqp/table.h"

/* Longer headers are indexed, or each argument of each binding would take a pass over them. */
#define SCANNED_HEADER_BYTES KIB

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

static bool binding_matches(const struct binding *binding, const struct headers *headers)
{
    struct slice mode = amqp_table_get(binding->arguments, SLICE("x-match"), AMQP_STRING);
    bool any = slice_starts_with(mode, SLICE("any"));
    bool with_x = mode.len > strlen("all");

    struct reader arguments = reader_of(binding->arguments);
    struct amqp_field wanted;
    while (amqp_table_next(&arguments, &wanted)) {
        if (slice_starts_with(wanted.name, SLICE("x-")) &&
            (!with_x || slice_equal(wanted.name, SLICE("x-match"))))
            continue;
        struct amqp_value present;
        bool matches =
            find_header(headers, wanted.name, &present) && value_matches(wanted.value, present);
        if (matches == any)
            return any;
    }
    return !any;
}

static void match(struct routing *routing, struct exchange *exchange,
                  struct slice routing_key G_GNUC_UNUSED)
{
    struct headers headers = {.table = message_property(routing->message, AMQP_HEADERS)};
    if (headers.table.len > SCANNED_HEADER_BYTES)
        headers.index = index_fields(headers.table);
    const struct binding *binding;
    TAILQ_FOREACH (binding, &exchange->outbound, among_outbound) {
        if (binding_is_in_effect(binding) && binding_matches(binding, &headers))
            routing_reach(routing, binding->destination);
    }
    if (headers.index)
        g_hash_table_destroy(headers.index);
}

const struct exchange_behaviour headers_behaviour = {.match = match};
