/* The commands for policies and parameters. */
#include "cli/ctl/command.h"

#define POLICY_OPTIONS (WITH(VHOST) | WITH(PRIORITY) | WITH(APPLY_TO))
#define POLICY "pattern={2} definition:={3} priority:={priority} apply-to={apply-to}"
#define SET_TO                                                                                     \
    "for pattern \"{2}\" to \"{3}\" with priority \"{priority}\" for vhost \"{vhost}\" ..."

static const struct column policy_columns[] = {
    {"vhost"},    {"name"}, {"pattern"}, {"apply-to"}, {"definition", .style = STYLE_JSON_TEXT},
    {"priority"}, {0},
};

static bool is_in_vhost(const struct ctl *ctl, const json_t *row)
{
    return g_str_equal(member_text(row, "vhost"), ctl_option(ctl, OPTION_VHOST));
}

/* The API lists them by component, so it would not notice an absent vhost. */
static bool list_parameters(struct ctl *ctl)
{
    return call_make(ctl, &(struct call){.path = "vhost-limits/{vhost}"}) &&
           listing_print(ctl, &ctl->command->listing);
}

static const struct command commands[] = {
    {
        "list_policies",
        NULL,
        "List a vhost's policies",
        .options = WITH(VHOST),
        .banner = "Listing policies for vhost \"{vhost}\" ...",
        .listing = {"policies/{vhost}", policy_columns},
    },
    {
        "set_policy",
        "<name> <pattern> <definition>",
        "Apply a JSON definition to the queues and exchanges whose names match",
        .options = POLICY_OPTIONS,
        .banner = "Setting policy \"{1}\" " SET_TO,
        .call = {"PUT", "policies/{vhost}/{1}", POLICY},
    },
    {
        "clear_policy",
        "<name>",
        "Delete a policy",
        .options = WITH(VHOST),
        .banner = "Clearing policy \"{1}\" on vhost \"{vhost}\" ...",
        .call = {"DELETE", "policies/{vhost}/{1}", NO_PARAMETER},
        .no_vhost = EX_UNAVAILABLE,
    },
    {
        "list_operator_policies",
        NULL,
        "List a vhost's operator policies",
        .options = WITH(VHOST),
        .banner = "Listing operator policy overrides for vhost \"{vhost}\" ...",
        .listing = {"operator-policies/{vhost}", policy_columns},
    },
    {
        "set_operator_policy",
        "<name> <pattern> <definition>",
        "Set bounds that policies and arguments cannot exceed",
        .options = POLICY_OPTIONS,
        .banner = "Setting operator policy override \"{1}\" " SET_TO,
        .call = {"PUT", "operator-policies/{vhost}/{1}", POLICY},
    },
    {
        "clear_operator_policy",
        "<name>",
        "Delete an operator policy",
        .options = WITH(VHOST),
        .banner = "Clearing operator policy \"{1}\" on vhost \"{vhost}\" ...",
        .call = {"DELETE", "operator-policies/{vhost}/{1}", NO_PARAMETER},
        .no_vhost = EX_UNAVAILABLE,
    },
    {
        "list_parameters",
        NULL,
        "List a vhost's runtime parameters",
        .options = WITH(VHOST),
        .banner = "Listing runtime parameters for vhost \"{vhost}\" ...",
        .run = list_parameters,
        .listing = {"parameters",
                    COLUMNS({"component"}, {"name"}, {"value", .style = STYLE_JSON_TEXT}),
                    .shows = is_in_vhost, .deciding_members = "vhost"},
    },
    /* Unlike rabbitmqctl's, these banners leave out the value: it may hold a password. */
    {
        "set_parameter",
        "<component> <name> <value>",
        "Set a runtime parameter to a JSON value",
        .options = WITH(VHOST),
        .banner =
            "Setting runtime parameter \"{2}\" for component \"{1}\" in vhost \"{vhost}\" ...",
        .call = {"PUT", "parameters/{1}/{vhost}/{2}", "value:={3}"},
    },
    {
        "clear_parameter",
        "<component> <name>",
        "Delete a runtime parameter",
        .options = WITH(VHOST),
        .banner =
            "Clearing runtime parameter \"{2}\" for component \"{1}\" on vhost \"{vhost}\" ...",
        .call = {"DELETE", "parameters/{1}/{vhost}/{2}", NO_PARAMETER},
        .no_vhost = EX_UNAVAILABLE,
    },
    {
        "list_global_parameters",
        NULL,
        "List the parameters that belong to no vhost",
        .banner = "Listing global runtime parameters ...",
        .listing = {"global-parameters", COLUMNS({"name"}, {"value", .style = STYLE_JSON_TEXT})},
    },
    {
        "set_global_parameter",
        "<name> <value>",
        "Set a global parameter to a JSON value",
        .banner = "Setting global runtime parameter \"{1}\" ...",
        .call = {"PUT", "global-parameters/{1}", "value:={2}"},
    },
    {
        "clear_global_parameter",
        "<name>",
        "Delete a global parameter",
        .banner = "Clearing global runtime parameter \"{1}\" ...",
        .call = {"DELETE", "global-parameters/{1}", NO_PARAMETER},
    },
    {0},
};

const struct command_group policy_commands = {"Policies and parameters", TOOL_CTL, commands};
