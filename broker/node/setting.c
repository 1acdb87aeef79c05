#include "broker/node/setting.h"

#include "lib/base/settings.h"

#include <inttypes.h>

bool set_bool(void *member, const struct assignment *assignment, struct error *error)
{
    return settings_parse_bool(assignment->value, member, error);
}

bool set_flag(void *member, const struct assignment *assignment, struct error *error)
{
    bool is_on = false;
    bool parsed = settings_parse_bool(assignment->value, &is_on, error);
    *(enum flag *)member = is_on ? FLAG_TRUE : FLAG_FALSE;
    return parsed;
}

bool set_number(void *member, const struct assignment *assignment, struct error *error)
{
    const struct setting *setting = assignment->setting;
    return settings_parse_number(assignment->value, setting->min, setting->max, member, error);
}

bool set_size(void *member, const struct assignment *assignment, struct error *error)
{
    const struct setting *setting = assignment->setting;
    return settings_parse_size(assignment->value, setting->min, setting->max, member, error);
}

bool set_choice(void *member, const struct assignment *assignment, struct error *error)
{
    return settings_parse_choice(assignment->value, assignment->setting->choices, member, error);
}

bool set_text(void *member, const struct assignment *assignment, struct error *error)
{
    const struct setting *setting = assignment->setting;
    uint64_t min = setting->max ? setting->min : 1;
    uint64_t max = setting->max ? setting->max : UINT8_MAX;
    size_t len = strlen(assignment->value);
    if (len < min || len > max)
        return error_set(error, "the value must be %" PRIu64 " to %" PRIu64 " bytes long", min,
                         max);
    char **text = member;
    g_free(*text);
    *text = g_strdup(assignment->value);
    return true;
}

bool set_pattern(void *member, const struct assignment *assignment, struct error *error)
{
    g_autoptr(GRegex) pattern = g_regex_new(assignment->value, 0, 0, NULL);
    return pattern ? set_text(member, assignment, error)
                   : error_set(error, "'%s' is not a regular expression", assignment->value);
}

bool set_ip(void *member, const struct assignment *assignment, struct error *error)
{
    return (g_hostname_is_ip_address(assignment->value) ||
            error_set(error, "'%s' is not an IP address", assignment->value)) &&
           set_text(member, assignment, error);
}

bool add_item(void *member, const struct assignment *assignment, struct error *error)
{
    const char *const *choices = assignment->setting->choices;
    unsigned index = 0;
    if (choices && !settings_parse_choice(assignment->value, choices, &index, error))
        return false;
    g_tree_insert(*(GTree **)member, g_strdup(assignment->name),
                  g_strdup(choices ? choices[index] : assignment->value));
    return true;
}

/* Shorter names go first, so that 2 comes before 10. */
static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    int longer_by = (int)strlen(a) - (int)strlen(b);
    return longer_by ? longer_by : strcmp(a, b);
}

GTree *setting_list_new_full(GDestroyNotify free_value)
{
    return g_tree_new_full(compare_names, NULL, g_free, free_value);
}

GTree *setting_list_new(void)
{
    return setting_list_new_full(g_free);
}

GStrv setting_list_values(GTree *list)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    for (GTreeNode *node = g_tree_node_first(list); node; node = g_tree_node_next(node))
        g_strv_builder_add(values, g_tree_node_value(node));
    return g_tree_nnodes(list) > 0 ? g_strv_builder_end(values) : NULL;
}
