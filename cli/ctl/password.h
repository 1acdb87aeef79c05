/* password.h: a command's password, from its argument or from standard input. */
#pragma once

#include "cli/ctl/ctl.h"

/* Without that argument it reads a line, unseen if that is typed, and fails with exit_status if
 * there is none. Free the result with g_free(). */
char *password_get(struct ctl *ctl, unsigned argument_number, int exit_status);
