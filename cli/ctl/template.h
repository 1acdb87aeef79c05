/* template.h: fills the texts in the tables of commands.
 *
 * {1} is the first argument, {2...} the second and all after it, {node} the node's name, {item}
 * ctl->item and {timeout} the time limit in seconds. Any other name is an option's. */
#pragma once

#include "cli/ctl/ctl.h"

/* Free what these return with g_free(). */
char *template_text(const struct ctl *ctl, const char *template);

/* Percent-encodes the values. It refuses an empty one, which would make another path of it. */
char *template_path(struct ctl *ctl, const char *template);

/* Makes a JSON object of members that spaces separate: name={1} is a string, and name:={1} is read
 * as JSON. A member is left out if its value is an argument or option that is not given. */
char *template_body(struct ctl *ctl, const char *template);
