#include "lib/json/input.h"

#include <inttypes.h>

json_t *input_member(const struct input *input, const char *name)
{
    json_t *member = json_object_get(input->object, name);
    return json_is_null(member) ? NULL : member;
}

bool input_require(const struct input *input, ...)
{
    va_list names;
    va_start(names, input);
    const char *name = va_arg(names, const char *);
    while (name && input_member(input, name))
        name = va_arg(names, const char *);
    va_end(names);
    return !name || error_set(input->error, "key_missing: '%s' is required", name);
}

/* Names the type and not the value, which could be a secret. */
static bool refuse_type(const struct input *input, const char *name, const char *wanted)
{
    static const char *const types[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a fraction", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false"};
    return error_set(input->error, "'%s' must be %s, not %s", name, wanted,
                     types[json_typeof(input_member(input, name))]);
}

bool input_string(const struct input *input, const char *name, struct slice *out)
{
    const json_t *member = input_member(input, name);
    if (json_is_string(member))
        *out = json_unspell(json_slice(member), input->storage);
    return !member || json_is_string(member) || refuse_type(input, name, "a string");
}

bool input_name(const struct input *input, const char *name, struct slice *out)
{
    return input_string(input, name, out) &&
           ((out->len <= INPUT_MAX_NAME_BYTES && slice_is_utf8(*out)) ||
            error_set(input->error, "'%s' must be at most %d bytes of UTF-8", name,
                      INPUT_MAX_NAME_BYTES));
}

bool input_required_name(const struct input *input, const char *name, struct slice *out)
{
    return input_require(input, name, NULL) && input_name(input, name, out);
}

bool input_bool(const struct input *input, const char *name, bool *out)
{
    const json_t *member = input_member(input, name);
    if (json_is_true(member) || slice_equal(json_slice(member), SLICE("true")))
        *out = true;
    else if (json_is_false(member) || slice_equal(json_slice(member), SLICE("false")))
        *out = false;
    else if (member)
        return refuse_type(input, name, "true or false");
    return true;
}

bool input_integer(const struct input *input, const char *name, int64_t min, int64_t max,
                   int64_t *out)
{
    const json_t *member = input_member(input, name);
    if (!member)
        return true;
    gint64 value = json_integer_value(member);
    if (!json_is_integer(member) &&
        !(json_is_string(member) && g_ascii_string_to_signed(json_string_value(member), 10,
                                                             INT64_MIN, INT64_MAX, &value, NULL)))
        return refuse_type(input, name, "an integer");
    if (value < min || value > max)
        return error_set(input->error, "'%s' must be from %" PRId64 " to %" PRId64, name, min, max);
    *out = value;
    return true;
}

bool input_object(const struct input *input, const char *name, json_t **out)
{
    json_t *member = input_member(input, name);
    if (json_is_object(member))
        *out = member;
    else if (member && !(json_is_array(member) && json_array_size(member) == 0))
        return refuse_type(input, name, "an object");
    return true;
}

bool input_table(const struct input *input, const char *name, struct slice *out)
{
    json_t *object = NULL;
    if (!input_object(input, name, &object))
        return false;
    if (json_object_size(object) == 0)
        return true;
    struct buffer table = {0};
    bool is_valid = json_to_table(object, &table, input->error) &&
                    (buffer_len(&table) <= INPUT_MAX_TABLE_BYTES ||
                     error_set(input->error, "it is larger than %zu bytes", INPUT_MAX_TABLE_BYTES));
    if (is_valid)
        *out = slice_store(buffer_slice(&table), input->storage);
    buffer_free(&table);
    return is_valid || error_wrap(input->error, "'%s'", name);
}
