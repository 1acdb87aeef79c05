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

static json_t *describe_cluster(const struct ctl *ctl, json_t *name, json_t *flags)
{
    const char *node = ctl->node;
    json_t *own = ctl->status;
    bool is_drained = json_is_true(json_object_get(own, "is_under_maintenance"));
    return json_pack("{sO* s[s] s[] s[s] s{s{ssssssss}} s{sO*} s{ss} sO* s{} s{sO*} sO}",
                     "cluster_name", json_object_get(name, "name"), "disk_nodes", node, "ram_nodes",
                     "running_nodes", node, "versions", node, "rabbitmq_name", "RabbitMQ",
                     "rabbitmq_version", member_text(own, "rabbitmq_version"), "product_name",
                     member_text(own, "product_name"), "product_version",
                     member_text(own, "product_version"), "cpu_cores", node,
                     json_object_get(own, "cpu_cores"), "maintenance_status", node,
                     is_drained ? "marked for maintenance" : "not under maintenance", "alarms",
                     json_object_get(own, "alarms"), "partitions", "listeners", node,
                     json_object_get(own, "listeners"), "feature_flags", flags);
}

static void print_one(struct ctl *ctl, const char *title, json_t *line)
{
    json_auto_t *lines = json_pack("[o*]", line);
    status_print_section(ctl, title, "", lines);
}

static void print_flags(struct ctl *ctl, const json_t *flags)
{
    json_auto_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(flags); i++) {
        const json_t *flag = json_array_get(flags, i);
        json_array_append_new(lines, json_sprintf("Flag: %s, state: %s", member_text(flag, "name"),
                                                  member_text(flag, "state")));
    }
    status_print_section(ctl, "Feature flags", "", lines);
}

static bool cluster_status(struct ctl *ctl)
{
    json_auto_t *name = reach_whole_status(ctl) ? call_get(ctl, "cluster-name") : NULL;
    json_auto_t *flags = name ? call_get(ctl, "feature-flags") : NULL;
    if (!flags)
        return false;
    json_t *cluster = describe_cluster(ctl, name, flags);
    json_auto_t *alarms = status_alarm_lines(ctl);
    const char *node = ctl->node;
    output_line(ctl, "Basics");
    output_line(ctl, "%s", "");
    output_line(ctl, "Cluster name: %s", member_text(cluster, "cluster_name"));
    output_line(ctl, "Total CPU cores available cluster-wide: %d",
                (int)json_integer_value(json_object_get(ctl->status, "cpu_cores")));
    print_one(ctl, "Disk Nodes", json_string(node));
    print_one(ctl, "Running Nodes", json_string(node));
    print_one(ctl, "Versions",
              json_sprintf("%s: RabbitMQ %s as %s %s", node,
                           member_text(ctl->status, "rabbitmq_version"),
                           member_text(ctl->status, "product_name"),
                           member_text(ctl->status, "product_version")));
    print_one(ctl, "Maintenance status",
              json_sprintf("Node: %s, status: %s", node,
                           member_text(json_object_get(cluster, "maintenance_status"), node)));
    status_print_section(ctl, "Alarms", "", alarms);
    print_one(ctl, "Network Partitions", NULL);
    status_print_title(ctl, "Listeners");
    status_print_listeners(ctl);
    print_flags(ctl, flags);
    output_document(ctl, cluster);
    return true;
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
    g_autoptr(GPtrArray) vhosts = call_names(ctl, "vhosts", 0);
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
    status_print_listeners(ctl);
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
        "cluster_status",
        NULL,
        "Show the cluster's name, nodes, alarms and feature flags",
        .banner = "Cluster status of node {node} ...",
        .run = cluster_status,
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
        "Show all of these, and list everything but users and parameters",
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
