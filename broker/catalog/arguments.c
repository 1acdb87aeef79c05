#include "broker/catalog/arguments.h"

#include <inttypes.h>

static bool find(const struct arguments *arguments, const char *name, struct amqp_value *value)
{
    return amqp_table_find(arguments->table, slice_of_string(name), value);
}

bool arguments_have(const struct arguments *arguments, const char *name)
{
    struct amqp_value value;
    return find(arguments, name, &value);
}

bool arguments_refuse(const struct arguments *arguments, const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *detail = g_strdup_vprintf(format, values);
    va_end(values);
    return amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED, "invalid arg '%s' for %s: %s",
                       name, arguments->resource, detail);
}

static bool check_type(const struct arguments *arguments, const char *name, struct amqp_value value,
                       enum amqp_type type)
{
    return value.type == type ||
           arguments_refuse(arguments, name, "{unacceptable_type,%s}", amqp_type_name(value.type));
}

bool arguments_get_signed(const struct arguments *arguments, const char *name, int64_t *out)
{
    struct amqp_value value;
    return !find(arguments, name, &value) || amqp_value_to_integer(value, out) ||
           arguments_refuse(arguments, name, "\"expected integer, got %s\"",
                            amqp_type_name(value.type));
}

bool arguments_get_count(const struct arguments *arguments, const char *name, uint64_t min,
                         uint64_t max, uint64_t *out)
{
    int64_t value = 0;
    if (!arguments_have(arguments, name))
        return true;
    if (!arguments_get_signed(arguments, name, &value))
        return false;
    if (value >= 0 && (uint64_t)value >= min && (uint64_t)value <= max) {
        *out = (uint64_t)value;
        return true;
    }
    const char *fault = max == UINT8_MAX ? "max_value_exceeded" : "value_too_large";
    if (value <= 0)
        fault = value < 0 ? "value_negative" : "value_zero";
    return arguments_refuse(arguments, name, "{%s,%" PRId64 "}", fault, value);
}

bool arguments_get_bool(const struct arguments *arguments, const char *name, bool *out)
{
    struct amqp_value value;
    if (!find(arguments, name, &value))
        return true;
    if (!check_type(arguments, name, value, AMQP_BOOL))
        return false;
    *out = value.bytes.data[0] != 0;
    return true;
}

bool arguments_get_short_string(const struct arguments *arguments, const char *name,
                                struct slice *out)
{
    struct amqp_value value;
    if (!find(arguments, name, &value))
        return true;
    if (!check_type(arguments, name, value, AMQP_STRING))
        return false;
    *out = value.bytes;
    return out->len <= UINT8_MAX || arguments_refuse(arguments, name, "longer than 255 bytes");
}

bool arguments_get_exchange(const struct arguments *arguments, const char *name, struct slice *out)
{
    struct amqp_value value;
    if (find(arguments, name, &value) && value.type != AMQP_STRING)
        return amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED,
                           "invalid type '%s' for arg '%s' in %s", amqp_type_name(value.type), name,
                           arguments->resource);
    return arguments_get_short_string(arguments, name, out);
}

bool arguments_get_choice(const struct arguments *arguments, const char *name,
                          const char *const *choices, const char *complaint, unsigned *index)
{
    struct amqp_value value;
    if (!find(arguments, name, &value))
        return true;
    if (!check_type(arguments, name, value, AMQP_STRING))
        return false;
    if (slice_find_among(value.bytes, choices, index))
        return true;
    if (strchr(complaint, ' '))
        return arguments_refuse(arguments, name, "\"%s '%.*s'\"", complaint,
                                SLICE_ARG(value.bytes));
    return arguments_refuse(arguments, name, "%s", complaint);
}

static char *show_value(struct amqp_value value)
{
    int64_t integer;
    double real;
    if (amqp_value_to_integer(value, &integer))
        return g_strdup_printf("%" PRId64, integer);
    if (amqp_value_to_real(value, &real))
        return g_strdup_printf("%g", real);
    if (value.type == AMQP_BOOL)
        return g_strdup(value.bytes.data[0] ? "true" : "false");
    if (value.type == AMQP_STRING)
        return g_utf8_make_valid((const char *)value.bytes.data, (gssize)value.bytes.len);
    return g_strdup("...");
}

static char *describe_value(const struct amqp_value *value, const struct amqp_value *other)
{
    if (!value)
        return g_strdup("none");
    g_autofree char *shown = show_value(*value);
    int64_t integer;
    bool same_kind =
        other && (value->type == other->type || (amqp_value_to_integer(*value, &integer) &&
                                                 amqp_value_to_integer(*other, &integer)));
    if (same_kind)
        return g_strdup_printf("'%s'", shown);
    return g_strdup_printf("the value '%s' of type '%s'", shown, amqp_type_name(value->type));
}

bool arguments_check_same(const struct arguments *received, struct slice current, const char *name)
{
    struct amqp_value values[2];
    const struct amqp_value *given = find(received, name, &values[0]) ? &values[0] : NULL;
    const struct amqp_value *held =
        amqp_table_find(current, slice_of_string(name), &values[1]) ? &values[1] : NULL;
    if (given && held ? amqp_value_equal(*given, *held) : given == held)
        return true;
    g_autofree char *given_text = describe_value(given, held);
    g_autofree char *held_text = describe_value(held, given);
    return amqp_refuse(received->refusal, AMQP_PRECONDITION_FAILED,
                       "inequivalent arg '%s' for %s: received %s but current is %s", name,
                       received->resource, given_text, held_text);
}

bool check_same_text(const char *name, const char *received, const char *current,
                     const char *resource, struct amqp_refusal *refusal)
{
    return strcmp(received, current) == 0 ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "inequivalent arg '%s' for %s: received '%s' but current is '%s'", name,
                       resource, received, current);
}
