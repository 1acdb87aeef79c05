/* The commands for taking a node out for maintenance. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/status.h"

#define QUORUM_CHECK "health/checks/node-is-quorum-critical"
#define MIRROR_CHECK "health/checks/node-is-mirror-sync-critical"
#define DOES_NOT_APPLY                                                                             \
    "Target node seems to be the only one in a single node cluster, the command does not apply"

/* Returns a reference to the check's answer, also if it has failed for some queues. */
static json_t *run_check(struct ctl *ctl)
{
    json_t *answer = call_ask(
        ctl, &(struct call){.path = ctl->command->call.path, .refusal = {HTTP_UNAVAILABLE}});
    if (!answer || json_object_get(answer, "status"))
        return answer;
    ctl_fail(ctl, EX_UNAVAILABLE, "%s", member_text(answer, "reason"));
    json_decref(answer);
    return NULL;
}

static bool has_passed(const json_t *answer)
{
    return g_str_equal(member_text(answer, "status"), "ok");
}

static bool check_critical(struct ctl *ctl)
{
    json_auto_t *answer = run_check(ctl);
    if (!answer)
        return false;
    if (has_passed(answer)) {
        if (!ctl_flag(ctl, OPTION_SILENT))
            output_template(ctl,
                            *member_text(answer, "reason") ? DOES_NOT_APPLY : ctl->command->done);
        return true;
    }
    json_t *queues = json_object_get(answer, "queues");
    g_autofree char *names = status_join(queues, "readable_name");
    output_member(ctl, "queues", json_incref(queues));
    return ctl_fail(ctl, EX_UNAVAILABLE, "%s would be offline if node %s is stopped",
                    *names ? names : "some queues", ctl->node);
}

static bool await_spare(struct ctl *ctl)
{
    do {
        json_auto_t *answer = run_check(ctl);
        if (has_passed(answer) && *member_text(answer, "reason"))
            output_banner(ctl, DOES_NOT_APPLY);
        if (!answer || has_passed(answer))
            return answer;
    } while (ctl_pause_long(ctl));
    return false;
}

static const struct command commands[] = {
    {
        "check_if_node_is_quorum_critical",
        NULL,
        "Fail if stopping this node would take a durable queue offline",
        .banner = "Checking if node {node} is critical for quorum of any queues ...",
        .run = check_critical,
        .call = {.path = QUORUM_CHECK},
        .done = "Node {node} reported no queues with minimum quorum",
    },
    {
        "check_if_node_is_mirror_sync_critical",
        NULL,
        "The same for mirrored classic queues alone",
        .banner = "Checking if node {node} is critical for data safety of any classic mirrored "
                  "queues ...",
        .run = check_critical,
        .call = {.path = MIRROR_CHECK},
        .done = "Node {node} reported no classic mirrored queues without online synchronised "
                "mirrors",
    },
    {
        "drain",
        NULL,
        "Hand over the queues, and close the AMQP ports and connections, for maintenance",
        .banner = "Will put node {node} into maintenance mode. The node will no longer serve any "
                  "client traffic!",
        .call = {"POST", "node/drain"},
    },
    {
        "revive",
        NULL,
        "Serve clients again",
        .banner =
            "Will put node {node} back into regular operating mode. The node will again serve "
            "client traffic.",
        .call = {"POST", "node/revive"},
    },
    {
        "await_online_quorum_plus_one",
        NULL,
        "Wait until every queue with several replicas can spare this node",
        .timeout_s = 120,
        .run = await_spare,
        .call = {.path = QUORUM_CHECK "?only_replicated=true"},
    },
    {
        "await_online_synchronized_mirror",
        NULL,
        "The same for mirrored classic queues alone",
        .timeout_s = 120,
        .run = await_spare,
        .call = {.path = MIRROR_CHECK},
    },
    {
        "post_upgrade",
        NULL,
        "Spread the queues' leaders over the nodes",
        .banner = "Executing post upgrade tasks...\nRebalancing queue masters...",
        .call = {"POST", "rebalance/queues"},
    },
    {0},
};

const struct command_group maintenance_commands = {"Maintenance", TOOL_ALL & ~TOOL_PLUGINS,
                                                   commands};
