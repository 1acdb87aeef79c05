/* help.h: what the tables of commands and options say about themselves. */
#pragma once

#include "cli/ctl/command.h"

void help_print_usage(FILE *file, const char *program, const struct command *command);

/* As "name [-p <vhost>] <argument>". Free it with g_free(). */
char *help_synopsis(const struct command *command);

/* The columns that can be chosen, the usual ones first; NULL if there is no choice. Likewise. */
char *help_columns(const struct command *command);

/* The `run` of the commands of these names. */
bool help_reference(struct ctl *ctl);
bool help_autocomplete(struct ctl *ctl);
