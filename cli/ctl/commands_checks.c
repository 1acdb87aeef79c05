/* The health checks. One that fails exits with EX_UNAVAILABLE. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "cli/ctl/status.h"

#define IS_RUNNING "RabbitMQ on node %s is fully booted and running"
#define IS_NOT_RUNNING                                                                             \
    "RabbitMQ on node %s is not running or has not fully booted yet (check with is_booting)"

static bool ping(struct ctl *ctl)
{
    if (!reach_state_is(ctl, "running")) { /* as in RabbitMQ, a live process is enough then */
        output_line(ctl, "Ping succeeded");
        output_line(ctl, "No AMQP round trip: the application is %s",
                    member_text(ctl->status, "state"));
        return true;
    }
    json_auto_t *answer = call_ask(ctl, &ctl->command->call);
    if (!answer)
        return false;
    json_t *time_us = json_object_get(answer, "round_trip_us");
    output_line(ctl, "Ping succeeded");
    output_line(ctl, "AMQP round trip: %.3f ms", json_number_value(time_us) / 1000);
    output_member(ctl, "round_trip_us", json_incref(time_us));
    return true;
}

static bool check_running(struct ctl *ctl)
{
    if (!reach_state_is(ctl, "running"))
        return ctl_fail(ctl, EX_UNAVAILABLE, IS_NOT_RUNNING, ctl->node);
    output_line(ctl, IS_RUNNING, ctl->node);
    return true;
}

static bool is_running(struct ctl *ctl)
{
    bool is_so = reach_state_is(ctl, "running");
    output_line(ctl, is_so ? IS_RUNNING : IS_NOT_RUNNING, ctl->node);
    output_member(ctl, "result", json_boolean(is_so));
    return true;
}

static bool is_booting(struct ctl *ctl)
{
    bool is_so = reach_state_is(ctl, "booting");
    output_line(ctl, "RabbitMQ on node %s is %s", ctl->node,
                is_so ? "booting"
                      : "fully booted (check with is_running), stopped or has not started booting "
                        "yet");
    output_member(ctl, "result", json_boolean(is_so));
    return true;
}

static bool pass(struct ctl *ctl)
{
    if (!ctl_flag(ctl, OPTION_SILENT))
        output_template(ctl, ctl->command->done);
    return true;
}

static bool alarms(struct ctl *ctl)
{
    if (!reach_whole_status(ctl))
        return false;
    json_t *lines = status_alarm_lines(ctl->status, NULL);
    for (size_t i = 0; i < json_array_size(lines); i++)
        output_line(ctl, "%s", json_string_value(json_array_get(lines, i)));
    if (json_array_size(lines) == 0)
        output_template(ctl, ctl->command->done);
    output_member(ctl, json_array_size(lines) ? "local" : "alarms", lines);
    return true;
}

static bool check_alarms_of(struct ctl *ctl, const char *node)
{
    if (!reach_whole_status(ctl))
        return false;
    json_auto_t *lines = status_alarm_lines(ctl->status, node);
    if (json_array_size(lines) == 0)
        return pass(ctl);
    output_member(ctl, "local", json_incref(lines));
    g_autofree char *text = status_join(lines, NULL);
    return ctl_fail(ctl, EX_UNAVAILABLE, "%s", text);
}

static bool check_alarms(struct ctl *ctl)
{
    return check_alarms_of(ctl, NULL);
}

static bool check_local_alarms(struct ctl *ctl)
{
    return check_alarms_of(ctl, ctl->node);
}

/* `member` is "port" or "protocol". */
static bool check_listener(struct ctl *ctl, const char *member, const char *wanted)
{
    if (!reach_whole_status(ctl))
        return false;
    g_autofree char *present = status_join(json_object_get(ctl->status, "listeners"), member);
    g_auto(GStrv) list = g_strsplit(present, ", ", 0);
    if (!g_strv_contains((const char *const *)list, wanted))
        return ctl_fail(ctl, EX_UNAVAILABLE,
                        "No listener for %s %s is active on node %s. Found listeners for the "
                        "following %ss: %s",
                        member, wanted, ctl->node, member, present);
    output_line(ctl, "A listener for %s %s is running on node %s.", member, wanted, ctl->node);
    return true;
}

static bool check_port_listener(struct ctl *ctl)
{
    if (!g_ascii_string_to_unsigned(ctl_argument(ctl, 1), 10, 1, UINT16_MAX, NULL, NULL))
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: a port is a number from 1 to 65535");
    return check_listener(ctl, "port", ctl_argument(ctl, 1));
}

static bool check_protocol_listener(struct ctl *ctl)
{
    static const struct {
        const char *pattern, *protocol;
    } aliases[] = {
        {"^amqp0[-._]?9[-._]?1$", "amqp"},
        {"^amqps$", "amqp/ssl"},
        {"^(http1|http1\\.1|http_api|management|management_ui|ui)$", "http"},
        {"^prometheus$", "http/prometheus"},
    };
    g_autofree char *wanted = g_ascii_strdown(ctl_argument(ctl, 1), -1);
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
        if (g_regex_match_simple(aliases[i].pattern, wanted, G_REGEX_RAW, 0))
            return check_listener(ctl, "protocol", aliases[i].protocol);
    }
    return check_listener(ctl, "protocol", wanted);
}

static bool check_port_connectivity(struct ctl *ctl)
{
    if (!reach_whole_status(ctl))
        return false;
    json_t *listeners = json_object_get(ctl->status, "listeners");
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *listener = json_array_get(listeners, i);
        g_autofree char *host = reach_listener_host(ctl, listener);
        unsigned port = member_number(listener, "port");
        if (!http_can_connect(host, port, ctl->deadline_us))
            return ctl_fail(ctl, EX_UNAVAILABLE, "Connection to %s port %u (%s) of node %s failed",
                            host, port, member_text(listener, "protocol"), ctl->node);
    }
    g_autofree char *ports = status_join(listeners, "port");
    output_line(ctl, "Successfully connected to ports %s on node %s", ports, ctl->node);
    output_member(ctl, "listeners", json_incref(listeners));
    return true;
}

static bool check_by_api(struct ctl *ctl)
{
    return call_make(ctl, &ctl->command->call) && pass(ctl);
}

#define ASKING_FOR_ALARMS "Asking node {node} to report any local resource alarms ..."
#define NO_ALARMS "Node {node} reported no alarms, local or clusterwide"

static const struct command commands[] = {
    {
        "ping",
        NULL,
        "Have the node make an AMQP round trip, and show how long that took",
        .needs = NEEDS_NODE,
        .timeout_s = 60,
        .banner = "Will ping {node}. Timeout: {timeout}000 ms.",
        .run = ping,
        .call = {"POST", "node/ping"},
    },
    {
        "check_running",
        NULL,
        "Fail unless the application is running",
        .needs = NEEDS_NODE,
        .banner = "Checking if RabbitMQ is running on node {node} ...",
        .run = check_running,
    },
    {
        "is_running",
        NULL,
        "Say whether the application is running",
        .needs = NEEDS_NODE,
        .banner = "Asking node {node} for its status ...",
        .run = is_running,
    },
    {
        "is_booting",
        NULL,
        "Say whether it is starting",
        .needs = NEEDS_NODE,
        .banner = "Asking node {node} for its boot status ...",
        .run = is_booting,
    },
    {
        "alarms",
        NULL,
        "Show the memory and disk alarms",
        .banner = "Asking node {node} to report any known resource alarms ...",
        .run = alarms,
        .done = NO_ALARMS,
    },
    {
        "check_alarms",
        NULL,
        "Fail if any node has an alarm",
        .banner = ASKING_FOR_ALARMS,
        .run = check_alarms,
        .done = NO_ALARMS,
    },
    {
        "check_local_alarms",
        NULL,
        "Fail if this node has an alarm",
        .banner = ASKING_FOR_ALARMS,
        .run = check_local_alarms,
        .done = "Node {node} reported no local alarms",
    },
    {
        "check_port_listener",
        "<port>",
        "Fail unless the node listens on a port",
        .banner = "Asking node {node} if there's an active listener on port {1} ...",
        .run = check_port_listener,
    },
    {
        "check_protocol_listener",
        "<protocol>",
        "Fail unless it listens for amqp, amqps, http, https or prometheus",
        .banner = "Asking node {node} if there's an active listener for protocol {1} ...",
        .run = check_protocol_listener,
    },
    {
        "check_port_connectivity",
        NULL,
        "Fail unless each of its ports accepts a connection",
        .options = WITH(ADDRESS),
        .timeout_s = 30,
        .banner = "Testing TCP connections to all active listeners on node {node} ...",
        .run = check_port_connectivity,
    },
    {
        "check_virtual_hosts",
        NULL,
        "Fail unless every vhost is running",
        .banner = "Checking if all vhosts are running on node {node} ...",
        .run = check_by_api,
        .call = {.path = "health/checks/virtual-hosts"},
        .done = "Node {node} reported all vhosts as running",
    },
    {
        "node_health_check",
        NULL,
        "Fail on an alarm or a failed sync; for older probes",
        .banner = "Checking health of node {node} ...",
        .run = check_by_api,
        .call = {.path = "healthchecks/node"},
        .done = "Health check passed",
    },
    {
        "check_certificate_expiration",
        NULL,
        "Fail if a listener's certificate expires soon",
        .options = WITH(WITHIN) | WITH(TIME_UNIT),
        .banner = "Checking certificate expiration for all certificates on node {node} ...",
        .run = check_by_api,
        .call = {.path = "health/checks/certificate-expiration/{within}/{unit}"},
        .done = "No certificates are expiring within {within} {unit}.",
    },
    {0},
};

const struct command_group check_commands = {"Health checks", TOOL_CTL | TOOL_DIAGNOSTICS,
                                             commands};
