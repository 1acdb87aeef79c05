/* The commands that show a cluster, and change who belongs to it. */
#include "cli/ctl/command.h"
#include "cli/ctl/life.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "cli/ctl/status.h"

/* Takes `line`'s result, a string, for each member of the object. */
static void print_by_node(struct ctl *ctl, const char *title, json_t *by_node,
                          json_t *(*line)(const char *node, json_t *value))
{
    json_auto_t *lines = json_array();
    GList *nodes = NULL;
    for (void *at = json_object_iter(by_node); at; at = json_object_iter_next(by_node, at))
        nodes = g_list_insert_sorted(nodes, (void *)json_object_iter_key(at), (GCompareFunc)strcmp);
    for (const GList *node = nodes; node; node = node->next)
        json_array_append_new(lines, line(node->data, json_object_get(by_node, node->data)));
    g_list_free(nodes);
    if (by_node)
        status_print_section(ctl, title, "", lines);
}

static json_t *version_line(const char *node, json_t *version)
{
    return json_sprintf("%s: RabbitMQ %s as %s %s", node, member_text(version, "rabbitmq_version"),
                        member_text(version, "product_name"),
                        member_text(version, "product_version"));
}

static json_t *status_line(const char *node, json_t *status)
{
    return json_sprintf("Node: %s, status: %s", node, json_string_value(status));
}

static json_t *partition_line(const char *node, json_t *others)
{
    g_autofree char *names = status_join(others, NULL);
    return json_sprintf("Node %s cannot communicate with %s", node, names);
}

static json_t *etcd_line(const char *node, json_t *etcd)
{
    const char *reason = member_text(etcd, "reason");
    return json_sprintf("Node: %s, state: %s, highest revision seen: %" JSON_INTEGER_FORMAT "%s%s",
                        node, member_text(etcd, "state"), member_number(etcd, "revision"),
                        *reason ? ", reason: " : "", reason);
}

static void print_basics(struct ctl *ctl, json_t *cluster)
{
    static const char *const labels[][2] = {{"Cluster name", "cluster_name"},
                                            {"Partition handling", "partition_handling"},
                                            {"Waiting for", "waiting_for"}};
    output_line(ctl, "Basics");
    output_line(ctl, "%s", "");
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        if (json_object_get(cluster, labels[i][1]))
            output_line(ctl, "%s: %s", labels[i][0], member_text(cluster, labels[i][1]));
    }
    json_int_t total = 0;
    json_t *cores = json_object_get(cluster, "cpu_cores");
    for (void *at = json_object_iter(cores); at; at = json_object_iter_next(cores, at))
        total += json_integer_value(json_object_iter_value(at));
    output_line(ctl, "Total CPU cores available cluster-wide: %" JSON_INTEGER_FORMAT, total);
}

static void print_listeners(struct ctl *ctl, json_t *by_node)
{
    json_auto_t *all = json_array();
    for (void *at = json_object_iter(by_node); at; at = json_object_iter_next(by_node, at))
        json_array_extend(all, json_object_iter_value(at));
    status_print_title(ctl, "Listeners");
    status_print_listeners(ctl, all, json_object_size(by_node) > 1);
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

static void print_cluster(struct ctl *ctl, json_t *cluster)
{
    print_basics(ctl, cluster);
    status_print_section(ctl, "Disk Nodes", "", json_object_get(cluster, "disk_nodes"));
    if (json_array_size(json_object_get(cluster, "ram_nodes")))
        status_print_section(ctl, "RAM Nodes", "", json_object_get(cluster, "ram_nodes"));
    status_print_section(ctl, "Running Nodes", "", json_object_get(cluster, "running_nodes"));
    print_by_node(ctl, "Versions", json_object_get(cluster, "versions"), version_line);
    print_by_node(ctl, "Maintenance status", json_object_get(cluster, "maintenance_status"),
                  status_line);
    json_auto_t *alarms = status_alarm_lines(cluster, NULL);
    status_print_section(ctl, "Alarms", "", alarms);
    print_by_node(ctl, "Network Partitions", json_object_get(cluster, "partitions"),
                  partition_line);
    print_by_node(ctl, "Out of Service", json_object_get(cluster, "out_of_service"), status_line);
    print_by_node(ctl, "etcd", json_object_get(cluster, "etcd"), etcd_line);
    print_listeners(ctl, json_object_get(cluster, "listeners"));
}

static bool cluster_status(struct ctl *ctl)
{
    json_auto_t *cluster = call_get(ctl, "cluster");
    bool runs = reach_state_is(ctl, "running");
    json_t *flags = cluster && runs ? call_get(ctl, "feature-flags") : NULL;
    if (!cluster || (runs && !flags))
        return false;
    print_cluster(ctl, cluster);
    if (flags) {
        print_flags(ctl, flags);
        json_object_set_new(cluster, "feature_flags", flags);
    }
    output_document(ctl, json_incref(cluster));
    return true;
}

static bool await_online_nodes(struct ctl *ctl)
{
    guint64 wanted = 0;
    if (!g_ascii_string_to_unsigned(ctl_argument(ctl, 1), 10, 1, INT_MAX, &wanted, NULL))
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: the count must be a positive number");
    do {
        json_auto_t *cluster = call_get(ctl, "cluster");
        if (!cluster || json_array_size(json_object_get(cluster, "running_nodes")) >= wanted)
            return cluster;
    } while (ctl_pause_long(ctl));
    return false;
}

/* Several nodes on this machine cannot all have the usual port, so such a one is asked for its. */
static char *locate(const struct ctl *ctl, const char *node)
{
    struct ctl other = {.command = ctl->command,
                        .given[OPTION_NODE] = node,
                        .timeout_s = ctl->timeout_s,
                        .deadline_us = ctl->deadline_us};
    char *place = NULL;
    if (reach_node(&other) && g_str_equal(other.node, node) && reach_whole_status(&other)) {
        const json_t *listeners = json_object_get(other.status, "listeners");
        for (size_t i = 0; i < json_array_size(listeners) && !place; i++) {
            const json_t *listener = json_array_get(listeners, i);
            g_autofree char *host = reach_listener_host(&other, listener);
            if (g_str_equal(member_text(listener, "protocol"), "clustering"))
                place = g_strdup_printf("%s:%" JSON_INTEGER_FORMAT, host,
                                        member_number(listener, "port"));
        }
    }
    ctl_finish(&other);
    return place ? place : g_strdup(node);
}

static bool ask_to_join(struct ctl *ctl, const char *node)
{
    g_autofree char *place = locate(ctl, node);
    ctl->item = place;
    return call_make(ctl, &(struct call){"POST", "node/join",
                                         ctl_flag(ctl, OPTION_RAM) ? "member={item} type=ram"
                                                                   : "member={item} type=disc"});
}

static bool join_cluster(struct ctl *ctl)
{
    if (ctl_flag(ctl, OPTION_RAM) && ctl_flag(ctl, OPTION_DISC))
        return ctl_fail(ctl, EX_USAGE, "The node type must be either disc or ram.");
    g_autofree char *node = ctl_full_name(ctl, ctl_argument(ctl, 1));
    if (g_str_equal(node, ctl->node))
        return ctl_fail(ctl, EX_USAGE, "cannot cluster node with itself: %s", node);
    if (!reach_state_is(ctl, "running"))
        return ask_to_join(ctl, node);

    json_auto_t *cluster = call_get(ctl, "cluster");
    if (names_include(json_object_get(cluster, "disk_nodes"), node) ||
        names_include(json_object_get(cluster, "ram_nodes"), node)) {
        output_line(ctl, "The node is already a member of this cluster");
        return true;
    }
    if (json_object_get(cluster, "etcd"))
        return ctl_fail(ctl, EX_UNAVAILABLE, "node %s is in another cluster; reset it first",
                        ctl->node);
    if (!cluster || !life_stop_app(ctl))
        return false;
    bool has_joined = ask_to_join(ctl, node);
    g_autofree char *failure = g_steal_pointer(&ctl->failure);
    int exit_status = ctl->exit_status;
    ctl_recover(ctl);
    return life_start_app(ctl) && (has_joined || ctl_fail(ctl, exit_status, "%s", failure));
}

static bool forget_cluster_node(struct ctl *ctl)
{
    g_autofree char *node = ctl_full_name(ctl, ctl_argument(ctl, 1));
    ctl->item = node;
    return command_call(ctl);
}

static const struct command commands[] = {
    {
        "cluster_status",
        NULL,
        "Show the nodes, alarms, partitions and etcd, or what a starting node waits for",
        .needs = NEEDS_STARTED,
        .banner = "Cluster status of node {node} ...",
        .run = cluster_status,
    },
    {
        "join_cluster",
        "<member>",
        "Delete this node's data and join the cluster of name@host, or name@host:port",
        .options = WITH(DISC) | WITH(RAM),
        .needs = NEEDS_NODE,
        .banner = "Clustering node {node} with {1}",
        .run = join_cluster,
    },
    {
        "forget_cluster_node",
        "<member>",
        "Remove a stopped node from the cluster; its replicas are rebuilt elsewhere",
        .banner = "Removing node {1} from the cluster",
        .run = forget_cluster_node,
        .call = {"DELETE", "cluster/nodes/{item}"},
    },
    {
        "change_cluster_node_type",
        "<type>",
        "After stop_app, make this a disc or a ram node",
        .needs = NEEDS_STOPPED,
        .banner = "Turning {node} into a {1} node",
        .call = {"PUT", "node/type", "type={1}", .refusal = {400, EX_USAGE}},
    },
    {
        "await_online_nodes",
        "<count>",
        "Wait until that many nodes of the cluster run",
        .timeout_s = 300,
        .banner = "Will wait for at least {1} nodes to join the cluster of {node}. Timeout: "
                  "{timeout} seconds.",
        .run = await_online_nodes,
    },
    {
        "reseed_etcd",
        NULL,
        "Refill a wiped or restored etcd from this disc node's copy",
        .options = WITH(FORCE_RESEED),
        .needs = NEEDS_STARTED,
        .banner = "Reseeding etcd from node {node} ...",
        .call = {"POST", "cluster/reseed", "force:={force}"},
    },
    {0},
};

const struct command_group cluster_commands = {"Cluster", TOOL_CTL | TOOL_DIAGNOSTICS, commands};
