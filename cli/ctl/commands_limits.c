/* The commands for the limits of vhosts and users. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"

#define VHOST_LIMITS "parameters/vhost-limits/{vhost}/limits"
#define USER_LIMIT "user-limits/{1}/{item}"

static void keep_value(void *context, json_t *row)
{
    json_object_update(context, json_object_get(row, "value"));
}

/* Returns the limits of one vhost or user as an object. */
static json_t *get_limits(struct ctl *ctl, const char *path)
{
    json_auto_t *limits = json_object();
    return call_each(ctl, path, keep_value, limits) ? json_incref(limits) : NULL;
}

static bool print_limits(struct ctl *ctl, const char *path, const char *if_none)
{
    json_auto_t *limits = get_limits(ctl, path);
    if (!limits)
        return false;
    g_autofree char *text = json_dumps(limits, JSON_COMPACT | JSON_SORT_KEYS);
    output_line(ctl, "%s", json_object_size(limits) ? text : if_none);
    output_member(ctl, "message", json_string(text)); /* rabbitmqctl has it here for a user */
    return true;
}

static bool list_vhost_limits(struct ctl *ctl)
{
    if (ctl_flag(ctl, OPTION_GLOBAL)) {
        output_banner(ctl, "Listing limits for all vhosts ...");
        return listing_print(ctl, &ctl->command->listing);
    }
    output_banner(ctl, "Listing limits for vhost \"{vhost}\" ...");
    return print_limits(ctl, "vhost-limits/{vhost}", "");
}

static bool list_user_limits(struct ctl *ctl)
{
    if (ctl_flag(ctl, OPTION_GLOBAL)) {
        output_banner(ctl, "Listing limits for all users ...");
        return listing_print(ctl, &ctl->command->listing);
    }
    output_banner(ctl, "Listing limits for user \"{user}\" ...");
    return print_limits(ctl, "user-limits/{user}", "{}");
}

static bool set_user_limits(struct ctl *ctl)
{
    json_auto_t *limits = json_loads(ctl_argument(ctl, 2), 0, NULL);
    if (!json_is_object(limits))
        return ctl_fail(ctl, EX_UNAVAILABLE,
                        "Could not parse JSON document: the limits must be an object");
    for (void *at = json_object_iter(limits); at; at = json_object_iter_next(limits, at)) {
        if (!json_is_integer(json_object_iter_value(at)))
            return ctl_fail(ctl, EX_UNAVAILABLE, "Validation failed: %s should be a whole number",
                            json_object_iter_key(at));
    }
    for (void *at = json_object_iter(limits); at; at = json_object_iter_next(limits, at)) {
        g_autofree char *body = g_strdup_printf("value:=%" JSON_INTEGER_FORMAT,
                                                json_integer_value(json_object_iter_value(at)));
        ctl->item = json_object_iter_key(at);
        if (!call_make(ctl, &(struct call){"PUT", USER_LIMIT, body}))
            return false;
    }
    return true;
}

static bool clear_user_limits(struct ctl *ctl)
{
    ctl->item = ctl_argument(ctl, 2);
    if (!g_str_equal(ctl->item, "all")) {
        output_banner(ctl, "Clearing \"{2}\" limit for user \"{1}\" ...");
        return command_call(ctl);
    }
    output_banner(ctl, "Clearing all limits for user \"{1}\" ...");
    json_auto_t *limits = get_limits(ctl, "user-limits/{1}");
    for (void *at = json_object_iter(limits); at; at = json_object_iter_next(limits, at)) {
        ctl->item = json_object_iter_key(at);
        if (!command_call(ctl))
            return false;
    }
    return limits;
}

static const struct command commands[] = {
    {
        "list_vhost_limits",
        NULL,
        "Show a vhost's limits, or list everyone's",
        .options = WITH(VHOST) | WITH(GLOBAL),
        .run = list_vhost_limits,
        .listing = {"vhost-limits", COLUMNS({"vhost"}, {"limits", "value", STYLE_JSON_TEXT})},
    },
    {
        "set_vhost_limits",
        "<definition>",
        "Replace a vhost's limits with JSON that holds max-connections or max-queues",
        .options = WITH(VHOST),
        .banner = "Setting vhost limits to \"{1}\" for vhost \"{vhost}\" ...",
        .call = {"PUT", VHOST_LIMITS, "value:={1}"},
    },
    {
        "clear_vhost_limits",
        NULL,
        "Lift a vhost's limits",
        .options = WITH(VHOST),
        .banner = "Clearing vhost \"{vhost}\" limits ...",
        .call = {"DELETE", VHOST_LIMITS, NO_PARAMETER},
    },
    {
        "list_user_limits",
        NULL,
        "Show a user's limits, or list everyone's",
        .options = WITH(USER) | WITH(GLOBAL),
        .run = list_user_limits,
        .listing = {"user-limits", COLUMNS({"user"}, {"limits", "value", STYLE_JSON_TEXT})},
        .no_user = EX_UNAVAILABLE,
    },
    {
        "set_user_limits",
        "<username> <definition>",
        "Add to a user's limits with JSON that holds max-connections or max-channels",
        .banner = "Setting user limits to \"{2}\" for user \"{1}\" ...",
        .run = set_user_limits,
        .no_user = EX_UNAVAILABLE,
    },
    {
        "clear_user_limits",
        "<username> <limit>",
        "Lift one of a user's limits, or \"all\"",
        .run = clear_user_limits,
        .call = {"DELETE", USER_LIMIT, .refusal = {404}},
        .no_user = EX_UNAVAILABLE,
    },
    {0},
};

const struct command_group limit_commands = {"Limits", TOOL_CTL, commands};
