#include "cli/ctl/template.h"

#include "cli/ctl/command.h"

#include <inttypes.h>

static char *join_arguments(const struct ctl *ctl, unsigned first)
{
    GString *text = g_string_new(NULL);
    for (unsigned number = first; ctl_argument(ctl, number); number++)
        g_string_append_printf(text, "%s%s", number > first ? ", " : "", ctl_argument(ctl, number));
    return g_string_free(text, false);
}

/* NULL if it is not given. */
static char *value_of(const struct ctl *ctl, const char *name)
{
    if (g_ascii_isdigit(*name)) {
        unsigned number = g_ascii_digit_value(*name);
        return name[1] ? join_arguments(ctl, number) : g_strdup(ctl_argument(ctl, number));
    }
    if (g_str_equal(name, "node"))
        return g_strdup(ctl->node);
    if (g_str_equal(name, "item"))
        return g_strdup(ctl->item);
    if (g_str_equal(name, "timeout"))
        return g_strdup_printf("%" PRId64, ctl->timeout_s);
    enum option option = option_find(COMMON_OPTIONS | ctl->command->options, name);
    g_assert(option < OPTION_COUNT);
    return g_strdup(ctl_option(ctl, option));
}

struct filling {
    bool is_path;
    bool has_absent, has_empty;
};

static char *fill(const struct ctl *ctl, const char *template, struct filling *filling)
{
    GString *text = g_string_new(NULL);
    const char *open;
    while ((open = strchr(template, '{'))) {
        g_string_append_len(text, template, open - template);
        template = strchr(open, '}') + 1;
        g_autofree char *name = g_strndup(open + 1, template - open - 2);
        g_autofree char *value = value_of(ctl, name);
        if (!value)
            filling->has_absent = true;
        else if (!*value)
            filling->has_empty = true;
        else if (filling->is_path)
            g_string_append_uri_escaped(text, value, NULL, false);
        else
            g_string_append(text, value);
    }
    return g_string_free(g_string_append(text, template), false);
}

char *template_text(const struct ctl *ctl, const char *template)
{
    return fill(ctl, template, &(struct filling){0});
}

char *template_path(struct ctl *ctl, const char *template)
{
    struct filling filling = {.is_path = true};
    g_autofree char *path = fill(ctl, template, &filling);
    if (!filling.has_empty)
        return g_steal_pointer(&path);
    ctl_fail(ctl, EX_DATAERR, "Bad argument: a name cannot be an empty string");
    return NULL;
}

static bool add_member(struct ctl *ctl, json_t *body, const char *member)
{
    g_autofree char *name = g_strndup(member, strcspn(member, ":="));
    struct filling filling = {0};
    g_autofree char *text = fill(ctl, strchr(member, '=') + 1, &filling);
    if (filling.has_absent)
        return true;
    if (!g_utf8_validate(text, -1, NULL))
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: the %s is not valid UTF-8", name);

    json_error_t error = {0};
    json_t *value =
        member[strlen(name)] == ':' ? json_loads(text, JSON_DECODE_ANY, &error) : json_string(text);
    if (!value) /* jansson's text quotes the input, which may hold a secret */
        return ctl_fail(ctl, EX_UNAVAILABLE,
                        "Could not parse JSON document: the %s goes wrong at byte %d", name,
                        error.position);
    json_object_set_new(body, name, value);
    return true;
}

char *template_body(struct ctl *ctl, const char *template)
{
    g_auto(GStrv) members = g_strsplit(template, " ", 0);
    json_auto_t *body = json_object();
    for (char **member = members; *member; member++) {
        if (!add_member(ctl, body, *member))
            return NULL;
    }
    return json_dumps(body, JSON_COMPACT);
}
