/* The commands for vhosts. */
#include "cli/ctl/command.h"

#define METADATA_OPTIONS (WITH(DESCRIPTION) | WITH(TAGS) | WITH(DEFAULT_QUEUE_TYPE))
#define METADATA "description={description} tags={tags} default_queue_type={default-queue-type}"
#define NO_SUCH_VHOST(vhost) .refusal = {404, EX_DATAERR, "Virtual host '" vhost "' does not exist"}

static bool has_metadata(const struct ctl *ctl)
{
    return ctl->given[OPTION_DESCRIPTION] || ctl->given[OPTION_TAGS] ||
           ctl->given[OPTION_DEFAULT_QUEUE_TYPE];
}

static const struct call update = {"PATCH", "vhosts/{1}", METADATA, NO_SUCH_VHOST("{1}")};

/* A vhost that exists keeps whatever no option changes. */
static bool add_vhost(struct ctl *ctl)
{
    return command_call(ctl) && (!has_metadata(ctl) || call_make(ctl, &update));
}

static bool update_vhost_metadata(struct ctl *ctl)
{
    if (!has_metadata(ctl))
        return ctl_fail(ctl, EX_USAGE, "not enough arguments.");
    return call_make(ctl, &update);
}

static const struct command commands[] = {
    {
        "list_vhosts",
        "[<column>...]",
        "List the vhosts",
        .banner = "Listing vhosts ...",
        .listing = {"vhosts",
                    COLUMNS({"name"}, {"description"}, {"tags"}, {"default_queue_type"},
                            {"protected_from_deletion"}, {"tracing"},
                            {"cluster_state", .style = STYLE_PAIRS}, {"metadata"}),
                    "name"},
    },
    {
        "add_vhost",
        "<vhost>",
        "Make a vhost, unless it exists",
        .options = METADATA_OPTIONS,
        .banner = "Adding vhost \"{1}\" ...",
        .run = add_vhost,
        .call = {"PUT", "vhosts/{1}", METADATA, "If-None-Match: *", .refusal = {412}},
    },
    {
        "delete_vhost",
        "<vhost>",
        "Delete a vhost and all that is in it",
        .banner = "Deleting vhost \"{1}\" ...",
        .call = {"DELETE", "vhosts/{1}", NO_SUCH_VHOST("{1}")},
    },
    {
        "update_vhost_metadata",
        "<vhost>",
        "Change a vhost's description, tags or queue type",
        .options = METADATA_OPTIONS,
        .banner = "Updating metadata of vhost \"{1}\" ...",
        .run = update_vhost_metadata,
    },
    {
        "set_vhost_tags",
        "<vhost> [<tag>...]",
        "Replace a vhost's tags",
        .banner = "Setting tags for virtual host \"{1}\" to [{2...}] ...",
        .call = {"PATCH", "vhosts/{1}", "tags={2...}", NO_SUCH_VHOST("{1}")},
    },
    {
        "enable_vhost_protection_from_deletion",
        "<vhost>",
        "Refuse to delete a vhost from now on",
        .banner = "Protecting virtual host \"{1}\" from removal...",
        .call = {"POST", "vhosts/{1}/deletion/protection", NO_SUCH_VHOST("{1}")},
    },
    {
        "disable_vhost_protection_from_deletion",
        "<vhost>",
        "Allow it again",
        .banner = "Removing deletion protection from virtual host \"{1}\"...",
        .call = {"DELETE", "vhosts/{1}/deletion/protection", NO_SUCH_VHOST("{1}")},
    },
    {
        "trace_on",
        NULL,
        "Copy a vhost's traffic to amq.rabbitmq.trace",
        .options = WITH(VHOST),
        .banner = "Starting tracing for vhost \"{vhost}\" ...",
        .call = {"PATCH", "vhosts/{vhost}", "tracing:=true"},
        .done = "Trace enabled for vhost {vhost}",
    },
    {
        "trace_off",
        NULL,
        "Stop copying it",
        .options = WITH(VHOST),
        .banner = "Stopping tracing for vhost \"{vhost}\" ...",
        .call = {"PATCH", "vhosts/{vhost}", "tracing:=false"},
        .done = "Trace disabled for vhost {vhost}",
    },
    {0},
};

const struct command_group vhost_commands = {"Virtual hosts", TOOL_CTL, commands};
