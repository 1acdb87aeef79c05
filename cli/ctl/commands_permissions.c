/* The commands for what users may do. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"

#define GRANT "configure={2} write={3} read={4}"

static bool set_permissions_globally(struct ctl *ctl)
{
    return call_for_each_name(ctl, "vhosts", &ctl->command->call);
}

static bool clear_topic_permissions(struct ctl *ctl)
{
    struct call call = ctl->command->call;
    if (ctl_argument(ctl, 2))
        call.path = "topic-permissions/{vhost}/{1}/{2}";
    output_banner(ctl, ctl_argument(ctl, 2) ? "Clearing topic permissions on \"{2}\" for user "
                                              "\"{1}\" in vhost \"{vhost}\" ..."
                                            : "Clearing topic permissions for user \"{1}\" in "
                                              "vhost \"{vhost}\" ...");
    return call_make(ctl, &call);
}

static const struct command commands[] = {
    {
        "list_permissions",
        NULL,
        "List who may do what in a vhost",
        .options = WITH(VHOST),
        .banner = "Listing permissions for vhost \"{vhost}\" ...",
        .listing = {"vhosts/{vhost}/permissions",
                    COLUMNS({"user"}, {"configure"}, {"write"}, {"read"})},
    },
    {
        "list_user_permissions",
        "<username>",
        "List what a user may do in each vhost",
        .banner = "Listing permissions for user \"{1}\" ...",
        .listing = {"users/{1}/permissions",
                    COLUMNS({"vhost"}, {"configure"}, {"write"}, {"read"})},
        .no_user = EX_UNAVAILABLE,
    },
    {
        "set_permissions",
        "<username> <configure> <write> <read>",
        "Let a user into a vhost, with three patterns for names",
        .options = WITH(VHOST),
        .banner = "Setting permissions for user \"{1}\" in vhost \"{vhost}\" ...",
        .call = {"PUT", "permissions/{vhost}/{1}", GRANT},
        .no_user = EX_NOUSER,
        .no_vhost = EX_UNAVAILABLE,
    },
    {
        "set_permissions_globally",
        "<username> <configure> <write> <read>",
        "Do the same in every vhost that there is",
        .banner = "Setting permissions for user \"{1}\" in all virtual hosts ...",
        .run = set_permissions_globally,
        .call = {"PUT", "permissions/{item}/{1}", GRANT},
        .no_user = EX_NOUSER,
    },
    {
        "clear_permissions",
        "<username>",
        "Shut a user out of a vhost",
        .options = WITH(VHOST),
        .banner = "Clearing permissions for user \"{1}\" in vhost \"{vhost}\" ...",
        .call = {"DELETE", "permissions/{vhost}/{1}", .refusal = {404}},
        .no_vhost = ANY_VHOST,
    },
    {
        "list_topic_permissions",
        NULL,
        "List a vhost's topic permissions",
        .options = WITH(VHOST),
        .banner = "Listing topic permissions for vhost \"{vhost}\" ...",
        .listing = {"vhosts/{vhost}/topic-permissions",
                    COLUMNS({"user"}, {"exchange"}, {"write"}, {"read"})},
    },
    {
        "list_user_topic_permissions",
        "<username>",
        "List a user's topic permissions",
        .banner = "Listing topic permissions for user \"{1}\" ...",
        .listing = {"users/{1}/topic-permissions",
                    COLUMNS({"vhost"}, {"exchange"}, {"write"}, {"read"}), .lacks_header = true},
        .no_user = EX_UNAVAILABLE,
    },
    {
        "set_topic_permissions",
        "<username> <exchange> <write> <read>",
        "Limit a user's routing keys on a topic exchange",
        .options = WITH(VHOST),
        .banner = "Setting topic permissions on \"{2}\" for user \"{1}\" in vhost \"{vhost}\" ...",
        .call = {"PUT", "topic-permissions/{vhost}/{1}", "exchange={2} write={3} read={4}"},
        .no_user = EX_NOUSER,
        .no_vhost = EX_UNAVAILABLE,
    },
    {
        "clear_topic_permissions",
        "<username> [<exchange>]",
        "Lift that limit, on one exchange or on all",
        .options = WITH(VHOST),
        .run = clear_topic_permissions,
        .call = {"DELETE", "topic-permissions/{vhost}/{1}", .refusal = {404}},
        .no_vhost = ANY_VHOST,
    },
    {0},
};

const struct command_group permission_commands = {"Permissions", TOOL_CTL, commands};
