/* The commands for users. */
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
    if (!member_flag(answer, "authenticated"))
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

static const struct command commands[] = {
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

const struct command_group user_commands = {"Users", TOOL_CTL, commands};
