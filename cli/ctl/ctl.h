/* ctl.h: one run of warrenctl: what was asked, the node that answers, and how it ends.
 * A function that takes it and returns false or NULL has called ctl_fail(). */
#pragma once

#include "cli/ctl/options.h"
#include "lib/json/member.h"

#include <glib.h>
#include <jansson.h>
#include <sysexits.h> /* rabbitmqctl's exit codes are these */

/* The names that the program answers to, as a set. */
enum tool {
    TOOL_CTL = 1 << 0,
    TOOL_DIAGNOSTICS = 1 << 1,
    TOOL_PLUGINS = 1 << 2,
    TOOL_UPGRADE = 1 << 3,
    TOOL_QUEUES = 1 << 4,
    TOOL_ALL = (1 << 5) - 1, /* warrenctl itself */
};

enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_PRETTY_TABLE
};

struct ctl {
    const char *program;
    enum tool tools;
    const struct command *command;
    GPtrArray *arguments;            /* borrowed strings, without the command's name */
    const char *given[OPTION_COUNT]; /* NULL for an option that is not */
    enum format format;
    int64_t timeout_s, deadline_us; /* -1 without a limit; by g_get_monotonic_time() */

    char *node;     /* its name */
    char *data_dir; /* of a node that is reached through its control socket */
    struct http *http;
    bool was_turned_away; /* its latest answer refused the user */
    json_t *status;       /* its latest GET /api/node; may be NULL */
    const char *item;     /* for templates: what a command is working on */

    json_t *result; /* what --formatter json prints at the end; NULL once something else has been */
    int exit_status;
    char *failure;
};

/* Replaces an earlier failure. Returns false. */
bool ctl_fail(struct ctl *ctl, int exit_status, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Forgets the failure. Returns true. */
bool ctl_recover(struct ctl *ctl);

bool ctl_time_out(struct ctl *ctl);

/* Sleeps between two looks at something, or fails because the time is up. */
bool ctl_pause(struct ctl *ctl);

/* The same, where a look makes the whole cluster work. */
bool ctl_pause_long(struct ctl *ctl);

/* Frees what it holds. */
void ctl_finish(struct ctl *ctl);

/* Counts from 1. NULL if there is none. */
const char *ctl_argument(const struct ctl *ctl, unsigned number);

/* What is given, or else the option's default, which may be NULL. */
const char *ctl_option(const struct ctl *ctl, enum option option);
bool ctl_flag(const struct ctl *ctl, enum option option);
int64_t ctl_number(const struct ctl *ctl, enum option option);

/* Of a node; one without a host is on the asked node's. Free it with g_free(). */
char *ctl_full_name(const struct ctl *ctl, const char *name);

bool names_include(const json_t *names, const char *name);
