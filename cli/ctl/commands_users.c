/* The commands for users and their permissions. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/password.h"
#include "lib/base/random.h"

enum {
    SALT_BYTES = 4,
    SHA256_BYTES = 32
};

static bool is_base64(const char *text)
{
    return g_regex_match_simple("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$", text,
                                G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0);
}

static bool add_user(struct ctl *ctl)
{
    g_autofree char *password = password_get(ctl, 2, EX_DATAERR);
    if (!password)
        return false;
    struct call call = ctl->command->call;
    if (ctl_flag(ctl, OPTION_PRE_HASHED_PASSWORD)) {
        if (!is_base64(password))
            return ctl_fail(ctl, EX_DATAERR,
                            "Could not Base64 decode provided password hash value");
        call.body = "password_hash={item} tags=";
    } else if (!*password) {
        call.body = "password_hash= tags=";
    }
    ctl->item = password;
    if (!call_make(ctl, &call))
        return false;
    output_banner(ctl, "Done. The user can use no vhost until set_permissions allows it.");
    return true;
}

static bool call_with_password(struct ctl *ctl)
{
    g_autofree char *password = password_get(ctl, 2, EX_SOFTWARE);
    ctl->item = password;
    return password && command_call(ctl);
}

static bool authenticate_user(struct ctl *ctl)
{
    g_autofree char *password = password_get(ctl, 2, EX_SOFTWARE);
    ctl->item = password;
    json_auto_t *answer = password ? call_ask(ctl, &ctl->command->call) : NULL;
    if (!answer)
        return false;
    if (!json_is_true(json_object_get(answer, "authenticated")))
        return ctl_fail(ctl, EX_DATAERR, "failed to authenticate user \"%s\": invalid credentials",
                        ctl_argument(ctl, 1));
    output_line(ctl, "Success");
    return true;
}

/* RabbitMQ's default form: a salt, then SHA-256 of the salt and the password. */
static bool hash_password(struct ctl *ctl)
{
    g_autofree char *password = password_get(ctl, 1, EX_UNAVAILABLE);
    if (!password)
        return false;
    if (!*password)
        return ctl_fail(ctl, EX_DATAERR, "Bad argument: password cannot be an empty string");
    uint8_t hash[SALT_BYTES + SHA256_BYTES];
    random_fill(hash, SALT_BYTES);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, hash, SALT_BYTES);
    g_checksum_update(checksum, (const uint8_t *)password, -1);
    g_checksum_get_digest(checksum, hash + SALT_BYTES, &(size_t){SHA256_BYTES});
    g_autofree char *text = g_base64_encode(hash, sizeof(hash));
    output_line(ctl, "%s", text);
    return true;
}

static const struct command users[] = {
    {
        "list_users",
        NULL,
        "List the users and their tags",
        .banner = "Listing users ...",
        .listing = {"users", COLUMNS({"user", "name"}, {"tags"})},
    },
    {
        "add_user",
        "<username> [<password>]",
        "Make a user; without a password, it reads one from standard input",
        .options = WITH(PRE_HASHED_PASSWORD),
        .banner = "Adding user \"{1}\" ...",
        .run = add_user,
        .call = {"PUT", "users/{1}", "password={item} tags=", "If-None-Match: *",
                 .refusal = {412, EX_SOFTWARE, "User \"{1}\" already exists"}},
    },
    {
        "delete_user",
        "<username>",
        "Delete a user, and close its connections",
        .banner = "Deleting user \"{1}\" ...",
        .call = {"DELETE", "users/{1}", .refusal = {404}},
    },
    {
        "change_password",
        "<username> [<password>]",
        "Give a user a new password",
        .banner = "Changing password for user \"{1}\" ...",
        .run = call_with_password,
        .call = {"PATCH", "users/{1}", "password={item}"},
        .no_user = EX_NOUSER,
    },
    {
        "clear_password",
        "<username>",
        "Stop a user from logging in with a password",
        .banner = "Clearing password for user \"{1}\" ...",
        .call = {"PATCH", "users/{1}", "password_hash="},
        .no_user = EX_UNAVAILABLE,
    },
    {
        "set_user_tags",
        "<username> [<tag>...]",
        "Replace a user's tags",
        .banner = "Setting tags for user \"{1}\" to [{2...}] ...",
        .call = {"PATCH", "users/{1}", "tags={2...}"},
        .no_user = EX_NOUSER,
    },
    {
        "authenticate_user",
        "<username> [<password>]",
        "Succeed if this is the user's password",
        .banner = "Authenticating user \"{1}\" ...",
        .run = authenticate_user,
        .call = {"POST", "node/authenticate", "username={1} password={item}"},
    },
    {
        "hash_password",
        "[<password>]",
        "Print a password's hash, for a definitions file",
        .needs = NEEDS_NOTHING,
        .banner = "Will hash provided password",
        .run = hash_password,
    },
    {0},
};

const struct command_group user_commands = {"Users", TOOL_CTL, users};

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

static const struct command permissions[] = {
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

const struct command_group permission_commands = {"Permissions", TOOL_CTL, permissions};
