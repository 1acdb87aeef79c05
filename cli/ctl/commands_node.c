/* The commands that stop and start a node, and wait for it. */
#include "cli/ctl/command.h"
#include "cli/ctl/life.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "lib/net/control_socket.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* A process that has ended counts as gone even before its parent has noticed. */
static bool is_alive(int pid)
{
    int fd = pidfd_open(pid, 0);
    if (fd < 0)
        return errno != ESRCH && (kill(pid, 0) == 0 || errno == EPERM);
    bool has_ended = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
    close(fd);
    return !has_ended;
}

static bool await_end_of(struct ctl *ctl, int pid)
{
    while (pid > 0 && is_alive(pid)) {
        if (!ctl_pause(ctl))
            return false;
    }
    return true;
}

/* Until the node has come to rest, in another state than that one if it is given. */
static bool await_rest(struct ctl *ctl, const char *left)
{
    while (reach_status(ctl)) {
        if (!reach_state_is(ctl, "booting") && !reach_state_is(ctl, "stopping") &&
            !(left && reach_state_is(ctl, left)))
            return true;
        if (!ctl_pause(ctl))
            return false;
    }
    return false;
}

/* Sets *pid to 0 if the file is absent or empty. */
static bool read_pid(struct ctl *ctl, const char *path, int *pid)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    int64_t number = 0;
    if (!g_file_get_contents(path, &text, NULL, &failure) && failure->code != G_FILE_ERROR_NOENT)
        return ctl_fail(ctl, EX_SOFTWARE, "could not read pid: %s", failure->message);
    if (text && *g_strstrip(text) && !g_ascii_string_to_signed(text, 10, 1, INT_MAX, &number, NULL))
        return ctl_fail(ctl, EX_SOFTWARE, "garbage in pid file %s", path);
    *pid = (int)number;
    return true;
}

/* The number that the node's process has here; 0 if it is in another container. */
static int find_process(const struct ctl *ctl)
{
    struct ucred peer = {0};
    int fd = ctl->data_dir ? control_socket_connect(ctl->data_dir, &(struct error){0}) : -1;
    if (fd >= 0) {
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
        close(fd);
    }
    return peer.pid;
}

static bool halt(struct ctl *ctl, bool waits)
{
    int pid = find_process(ctl);
    if (!call_make(ctl, &(struct call){"POST", "node/stop", .header = "Connection: close"}))
        return false;
    while (waits && pid == 0 && reach_status(ctl) && ctl_pause(ctl))
        continue;
    if (ctl->failure && ctl->exit_status == EX_TEMPFAIL)
        return false;
    return ctl_recover(ctl) && (!waits || await_end_of(ctl, pid));
}

static bool stop(struct ctl *ctl)
{
    const char *pid_file = ctl_argument(ctl, 1);
    int pid = 0;
    if (pid_file && !read_pid(ctl, pid_file, &pid))
        return false;
    if (!reach_node(ctl)) {
        if (!ctl_flag(ctl, OPTION_IDEMPOTENT) || !reach_found_nobody(ctl))
            return false;
        output_template(ctl, "Node {node} is no longer running");
        return ctl_recover(ctl);
    }
    output_banner(ctl, pid_file ? "Stopping and halting node {node} (will monitor pid file {1}) ..."
                                : "Stopping and halting node {node} ...");
    return halt(ctl, true) && await_end_of(ctl, pid);
}

static bool shut_down(struct ctl *ctl)
{
    if (!ctl_flag(ctl, OPTION_WAIT))
        return halt(ctl, false);
    if (!reach_whole_status(ctl))
        return false;
    g_autofree char *pid = json_dumps(json_object_get(ctl->status, "pid"), JSON_ENCODE_ANY);
    ctl->item = pid;
    output_banner(ctl, "Shutting down RabbitMQ node {node} running at PID {item}\n"
                       "Waiting for PID {item} to terminate");
    if (!halt(ctl, true))
        return false;
    output_template(ctl, "RabbitMQ node {node} running at PID {item} successfully shut down");
    return true;
}

bool life_stop_app(struct ctl *ctl)
{
    return call_make(ctl, &(struct call){"POST", "node/stop-app"}) && await_rest(ctl, "running");
}

bool life_start_app(struct ctl *ctl)
{
    if (!call_make(ctl, &(struct call){"POST", "node/start-app"}) || !await_rest(ctl, NULL))
        return false;
    return reach_state_is(ctl, "running") ||
           ctl_fail(ctl, EX_UNAVAILABLE, "node %s cannot start: %s", ctl->node,
                    member_text(ctl->status, "start_error"));
}

/* pid is the node's process, or 0. */
static bool await_running(struct ctl *ctl, int pid)
{
    while (!reach_node(ctl) || !reach_state_is(ctl, "running")) {
        if (ctl->exit_status == EX_USAGE || ctl->was_turned_away)
            return false;
        if (pid > 0 && !is_alive(pid))
            return ctl_fail(ctl, EX_UNAVAILABLE, "process %d is not running.", pid);
        if (!ctl_pause(ctl))
            return false;
    }
    return ctl_recover(ctl);
}

static bool await_startup(struct ctl *ctl)
{
    return await_running(ctl, 0);
}

static bool wait_for_process(struct ctl *ctl)
{
    const char *pid_file = ctl_argument(ctl, 1);
    if (!pid_file == !ctl->given[OPTION_PID])
        return ctl_fail(ctl, EX_USAGE, "give either a pid file or --pid");
    int pid = pid_file ? 0 : (int)ctl_number(ctl, OPTION_PID);
    if (pid_file)
        output_banner(ctl, "Waiting for pid file '{1}' to appear");
    /* A file that names a dead process is left from an earlier run. */
    while (pid_file && (pid == 0 || !is_alive(pid))) {
        if (!ctl_pause(ctl) || !read_pid(ctl, pid_file, &pid))
            return false;
    }
    output_banner(ctl, "Waiting for applications to start on node '{node}'");
    if (!await_running(ctl, pid))
        return false;
    output_banner(ctl, "Applications 'rabbit_and_plugins' are running on node '{node}'");
    return true;
}

static const struct command commands[] = {
    {
        "stop",
        "[<pidfile>]",
        "Stop the node's process, and wait until it has ended",
        .options = WITH(IDEMPOTENT),
        .needs = NEEDS_NOTHING,
        .run = stop,
    },
    {
        "shutdown",
        NULL,
        "Like stop, but waiting is optional",
        .options = WITH(WAIT),
        .needs = NEEDS_NODE,
        .timeout_s = 120,
        .run = shut_down,
    },
    {
        "stop_app",
        NULL,
        "Close the node's ports and data, but keep its process",
        .needs = NEEDS_NODE,
        .banner = "Stopping rabbit application on node {node} ...",
        .run = life_stop_app,
    },
    {
        "start_app",
        NULL,
        "Open them again, with the config file read anew",
        .needs = NEEDS_NODE,
        .banner = "Starting node {node} ...",
        .run = life_start_app,
    },
    {
        "reset",
        NULL,
        "After stop_app, leave any cluster and delete all data",
        .needs = NEEDS_STOPPED,
        .banner = "Resetting node {node} ...",
        .call = {"POST", "node/reset"},
    },
    {
        "force_reset",
        NULL,
        "As reset, without telling the cluster",
        .needs = NEEDS_STOPPED,
        .banner = "Forcefully resetting node {node} ...",
        .call = {"POST", "node/force-reset"},
    },
    {
        "await_startup",
        NULL,
        "Wait until the node is there and running",
        .needs = NEEDS_NOTHING,
        .timeout_s = 300,
        .run = await_startup,
    },
    {
        "wait",
        "[<pidfile>]",
        "Wait likewise, but fail if the node's process ends",
        .options = WITH(PID),
        .needs = NEEDS_NOTHING,
        .timeout_s = 10,
        .run = wait_for_process,
    },
    {
        "suspend_listeners",
        NULL,
        "Close the AMQP ports, but keep the connections",
        .banner =
            "Will suspend client connection listeners on node {node}. The node will no longer "
            "accept client connections!",
        .call = {"POST", "node/suspend-listeners"},
    },
    {
        "resume_listeners",
        NULL,
        "Open the AMQP ports again",
        .banner =
            "Will resume client connection listeners on node {node}. The node will now accept "
            "client connections",
        .call = {"POST", "node/resume-listeners"},
    },
    {0},
};

const struct command_group node_commands = {"Stopping and starting", TOOL_CTL, commands};
