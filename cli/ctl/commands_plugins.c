/* rabbitmq-plugins' commands. warren loads no plugins: what it has built in is always enabled, if
 * only implicitly. Tools compare the explicit ones with what they want, so a list of those is kept.
 */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "lib/base/identity.h"
#include "lib/base/plugins.h"

#define LIST_FILE "enabled_plugins"
#define MODES (WITH(ONLINE) | WITH(OFFLINE))

static bool is_named(const struct ctl *ctl, const char *name)
{
    return g_ptr_array_find_with_equal_func(ctl->arguments, name, g_str_equal, NULL);
}

/* A set of plugins has a bit for each row of their table. This is empty unless it is built in. */
static unsigned set_of(const char *name)
{
    for (unsigned row = 0; plugins[row].name; row++) {
        if (g_str_equal(plugins[row].name, name))
            return 1U << row;
    }
    return 0;
}

static unsigned named_set(const struct ctl *ctl)
{
    unsigned named = 0;
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        if (ctl_flag(ctl, OPTION_ALL) || is_named(ctl, plugin->name))
            named |= set_of(plugin->name);
    }
    return named;
}

/* For after an attempt to reach the node. NULL unless it has a data directory on this machine. */
static char *list_path(const struct ctl *ctl)
{
    g_autofree char *usual = identity_data_dir(ctl->node);
    const char *data_dir = ctl->data_dir ? ctl->data_dir : usual;
    return !reach_is_remote(ctl) && g_file_test(data_dir, G_FILE_TEST_IS_DIR)
               ? g_build_filename(data_dir, LIST_FILE, NULL)
               : NULL;
}

/* The file is in RabbitMQ's form: [a,b]. */
static bool read_list(struct ctl *ctl, const char *path, unsigned *explicit)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    *explicit = 0;
    if (!path || !g_file_get_contents(path, &text, NULL, &failure))
        return !path || failure->code == G_FILE_ERROR_NOENT ||
               ctl_fail(ctl, EX_SOFTWARE, "%s", failure->message);
    g_auto(GStrv) names = g_strsplit_set(text, "[],. \n", 0);
    for (char **name = names; *name; name++)
        *explicit |= set_of(*name);
    return true;
}

static bool write_list(struct ctl *ctl, const char *path, unsigned explicit)
{
    g_autoptr(GString) text = g_string_new("[");
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        if (explicit & set_of(plugin->name))
            g_string_append_printf(text, "%s%s", text->len > 1 ? "," : "", plugin->name);
    }
    g_string_append(text, "].\n");
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents(path, text->str, -1, &failure) ||
           ctl_fail(ctl, EX_SOFTWARE, "%s", failure->message);
}

static bool check_mode(struct ctl *ctl, bool is_online_usual)
{
    bool is_offline = ctl_flag(ctl, OPTION_OFFLINE);
    if (is_offline && ctl_flag(ctl, OPTION_ONLINE))
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: Cannot set both online and offline");
    bool needs_node = !is_offline && (is_online_usual || ctl_flag(ctl, OPTION_ONLINE));
    /* A running node is what knows its data directory for certain. */
    return (is_offline && reach_is_remote(ctl)) || reach_node(ctl) ||
           (!needs_node && ctl_recover(ctl));
}

static bool check_built_in(struct ctl *ctl, int exit_status)
{
    for (unsigned number = 1; ctl_argument(ctl, number); number++) {
        if (!set_of(ctl_argument(ctl, number)))
            return ctl_fail(ctl, exit_status,
                            "plugin %s is not enabled, and cannot be: warren loads no plugins, and "
                            "does not have this one's work built in",
                            ctl_argument(ctl, number));
    }
    return true;
}

static bool change_list(struct ctl *ctl, unsigned added, unsigned removed)
{
    if (!check_mode(ctl, false))
        return false;
    g_autofree char *path = list_path(ctl);
    unsigned before = 0;
    if (!read_list(ctl, path, &before))
        return false;
    unsigned after = path ? (before & ~removed) | added : before;
    if (after != before && !write_list(ctl, path, after))
        return false;
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        if ((before | named_set(ctl)) & ~added & removed & set_of(plugin->name))
            output_line(ctl, "%s keeps running, implicitly enabled: its work is built into warren.",
                        plugin->name);
    }
    if (!path)
        output_line(ctl, "The node has no data directory here to keep the list of plugins in.");
    output_line(ctl, after == before ? "Plugin configuration unchanged."
                                     : "The list of explicitly enabled plugins has changed.");
    return true;
}

static bool check_some_named(struct ctl *ctl)
{
    return ctl->arguments->len > 0 || ctl_flag(ctl, OPTION_ALL) ||
           ctl_fail(ctl, EX_USAGE, "not enough arguments.");
}

static bool enable(struct ctl *ctl)
{
    return check_some_named(ctl) && check_built_in(ctl, EX_SOFTWARE) &&
           change_list(ctl, named_set(ctl), 0);
}

static bool disable(struct ctl *ctl)
{
    return check_some_named(ctl) && change_list(ctl, 0, named_set(ctl));
}

static bool set(struct ctl *ctl)
{
    return check_built_in(ctl, EX_SOFTWARE) && change_list(ctl, named_set(ctl), UINT_MAX);
}

static bool is_enabled(struct ctl *ctl)
{
    if (!check_mode(ctl, true) || !check_built_in(ctl, EX_UNAVAILABLE))
        return false;
    output_template(ctl, ctl_argument(ctl, 2) ? "Plugins {1...} are enabled on node {node}"
                                              : "Plugin {1} is enabled on node {node}");
    return true;
}

static json_t *print_plugin(struct ctl *ctl, const struct plugin *plugin, bool is_explicit,
                            bool is_running)
{
    if (ctl_flag(ctl, OPTION_MINIMAL)) {
        output_line(ctl, "%s", plugin->name);
        return json_pack("{ss}", "name", plugin->name);
    }
    output_line(ctl, "[%c%c] %-33s %s", is_explicit ? 'E' : 'e', is_running ? '*' : ' ',
                plugin->name, IDENTITY_RABBITMQ_VERSION);
    if (ctl_flag(ctl, OPTION_VERBOSE))
        output_line(ctl, "     Description: %s", plugin->description);
    return json_pack("{ss ss ss sb ss}", "name", plugin->name, "version", IDENTITY_RABBITMQ_VERSION,
                     "enabled", is_explicit ? "enabled" : "implicit", "running", is_running,
                     "description", plugin->description);
}

static bool list(struct ctl *ctl)
{
    ctl->item = ctl_argument(ctl, 1) ? ctl_argument(ctl, 1) : ".*";
    g_autoptr(GError) failure = NULL;
    g_autoptr(GRegex) pattern = g_regex_new(ctl->item, G_REGEX_RAW, 0, &failure);
    if (!pattern)
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: %s", failure->message);
    output_banner(ctl, "Listing plugins with pattern \"{item}\" ...");
    bool is_running = reach_node(ctl) && reach_state_is(ctl, "running");
    ctl_recover(ctl);
    g_autofree char *path = list_path(ctl);
    unsigned explicit = 0;
    if (!read_list(ctl, path, &explicit))
        return false;
    if (!ctl_flag(ctl, OPTION_MINIMAL)) {
        output_banner(ctl, " Configured: E = explicitly enabled; e = implicitly enabled");
        output_banner(ctl, is_running ? " | Status: * = running on {node}\n |/"
                                      : " | Status: [failed to contact {node} - status not shown]"
                                        "\n |/");
    }
    json_t *shown = json_array();
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        bool is_explicit = explicit & set_of(plugin->name);
        if (g_regex_match(pattern, plugin->name, 0, NULL) &&
            (is_explicit || !ctl_flag(ctl, OPTION_ENABLED) ||
             ctl_flag(ctl, OPTION_IMPLICITLY_ENABLED)))
            json_array_append_new(shown, print_plugin(ctl, plugin, is_explicit, is_running));
    }
    output_document(
        ctl, json_pack("{ssso}", "status", is_running ? "running" : "node_down", "plugins", shown));
    return true;
}

static const struct command commands[] = {
    {
        "list",
        "[<pattern>]",
        "List the RabbitMQ plugins whose work warren has built in",
        .options = WITH(ENABLED) | WITH(IMPLICITLY_ENABLED) | WITH(MINIMAL) | WITH(VERBOSE),
        .needs = NEEDS_NOTHING,
        .run = list,
    },
    {
        "is_enabled",
        "<plugin>...",
        "Fail unless these plugins are built in and the node is there",
        .options = MODES,
        .needs = NEEDS_NOTHING,
        .run = is_enabled,
    },
    {
        "enable",
        "[<plugin>...]",
        "List built-in plugins as explicitly enabled; fail for others",
        .options = MODES | WITH(ALL),
        .needs = NEEDS_NOTHING,
        .banner = "Enabling plugins on node {node}:\n{1...}",
        .run = enable,
    },
    {
        "disable",
        "[<plugin>...]",
        "Take plugins off that list; what is built in keeps running",
        .options = MODES | WITH(ALL),
        .needs = NEEDS_NOTHING,
        .banner = "Disabling plugins on node {node}:\n{1...}",
        .run = disable,
    },
    {
        "set",
        "[<plugin>...]",
        "Replace that list",
        .options = MODES,
        .needs = NEEDS_NOTHING,
        .banner = "Enabling plugins on node {node}:\n{1...}",
        .run = set,
    },
    {0},
};

const struct command_group plugin_commands = {"Plugins", TOOL_PLUGINS, commands};
