/* headers.c: headers exchanges. */
#include "broker/route/internal.h"

#include "lib/amqp/table.h"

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

static bool binding_matches(const struct binding *binding, struct slice headers)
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
            amqp_table_find(headers, wanted.name, &present) && value_matches(wanted.value, present);
        if (matches == any)
            return any;
    }
    return !any;
}

static void match(struct routing *routing, struct exchange *exchange,
                  struct slice routing_key G_GNUC_UNUSED)
{
    struct slice headers = message_property(routing->message, AMQP_HEADERS);
    const struct binding *binding;
    TAILQ_FOREACH (binding, &exchange->outbound, among_outbound) {
        if (binding_is_in_effect(binding) && binding_matches(binding, headers))
            routing_reach(routing, binding->destination);
    }
}

const struct exchange_behaviour headers_behaviour = {.match = match};
