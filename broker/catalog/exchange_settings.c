#include "broker/catalog/exchange_settings.h"

#include "broker/catalog/arguments.h"

#include <inttypes.h>

const char *const exchange_type_names[] = {
    "direct",
    "fanout",
    "topic",
    "headers",
    "x-consistent-hash",
    "x-modulus-hash",
    "x-federation-upstream",
    NULL,
};

static bool parse_type(struct slice type, const struct arguments *arguments,
                       struct exchange_settings *settings)
{
    settings->delays = slice_equal(type, SLICE(EXCHANGE_DELAYED_TYPE));
    if (settings->delays) {
        type = amqp_table_get(arguments->table, SLICE("x-delayed-type"), AMQP_STRING);
        return slice_find_among(type, exchange_type_names, &settings->type) ||
               amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED,
                           "Invalid argument, 'x-delayed-type' must be an existing exchange type");
    }
    return slice_find_among(type, exchange_type_names, &settings->type) ||
           amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED, "%s exchange type '%.*s'",
                       type.len ? "unknown" : "invalid", SLICE_ARG(type));
}

static bool parse_hash_source(const struct arguments *arguments, struct exchange_settings *settings)
{
    static const char *const names[] = {"message_id", "correlation_id", "timestamp", NULL};
    static const enum amqp_property properties[] = {AMQP_MESSAGE_ID, AMQP_CORRELATION_ID,
                                                    AMQP_TIMESTAMP};
    struct slice name = {0};
    if (!arguments_get_short_string(arguments, "hash-header", &settings->hash_header) ||
        !arguments_get_short_string(arguments, "hash-property", &name))
        return false;
    if (arguments_have(arguments, "hash-header"))
        settings->hash_source = HASH_HEADER;
    if (!arguments_have(arguments, "hash-property"))
        return true;

    unsigned index;
    if (settings->hash_source == HASH_HEADER)
        return amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED,
                           "hash-header and hash-property are mutually exclusive");
    if (!slice_find_among(name, names, &index))
        return amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED,
                           "Unsupported property: %.*s", SLICE_ARG(name));
    settings->hash_source = HASH_PROPERTY;
    settings->hash_property = properties[index];
    return true;
}

static bool parse_downstream(const struct arguments *arguments, struct exchange_settings *settings)
{
    settings->downstream_cluster = amqp_table_get_string(arguments->table, "x-downstream-name");
    settings->downstream_vhost = amqp_table_get_string(arguments->table, "x-downstream-vhost");
    if (!arguments_have(arguments, "x-max-hops"))
        return amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED,
                           "Argument x-max-hops missing");
    return arguments_get_count(arguments, "x-max-hops", 0, INT64_MAX, &settings->max_hops);
}

bool exchange_settings_parse(struct slice type, struct slice arguments, const char *resource,
                             struct exchange_settings *settings, struct amqp_refusal *refusal)
{
    const struct arguments given = {arguments, resource, refusal};
    *settings = (struct exchange_settings){0};
    if (!parse_type(type, &given, settings) ||
        !arguments_get_exchange(&given, "alternate-exchange", &settings->alternate))
        return false;
    settings->has_alternate = arguments_have(&given, "alternate-exchange");

    if (settings->type == EXCHANGE_MODULUS_HASH)
        return arguments_get_count(&given, "x-shards-per-node", 1, EXCHANGE_MOST_SHARDS,
                                   &settings->shard_count);
    if (arguments_have(&given, "x-shards-per-node"))
        return arguments_refuse(&given, "x-shards-per-node", "the type must be x-modulus-hash");
    if (settings->type == EXCHANGE_FEDERATION_UPSTREAM)
        return parse_downstream(&given, settings);
    return settings->type != EXCHANGE_CONSISTENT_HASH || parse_hash_source(&given, settings);
}

const char *exchange_settings_type_name(const struct exchange_settings *settings)
{
    return settings->delays ? EXCHANGE_DELAYED_TYPE : exchange_type_names[settings->type];
}

bool exchange_arguments_check_same(struct slice received, struct slice current,
                                   const char *resource, struct amqp_refusal *refusal)
{
    const struct arguments given = {received, resource, refusal};
    return arguments_check_same(&given, current, "alternate-exchange") &&
           arguments_check_same(&given, current, "x-delayed-type") &&
           arguments_check_same(&given, current, "x-shards-per-node");
}

static bool parse_weight(struct slice routing_key, int64_t *weight)
{
    g_autofree char *text = g_strdup_printf("%.*s", SLICE_ARG(routing_key));
    return g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, weight, NULL);
}

uint64_t exchange_binding_weight(struct slice routing_key)
{
    int64_t weight;
    return parse_weight(routing_key, &weight) && weight > 0 ? (uint64_t)weight : 0;
}

static bool check_weight(struct slice routing_key, struct amqp_refusal *refusal)
{
    int64_t weight;
    const char *quote = routing_key.len ? "\"" : "";
    if (!parse_weight(routing_key, &weight))
        return amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                           "The binding key must be an integer: <<%s%.*s%s>>", quote,
                           SLICE_ARG(routing_key), quote);
    return weight > 0 ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED, "The binding key must be greater than 0");
}

static bool check_match_mode(struct slice arguments, struct amqp_refusal *refusal)
{
    static const char *const modes[] = {"all", "any", "all-with-x", "any-with-x", NULL};
    struct amqp_value mode;
    unsigned index;
    int64_t integer;
    if (!amqp_table_find(arguments, SLICE("x-match"), &mode))
        return true;
    if (mode.type == AMQP_STRING)
        return slice_find_among(mode.bytes, modes, &index) ||
               amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                           "Invalid x-match field value <<\"%.*s\">>; expected all, any, "
                           "all-with-x, or any-with-x",
                           SLICE_ARG(mode.bytes));
    g_autofree char *value = amqp_value_to_integer(mode, &integer)
                                 ? g_strdup_printf(" (value %" PRId64 ")", integer)
                                 : g_strdup("");
    return amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "Invalid x-match field type %s%s; expected longstr",
                       amqp_type_name(mode.type), value);
}

bool exchange_check_binding(const struct exchange_settings *settings, struct slice routing_key,
                            struct slice arguments, struct amqp_refusal *refusal)
{
    if (settings->type == EXCHANGE_CONSISTENT_HASH)
        return check_weight(routing_key, refusal);
    return settings->type != EXCHANGE_HEADERS || check_match_mode(arguments, refusal);
}
