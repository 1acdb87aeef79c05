/* warrenctl: operates a node, also under the names of RabbitMQ's tools. */
#include "cli/ctl/command.h"
#include "cli/ctl/command_line.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"

static void take_name(struct ctl *ctl, const char *path)
{
    static const struct {
        const char *name;
        enum tool tool;
    } names[] = {
        {"rabbitmqctl", TOOL_CTL},          {"rabbitmq-diagnostics", TOOL_DIAGNOSTICS},
        {"rabbitmq-plugins", TOOL_PLUGINS}, {"rabbitmq-queues", TOOL_QUEUES},
        {"rabbitmq-upgrade", TOOL_UPGRADE},
    };
    g_autofree char *name = g_path_get_basename(path);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_str_equal(name, names[i].name)) {
            ctl->program = names[i].name;
            ctl->tools = names[i].tool;
        }
    }
}

static bool meet_needs(struct ctl *ctl)
{
    enum need needs = ctl->command->needs;
    reach_name(ctl);
    if (needs == NEEDS_NOTHING || command_is_skipped(ctl))
        return true;
    if (!reach_node(ctl))
        return false;
    if (needs == NEEDS_STARTED && reach_state_is(ctl, "booting"))
        return true;
    if (needs == NEEDS_APP && json_object_get(ctl->status, "waiting_for"))
        return ctl_fail(ctl, EX_USAGE, "node %s is starting, and waits for %s", ctl->node,
                        member_text(ctl->status, "waiting_for"));
    if ((needs == NEEDS_APP || needs == NEEDS_STARTED) && !reach_state_is(ctl, "running"))
        return ctl_fail(ctl, EX_USAGE,
                        "this command requires the 'rabbit' app to be running on the target node. "
                        "Start it with '%s start_app'.",
                        ctl->program);
    if (needs == NEEDS_STOPPED && !reach_state_is(ctl, "stopped"))
        return ctl_fail(ctl, EX_USAGE,
                        "this command requires the 'rabbit' app to be stopped on the target node. "
                        "Stop it with '%s stop_app'.",
                        ctl->program);
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return EX_USAGE;
    struct ctl ctl = {.program = "warrenctl",
                      .tools = TOOL_ALL,
                      .arguments = g_ptr_array_new(),
                      .result = json_pack("{ss}", "result", "ok")};
    take_name(&ctl, argv[0]);
    if (command_line_parse(&ctl, argv + 1) && meet_needs(&ctl))
        command_run(&ctl);
    int exit_status = output_finish(&ctl);
    ctl_finish(&ctl);
    return exit_status;
}
