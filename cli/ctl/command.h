/* command.h: a command is a row in a table; help, completion and the manual come from the rows.
 * Banners, paths, bodies and texts are templates: see template.h. */
#pragma once

#include "cli/ctl/call.h"
#include "cli/ctl/listing.h"

/* What must be there before the command runs. */
enum need {
    NEEDS_APP,     /* a node whose application runs */
    NEEDS_STARTED, /* or one that is still starting it */
    NEEDS_STOPPED, /* a node after stop_app */
    NEEDS_NODE,    /* any of them */
    NEEDS_NOTHING,
};

struct command {
    const char *name;
    /* Also gives the number of arguments: "<needed> [<optional>] [<any number>...]". */
    const char *usage;
    const char *summary;
    option_set options; /* besides the common ones; WITH(VHOST) shows that in its help */
    enum need needs;
    int timeout_s; /* unless one is given; 0 for none */
    const char *banner;
    bool rehearses; /* with --dry-run it still runs, and changes nothing */

    /* It runs the function, or else prints the listing, or else makes the call and says `done`. */
    bool (*run)(struct ctl *ctl);
    struct listing listing;
    struct call call;
    const char *done;

    /* Exit codes for a refusal whose cause is an absent user or vhost. A command has the first if
     * its first argument or --user names a user; the second is EX_DATAERR unless it is set. */
    int no_user, no_vhost;
};

/* As no_vhost: an absent vhost is just the refusal that the call describes. */
#define ANY_VHOST (-1)

struct command_group {
    const char *title;
    enum tool tools;                /* the names under which help shows it */
    const struct command *commands; /* ended by a row without a name */
};

extern const struct command_group user_commands, permission_commands, vhost_commands,
    limit_commands, policy_commands, traffic_commands, definition_commands, node_commands,
    setting_commands, status_commands, check_commands, plugin_commands, maintenance_commands,
    member_commands, cluster_commands, replica_commands, link_commands, help_commands;

/* Ended by NULL. */
extern const struct command_group *const command_groups[];

/* NULL if there is none. */
const struct command *command_find(const char *name);

/* Like command_find(), but it fails, with the nearest name if one is near. */
const struct command *command_require(struct ctl *ctl, const char *name);

bool command_check_argument_count(struct ctl *ctl);

/* Whether --dry-run leaves only the banner. */
bool command_is_skipped(const struct ctl *ctl);

/* Prints the banner of ctl->command, and runs it. */
bool command_run(struct ctl *ctl);

/* Makes the command's call and says that it is done: for a `run` that only adds to that. */
bool command_call(struct ctl *ctl);
