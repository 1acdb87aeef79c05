#include "lib/base/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

/* Removes quotes, or else a trailing comment. A # inside a word belongs to the value, so that a
 * password is never silently cut short. */
static char *bare_value(char *value, struct error *error)
{
    if (*value == '\'' || *value == '"') {
        char *closing = strchr(value + 1, *value);
        const char *after = closing ? g_strchug(closing + 1) : NULL;
        if (!after || (*after && *after != '#')) {
            error_set(error, "a value that starts with a quote must end with that quote");
            return NULL;
        }
        *closing = '\0';
        return value + 1;
    }
    for (char *at = value; *at; at++) {
        if (*at == '#' && (at == value || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            break;
        }
    }
    if (!*g_strchomp(value)) {
        error_set(error, "the value is missing");
        return NULL;
    }
    return value;
}

static bool parse_line(char *line, settings_visitor *visit, void *context, struct error *error)
{
    g_strstrip(line);
    if (!*line || *line == '#')
        return true;

    /* Errors quote the key, so it is the first word only: the rest might be a password. */
    size_t key_len = strcspn(line, " \t:=");
    char *equals = line + key_len + strspn(line + key_len, " \t");
    bool has_equals = *equals == '=';
    const char *key = line;
    line[key_len] = '\0';
    if (!*key)
        return error_set(error, "expected 'key = value'");
    if (!has_equals)
        return error_set(error, "%s: expected 'key = value'", key);

    const char *value = bare_value(g_strchug(equals + 1), error);
    return (value && visit(context, key, value, error)) || error_wrap(error, "%s", key);
}

bool settings_parse(const char *origin, struct slice text, settings_visitor *visit, void *context,
                    struct error *error)
{
    if (slice_starts_with(text, SLICE("\xef\xbb\xbf")))
        text = slice_from(text, 3);
    if (text.len == 0)
        return true;
    if (!g_utf8_validate_len((const char *)text.data, text.len, NULL))
        return error_set(error, "%s is not UTF-8 text: save it as UTF-8", origin);

    g_autofree char *copy = g_strndup((const char *)text.data, text.len);
    g_auto(GStrv) lines = g_regex_split_simple("\\r\\n|\\r|\\n", copy, G_REGEX_RAW, 0);
    for (size_t i = 0; lines[i]; i++) {
        if (!parse_line(lines[i], visit, context, error))
            return error_wrap(error, "%s:%zu", origin, i + 1);
    }
    return true;
}

bool settings_load(const char *path, settings_visitor *visit, void *context, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(error, "cannot read %s", path);
    g_autofree char *text = g_malloc(SETTINGS_MAX_FILE_BYTES + 1);
    size_t len = fread(text, 1, SETTINGS_MAX_FILE_BYTES + 1, file);
    bool readable = !ferror(file) || error_from_errno(error, "cannot read %s", path);
    (void)fclose(file);
    if (readable && len > SETTINGS_MAX_FILE_BYTES)
        return error_set(error, "%s is larger than %zu bytes", path, SETTINGS_MAX_FILE_BYTES);
    return readable && settings_parse(path, slice_of(text, len), visit, context, error);
}

bool settings_parse_choice(const char *value, const char *const *choices, unsigned *index,
                           struct error *error)
{
    for (unsigned i = 0; choices[i]; i++) {
        if (g_ascii_strcasecmp(value, choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    return error_set(error, "'%s' is not one of: %s", value, list);
}

bool settings_parse_bool(const char *value, bool *out, struct error *error)
{
    static const char *const choices[] = {"false", "true", "off", "on", NULL};
    unsigned index = 0;
    if (!settings_parse_choice(value, choices, &index, error))
        return false;
    *out = index % 2 == 1;
    return true;
}

bool settings_parse_number(const char *value, uint64_t min, uint64_t max, uint64_t *out,
                           struct error *error)
{
    return g_ascii_string_to_unsigned(value, 10, min, max, out, NULL) ||
           error_set(error, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, value, min,
                     max);
}

static uint64_t unit_in_bytes(const char *name)
{
    static const struct {
        const char *name;
        uint64_t bytes;
    } units[] = {
        {"", 1},
        {"B", 1},
        {"kB", 1000},
        {"MB", 1000000},
        {"GB", 1000000000},
        {"TB", 1000000000000},
        {"KiB", 1ULL << 10},
        {"MiB", 1ULL << 20},
        {"GiB", 1ULL << 30},
        {"TiB", 1ULL << 40},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strcasecmp(name, units[i].name) == 0)
            return units[i].bytes;
    }
    return 0;
}

bool settings_parse_size(const char *value, uint64_t min, uint64_t max, uint64_t *out,
                         struct error *error)
{
    char *rest;
    errno = 0;
    uint64_t count = g_ascii_strtoull(value, &rest, 10);
    bool overflows = errno == ERANGE;
    uint64_t unit = unit_in_bytes(rest + strspn(rest, " "));
    uint64_t bytes;
    if (!g_ascii_isdigit(*value) || unit == 0)
        return error_set(error, "'%s' is not a size such as 4096, 500MB or 2GiB", value);
    if (overflows || !g_uint64_checked_mul(&bytes, count, unit) || bytes < min || bytes > max)
        return error_set(error, "'%s' is not from %" PRIu64 " to %" PRIu64 " bytes", value, min,
                         max);
    *out = bytes;
    return true;
}
