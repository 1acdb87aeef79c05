/* cookie.h: the secret that the members of a cluster share. */
#pragma once

#include "lib/base/error.h"

/* From WARREN_COOKIE or WARREN_COOKIE_FILE. Free it with g_free(). */
char *cookie_read(struct error *error);
