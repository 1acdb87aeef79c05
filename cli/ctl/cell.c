#include "cli/ctl/cell.h"

#include <stdbool.h>

#define AMQP_NAME "AMQP 0-9-1"

/* How nested values are written. */
struct notation {
    const char *open, *before_key, *after_key, *after_value, *close, *comma;
    bool quotes_strings;
};

static const struct notation notations[STYLE_COUNT] = {
    [STYLE_PLAIN] = {"#{", "", " => ", "", "}", ", ", false},
    [STYLE_AMQP_TABLE] = {"[", "{\"", "\",", "}", "]", ",", true},
    [STYLE_POLICY] = {"[", "{<<\"", "\">>, ", "}", "]", ", ", false},
    [STYLE_PAIRS] = {"[", "{'", "', ", "}", "]", ", ", false},
};

char *cell_dump(const json_t *value, size_t flags)
{
    flags |= JSON_COMPACT | JSON_ENCODE_ANY;
    g_autofree char *exact = json_dumps(value, flags);
    if (!strstr(exact, "000000") && !strstr(exact, "999999"))
        return g_steal_pointer(&exact);
    g_autofree char *rounded = json_dumps(value, flags | JSON_REAL_PRECISION(DBL_DIG));
    json_auto_t *reread = json_loads(rounded, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    return json_equal(reread, value) ? g_steal_pointer(&rounded) : g_steal_pointer(&exact);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson has limited the depth. */
static void append_value(GString *out, json_t *value, const struct notation *notation)
{
    if (json_is_array(value) || (json_is_object(value) && json_object_size(value) == 0)) {
        g_string_append_c(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            g_string_append(out, i ? notation->comma : "");
            append_value(out, json_array_get(value, i), notation);
        }
        g_string_append_c(out, ']');
    } else if (json_is_object(value)) {
        const char *lead = notation->open;
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            g_string_append_printf(out, "%s%s%s%s", lead, notation->before_key,
                                   json_object_iter_key(at), notation->after_key);
            append_value(out, json_object_iter_value(at), notation);
            g_string_append(out, notation->after_value);
            lead = notation->comma;
        }
        g_string_append(out, notation->close);
    } else if (json_is_string(value) && !notation->quotes_strings) {
        g_string_append_len(out, json_string_value(value), (gssize)json_string_length(value));
    } else {
        g_autofree char *text = cell_dump(value, JSON_SORT_KEYS);
        g_string_append(out, text);
    }
}

static json_t *triples_of(json_t *table) /* NOLINT(misc-no-recursion): likewise */
{
    static const char *const types[] = {
        [JSON_OBJECT] = "table", [JSON_ARRAY] = "array", [JSON_STRING] = "longstr",
        [JSON_INTEGER] = "long", [JSON_REAL] = "double", [JSON_TRUE] = "bool",
        [JSON_FALSE] = "bool",   [JSON_NULL] = "void",
    };
    json_t *triples = json_array();
    for (void *at = json_object_iter(table); at; at = json_object_iter_next(table, at)) {
        json_t *value = json_object_iter_value(at);
        json_array_append_new(
            triples, json_pack("[sso]", json_object_iter_key(at), types[json_typeof(value)],
                               json_is_object(value) ? triples_of(value) : json_incref(value)));
    }
    return triples;
}

static json_t *pairs_of(json_t *object)
{
    json_t *pairs = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_array_append_new(
            pairs, json_pack("[sO]", json_object_iter_key(at), json_object_iter_value(at)));
    return pairs;
}

static json_t *pid_of(const char *name)
{
    g_autoptr(GString) word = g_string_new(name);
    g_string_replace(word, " ", "", 0);
    return json_sprintf("<%s>", word->str);
}

char *cell_name_of_pid(const char *pid)
{
    if (!g_str_has_prefix(pid, "<") || !g_str_has_suffix(pid, ">"))
        return g_strdup(pid);
    GString *name = g_string_new_len(pid + 1, (gssize)strlen(pid) - 2);
    g_string_replace(name, "->", " -> ", 1);
    return g_string_free(name, false);
}

static bool is_amqp(const json_t *value, enum style style)
{
    return style == STYLE_PROTOCOL && g_strcmp0(json_string_value(value), AMQP_NAME) == 0;
}

json_t *cell_json(json_t *value, enum style style)
{
    if (value && style == STYLE_JSON_TEXT) {
        g_autofree char *text = cell_dump(value, JSON_SORT_KEYS);
        return json_string(text);
    }
    if (!value || json_is_null(value))
        return json_string("");
    if (style == STYLE_PID && json_is_string(value))
        return pid_of(json_string_value(value));
    if (is_amqp(value, style))
        return json_pack("[iii]", 0, 9, 1);
    if (style == STYLE_POLICY)
        return pairs_of(value);
    return style == STYLE_AMQP_TABLE ? triples_of(value) : json_incref(value);
}

void cell_text(GString *out, json_t *value, enum style style)
{
    if (is_amqp(value, style)) {
        g_string_append(out, "{0,9,1}");
    } else if (json_is_object(value) && notations[style].open) {
        append_value(out, value, &notations[style]);
    } else {
        json_auto_t *shown = cell_json(value, style);
        append_value(out, shown, &notations[STYLE_PLAIN]);
    }
}
