/* The commands that describe a node. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "cli/ctl/status.h"
#include "lib/base/identity.h"

static bool status(struct ctl *ctl)
{
    return reach_whole_status(ctl) && status_print(ctl);
}

static bool environment(struct ctl *ctl)
{
    json_t *settings = call_get(ctl, "node/environment");
    if (!settings)
        return false;
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at))
        output_line(ctl, "%s = %s", json_object_iter_key(at),
                    member_text(settings, json_object_iter_key(at)));
    output_document(ctl, settings);
    return true;
}

/* Runs other commands, a listing with all of its columns. */
static bool report_on(struct ctl *ctl, const char *names)
{
    const struct command *report = ctl->command;
    g_auto(GStrv) list = g_strsplit(names, " ", 0);
    bool ok = true;
    for (char **name = list; ok && *name; name++) {
        struct command command = *command_find(*name);
        command.listing.usual_columns = NULL;
        ctl->command = &command;
        putchar('\n');
        ok = command_run(ctl);
        ctl->command = report;
    }
    return ok;
}

/* Parameters are left out, because their values may hold passwords. */
static bool report(struct ctl *ctl)
{
    if (ctl->format != FORMAT_TABLE)
        return ctl_fail(ctl, EX_USAGE, "the requested formatter is not supported by this command");
    g_autoptr(GPtrArray) vhosts = call_names(ctl, "vhosts");
    bool ok = vhosts &&
              report_on(ctl, "status cluster_status environment list_connections list_channels");
    for (unsigned i = 0; ok && i < vhosts->len; i++) {
        ctl->given[OPTION_VHOST] = g_ptr_array_index(vhosts, i);
        ok = report_on(ctl, "list_queues list_exchanges list_bindings list_permissions "
                            "list_policies list_operator_policies list_vhost_limits");
    }
    return ok;
}

static bool version(struct ctl *ctl)
{
    const char *text = ctl->tools == TOOL_ALL ? WARREN_VERSION : IDENTITY_RABBITMQ_VERSION;
    output_line(ctl, "%s", text);
    output_document(ctl, json_pack("{ss}", "version", text));
    return true;
}

static bool server_version(struct ctl *ctl)
{
    if (!reach_whole_status(ctl))
        return false;
    output_line(ctl, "%s", member_text(ctl->status, "rabbitmq_version"));
    return true;
}

static bool listeners(struct ctl *ctl)
{
    if (!reach_whole_status(ctl))
        return false;
    status_print_listeners(ctl, json_object_get(ctl->status, "listeners"), false);
    output_member(ctl, "listeners", json_incref(json_object_get(ctl->status, "listeners")));
    return true;
}

static bool memory_breakdown(struct ctl *ctl)
{
    return reach_whole_status(ctl) && status_print_memory(ctl);
}

static const char *find_log_file(struct ctl *ctl)
{
    if (!reach_whole_status(ctl))
        return NULL;
    const char *path =
        json_string_value(json_array_get(json_object_get(ctl->status, "log_files"), 0));
    if (!path)
        ctl_fail(ctl, EX_UNAVAILABLE, "No log files configured on node %s", ctl->node);
    return path;
}

static bool log_location(struct ctl *ctl)
{
    const char *path = find_log_file(ctl);
    if (!path)
        return false;
    output_line(ctl, "%s", path);
    output_member(ctl, "paths", json_incref(json_object_get(ctl->status, "log_files")));
    return true;
}

static bool log_tail(struct ctl *ctl)
{
    if (reach_is_remote(ctl))
        return ctl_fail(ctl, EX_USAGE, "this command reads a file on the node's own machine");
    const char *path = find_log_file(ctl);
    if (!path)
        return false;
    g_autoptr(GError) failure = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, &failure);
    if (!file)
        return ctl_fail(ctl, EX_UNAVAILABLE, "%s", failure->message);
    const char *text = g_mapped_file_get_contents(file);
    size_t end = g_mapped_file_get_length(file);
    size_t start = end;
    for (int64_t left = ctl_number(ctl, OPTION_NUMBER); left > 0 && start > 0; left--) {
        const char *newline = memrchr(text, '\n', start - 1);
        start = newline ? (size_t)(newline - text) + 1 : 0;
    }
    while (start < end) {
        const char *newline = memchr(text + start, '\n', end - start);
        size_t len = newline ? (size_t)(newline - text) - start : end - start;
        output_line(ctl, "%.*s", (int)len, text + start);
        start += len + 1;
    }
    return true;
}

static const struct command commands[] = {
    {
        "status",
        NULL,
        "Show the node's versions, alarms, memory, totals and ports",
        .options = WITH(SIZE_UNIT),
        .needs = NEEDS_NODE,
        .banner = "Status of node {node} ...",
        .run = status,
    },
    {
        "environment",
        NULL,
        "Show the settings that the node was given, without secrets",
        .needs = NEEDS_NODE,
        .banner = "Application environment of node {node} ...",
        .run = environment,
    },
    {
        "report",
        NULL,
        "Show these and the cluster's status, and list everything but users and parameters",
        .timeout_s = 600,
        .banner = "Reporting server status of node {node} ...",
        .run = report,
    },
    {
        "version",
        NULL,
        "Show warren's version; under RabbitMQ's names, the one that it follows",
        .needs = NEEDS_NOTHING,
        .run = version,
    },
    {
        "server_version",
        NULL,
        "Show the RabbitMQ version that the node gives to clients",
        .needs = NEEDS_NODE,
        .banner = "Asking node {node} for its RabbitMQ version...",
        .run = server_version,
    },
    {
        "listeners",
        NULL,
        "Show the open ports",
        .banner = "Asking node {node} to report its protocol listeners ...",
        .run = listeners,
    },
    {
        "memory_breakdown",
        NULL,
        "Show what memory is used for",
        .options = WITH(SIZE_UNIT),
        .banner = "Reporting memory breakdown on node {node}...",
        .run = memory_breakdown,
    },
    {
        "log_location",
        NULL,
        "Show the log file's path",
        .options = WITH(ALL),
        .needs = NEEDS_NODE,
        .banner = "Log file location(s) on node {node} ...",
        .run = log_location,
    },
    {
        "log_tail",
        NULL,
        "Show the log file's last lines",
        .options = WITH(NUMBER),
        .needs = NEEDS_NODE,
        .banner = "Last {number} log lines on node {node} ...",
        .run = log_tail,
    },
    {0},
};

const struct command_group status_commands = {"Status", TOOL_CTL | TOOL_DIAGNOSTICS, commands};
