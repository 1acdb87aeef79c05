#include "lib/base/settings.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

struct loading {
    settings_visitor *visit;
    void *context;
    unsigned depth; /* of includes */
};

static bool load_all(struct loading loading, const char *pattern, struct error *error);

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

/* Replaces each $(VARIABLE), between quotes too, as RabbitMQ does. */
static bool substitute(GString *value, bool *has_any, struct error *error)
{
    for (const char *start = value->str; (start = strstr(start, "$("));) {
        size_t len = strspn(start + 2, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
        if (len == 0 || start[2 + len] != ')') {
            start += 2;
            continue;
        }
        g_autofree char *name = g_strndup(start + 2, len);
        const char *text = g_getenv(name);
        if (!text)
            return error_set(error, "the environment variable %s is not set", name);
        gssize at = start - value->str;
        g_string_insert(g_string_erase(value, at, (gssize)len + 3), at, text);
        if (value->len > SETTINGS_MAX_FILE_BYTES)
            return error_set(error, "the value is longer than %zu bytes", SETTINGS_MAX_FILE_BYTES);
        start = value->str + at + strlen(text);
        *has_any = true;
    }
    return true;
}

static bool visit_setting(struct loading loading, struct settings_entry entry, const char *key,
                          char *text, struct error *error)
{
    const char *written = bare_value(text, error);
    if (!written)
        return false;
    g_autoptr(GString) value = g_string_new(written);
    if (!substitute(value, &entry.uses_environment, error))
        return false;
    g_autoptr(GString) plain_key = g_string_new(key);
    g_string_replace(plain_key, "\\.", ".", 0);
    entry.key = plain_key->str;
    entry.value = value->str;
    return loading.visit(loading.context, &entry, error);
}

/* Text that was copied from a web page has these. Between quotes they are kept. */
static void replace_no_break_spaces(char *line)
{
    for (char *at = line; *at && *at != '\'' && *at != '"'; at++) {
        if (at[0] == '\xc2' && at[1] == '\xa0')
            at[0] = at[1] = ' ';
    }
}

/* NOLINTBEGIN(misc-no-recursion): includes are bounded by SETTINGS_MAX_INCLUDE_DEPTH */
static bool include(struct loading loading, const char *origin, char *text, struct error *error)
{
    const char *pattern = bare_value(text, error);
    if (!pattern)
        return false;
    if (++loading.depth > SETTINGS_MAX_INCLUDE_DEPTH)
        return error_set(error, "includes are more than %d deep", SETTINGS_MAX_INCLUDE_DEPTH);
    g_autofree char *folder = g_path_get_dirname(origin);
    g_autofree char *beside = g_build_filename(folder, pattern, NULL);
    return load_all(loading, g_path_is_absolute(pattern) ? pattern : beside, error);
}

static bool parse_line(struct loading loading, struct settings_entry place, char *line,
                       struct error *error)
{
    replace_no_break_spaces(line);
    g_strstrip(line);
    if (!*line || *line == '#')
        return true;
    if (strchr("[{%", *line))
        return error_set(error, "expected 'key = value', not Erlang terms or [sections]");

    /* Errors quote the key, so it is the first word only: the rest might be a password. */
    size_t key_len = strcspn(line, " \t:=");
    char *rest = line + key_len + strspn(line + key_len, " \t");
    char next = *rest;
    bool has_gap = rest > line + key_len;
    line[key_len] = '\0';
    if (key_len == 0)
        return error_set(error, "expected 'key = value'");
    if (next != '=' && has_gap && g_str_equal(line, "include"))
        return include(loading, place.origin, rest, error);
    if (next != '=')
        return error_set(error, "%.200s: expected 'key = value'", line);
    return visit_setting(loading, place, line, g_strchug(rest + 1), error) ||
           error_wrap(error, "%.200s", line);
}

static bool parse(struct loading loading, const char *origin, struct slice text,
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
        if (!parse_line(loading, (struct settings_entry){.origin = origin, .line = i + 1}, lines[i],
                        error))
            return error_wrap(error, "%s:%zu", origin, i + 1);
    }
    return true;
}

static bool load(struct loading loading, const char *path, struct error *error)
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
    return readable && parse(loading, path, slice_of(text, len), error);
}

/* The pattern for a folder's *.conf. */
static char *pattern_in(const char *folder)
{
    GString *pattern = g_string_new(NULL);
    for (const char *at = folder; *at; at++)
        g_string_append_printf(pattern, strchr("*?[\\", *at) ? "\\%c" : "%c", *at);
    return g_string_free(g_string_append(pattern, "/*.conf"), FALSE);
}

static int is_fatal(const char *folder G_GNUC_UNUSED, int code)
{
    return code != ENOENT;
}

static bool load_all(struct loading loading, const char *pattern, struct error *error)
{
    bool is_folder = g_file_test(pattern, G_FILE_TEST_IS_DIR);
    if (!is_folder && (!strpbrk(pattern, "*?[") || g_file_test(pattern, G_FILE_TEST_EXISTS)))
        return load(loading, pattern, error);
    g_autofree char *inside = is_folder ? pattern_in(pattern) : NULL;
    glob_t found;
    int status = glob(inside ?: pattern, 0, is_fatal, &found);
    bool loaded =
        status == 0 || status == GLOB_NOMATCH || error_from_errno(error, "cannot list %s", pattern);
    for (size_t i = 0; loaded && i < found.gl_pathc; i++)
        loaded = load(loading, found.gl_pathv[i], error);
    globfree(&found);
    return loaded;
}
/* NOLINTEND(misc-no-recursion) */

bool settings_parse(const char *origin, struct slice text, settings_visitor *visit, void *context,
                    struct error *error)
{
    return parse((struct loading){visit, context, 0}, origin, text, error);
}

bool settings_load(const char *path, settings_visitor *visit, void *context, struct error *error)
{
    return load((struct loading){visit, context, 0}, path, error);
}

bool settings_load_all(const char *pattern, settings_visitor *visit, void *context,
                       struct error *error)
{
    return load_all((struct loading){visit, context, 0}, pattern, error);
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

/* 0 if it is not a unit. */
static uint64_t unit_in_bytes(const char *name)
{
    static const char prefixes[] = "kmgtp";
    const char *prefix = *name ? strchr(prefixes, g_ascii_tolower(*name)) : NULL;
    uint64_t bytes = 1;
    if (prefix) {
        bool is_binary = g_ascii_tolower(name[1]) == 'i';
        name += 1 + is_binary;
        for (const char *step = prefixes; step <= prefix; step++)
            bytes *= is_binary ? 1024 : 1000;
    }
    return !*name || g_ascii_strcasecmp(name, "B") == 0 ? bytes : 0;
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
