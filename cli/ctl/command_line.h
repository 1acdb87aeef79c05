/* command_line.h: reads arguments as rabbitmqctl does: options may stand anywhere before a "--",
 * and a negative number is an argument. */
#pragma once

#include "cli/ctl/ctl.h"

/* Sets the command, its arguments and its options. Borrows words, which end with NULL. */
bool command_line_parse(struct ctl *ctl, char *const *words);

/* The first word that is neither an option nor the value of one; or NULL. */
const char *command_line_command_name(char *const *words);

/* The option of the set whose value is the word after this one; or OPTION_COUNT. */
enum option command_line_awaited_option(option_set set, const char *word);
