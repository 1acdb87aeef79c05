/* member.h: the members of an object that a node has sent. One that is absent, or of another type,
 * counts as "", 0 or false. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

static inline const char *member_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

static inline json_int_t member_number(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static inline bool member_flag(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}
