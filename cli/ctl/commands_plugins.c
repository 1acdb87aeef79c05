/* rabbitmq-plugins' commands. warren loads no plugins: what it has built in is always enabled. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "lib/base/identity.h"
#include "lib/base/plugins.h"

#define MODES (WITH(ONLINE) | WITH(OFFLINE))

static bool is_named(const struct ctl *ctl, const char *name)
{
    return g_ptr_array_find_with_equal_func(ctl->arguments, name, g_str_equal, NULL);
}

static bool is_built_in(const char *name)
{
    const struct plugin *plugin = plugins;
    while (plugin->name && !g_str_equal(plugin->name, name))
        plugin++;
    return plugin->name;
}

static bool check_mode(struct ctl *ctl, bool is_online_usual)
{
    bool is_offline = ctl_flag(ctl, OPTION_OFFLINE);
    if (is_offline && ctl_flag(ctl, OPTION_ONLINE))
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: Cannot set both online and offline");
    return is_offline || !(is_online_usual || ctl_flag(ctl, OPTION_ONLINE)) || reach_node(ctl);
}

static bool check_built_in(struct ctl *ctl, int exit_status)
{
    for (unsigned number = 1; ctl_argument(ctl, number); number++) {
        if (!is_built_in(ctl_argument(ctl, number)))
            return ctl_fail(ctl, exit_status,
                            "plugin %s is not enabled, and cannot be: warren loads no plugins, and "
                            "does not have this one's work built in",
                            ctl_argument(ctl, number));
    }
    return true;
}

static bool refuse_to_disable(struct ctl *ctl, const char *name)
{
    return ctl_fail(ctl, EX_SOFTWARE,
                    "plugin %s cannot be disabled: its work is built into warren. To only add "
                    "plugins, use 'enable', or in Ansible new_only: true",
                    name);
}

static bool leave_unchanged(struct ctl *ctl)
{
    output_line(ctl, "Plugin configuration unchanged.");
    return true;
}

static bool enable(struct ctl *ctl)
{
    if (ctl->arguments->len == 0 && !ctl_flag(ctl, OPTION_ALL))
        return ctl_fail(ctl, EX_USAGE, "not enough arguments.");
    return check_mode(ctl, false) && check_built_in(ctl, EX_SOFTWARE) && leave_unchanged(ctl);
}

static bool disable(struct ctl *ctl)
{
    if (ctl->arguments->len == 0 && !ctl_flag(ctl, OPTION_ALL))
        return ctl_fail(ctl, EX_USAGE, "not enough arguments.");
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        if (ctl_flag(ctl, OPTION_ALL) || is_named(ctl, plugin->name))
            return refuse_to_disable(ctl, plugin->name);
    }
    return check_mode(ctl, false) && leave_unchanged(ctl);
}

static bool set(struct ctl *ctl)
{
    if (!check_mode(ctl, false) || !check_built_in(ctl, EX_SOFTWARE))
        return false;
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        if (!plugin->is_implicit && !is_named(ctl, plugin->name))
            return refuse_to_disable(ctl, plugin->name);
    }
    return leave_unchanged(ctl);
}

static bool is_enabled(struct ctl *ctl)
{
    if (!check_mode(ctl, true) || !check_built_in(ctl, EX_UNAVAILABLE))
        return false;
    output_template(ctl, ctl_argument(ctl, 2) ? "Plugins {1...} are enabled on node {node}"
                                              : "Plugin {1} is enabled on node {node}");
    return true;
}

static json_t *print_plugin(struct ctl *ctl, const struct plugin *plugin, bool is_running)
{
    if (ctl_flag(ctl, OPTION_MINIMAL)) {
        output_line(ctl, "%s", plugin->name);
        return json_pack("{ss}", "name", plugin->name);
    }
    output_line(ctl, "[%c%c] %-33s %s", plugin->is_implicit ? 'e' : 'E', is_running ? '*' : ' ',
                plugin->name, IDENTITY_RABBITMQ_VERSION);
    if (ctl_flag(ctl, OPTION_VERBOSE))
        output_line(ctl, "     Description: %s", plugin->description);
    return json_pack("{ss ss ss sb ss}", "name", plugin->name, "version", IDENTITY_RABBITMQ_VERSION,
                     "enabled", plugin->is_implicit ? "implicit" : "enabled", "running", is_running,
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
    if (!ctl_flag(ctl, OPTION_MINIMAL)) {
        output_banner(ctl, " Configured: E = explicitly enabled; e = implicitly enabled");
        output_banner(ctl, is_running ? " | Status: * = running on {node}\n |/"
                                      : " | Status: [failed to contact {node} - status not shown]"
                                        "\n |/");
    }
    json_t *shown = json_array();
    for (const struct plugin *plugin = plugins; plugin->name; plugin++) {
        if (g_regex_match(pattern, plugin->name, 0, NULL) &&
            !(plugin->is_implicit && ctl_flag(ctl, OPTION_ENABLED)))
            json_array_append_new(shown, print_plugin(ctl, plugin, is_running));
    }
    output_document(
        ctl, json_pack("{ssso}", "status", is_running ? "running" : "node_down", "plugins", shown));
    return ctl_recover(ctl);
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
        "Succeed for plugins that are built in, and fail for others",
        .options = MODES | WITH(ALL),
        .needs = NEEDS_NOTHING,
        .banner = "Enabling plugins on node {node}:\n{1...}",
        .run = enable,
    },
    {
        "disable",
        "[<plugin>...]",
        "Fail for plugins that are built in, and succeed for others",
        .options = MODES | WITH(ALL),
        .needs = NEEDS_NOTHING,
        .banner = "Disabling plugins on node {node}:\n{1...}",
        .run = disable,
    },
    {
        "set",
        "[<plugin>...]",
        "Succeed if these are exactly the plugins that are built in",
        .options = MODES,
        .needs = NEEDS_NOTHING,
        .banner = "Enabling plugins on node {node}:\n{1...}",
        .run = set,
    },
    {0},
};

const struct command_group plugin_commands = {"Plugins", TOOL_PLUGINS, commands};
