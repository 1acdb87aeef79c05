#include "cli/ctl/command.h"

#include "cli/ctl/output.h"
#include "lib/base/spelling.h"

const struct command_group *const command_groups[] = {
    &node_commands,
    &status_commands,
    &check_commands,
    &cluster_commands,
    &replica_commands,
    &member_commands,
    &traffic_commands,
    &vhost_commands,
    &user_commands,
    &permission_commands,
    &limit_commands,
    &policy_commands,
    &link_commands,
    &definition_commands,
    &setting_commands,
    &plugin_commands,
    &maintenance_commands,
    &help_commands,
    NULL,
};

const struct command *command_find(const char *name)
{
    for (const struct command_group *const *group = command_groups; *group; group++) {
        for (const struct command *command = (*group)->commands; command->name; command++) {
            if (g_str_equal(command->name, name))
                return command;
        }
    }
    return NULL;
}

const struct command *command_require(struct ctl *ctl, const char *name)
{
    const struct command *command = command_find(name);
    if (command)
        return command;

    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const struct command_group *const *group = command_groups; *group; group++) {
        for (command = (*group)->commands; command->name; command++) {
            size_t distance = spelling_distance(name, command->name);
            nearest = distance < least ? command->name : nearest;
            least = MIN(distance, least);
        }
    }
    if (nearest)
        ctl_fail(ctl, EX_USAGE, "Command '%s' not found. Did you mean '%s'?", name, nearest);
    else
        ctl_fail(ctl, EX_USAGE, "Command '%s' not found. See '%s help'.", name, ctl->program);
    return NULL;
}

bool command_check_argument_count(struct ctl *ctl)
{
    const char *usage = ctl->command->usage ? ctl->command->usage : "";
    g_auto(GStrv) words = g_strsplit(usage, " ", 0);
    unsigned needed = 0;
    for (char **word = words; *word; word++)
        needed += **word != '[';
    if (ctl->arguments->len < needed)
        return ctl_fail(ctl, EX_USAGE, "not enough arguments.");
    return ctl->arguments->len <= g_strv_length(words) || strstr(usage, "...") ||
           ctl_fail(ctl, EX_USAGE, "too many arguments.");
}

bool command_call(struct ctl *ctl)
{
    if (!call_make(ctl, &ctl->command->call))
        return false;
    if (ctl->command->done)
        output_template(ctl, ctl->command->done);
    return true;
}

bool command_is_skipped(const struct ctl *ctl)
{
    return ctl_flag(ctl, OPTION_DRY_RUN) && !ctl->command->rehearses;
}

bool command_run(struct ctl *ctl)
{
    const struct command *command = ctl->command;
    if (command->banner)
        output_banner(ctl, command->banner);
    if (command_is_skipped(ctl))
        return true;
    if (command->run)
        return command->run(ctl);
    return command->listing.path ? listing_print(ctl, &command->listing) : command_call(ctl);
}
