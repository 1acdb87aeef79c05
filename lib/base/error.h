/* error.h: why something failed, in words for an operator.
 * A function that can fail returns false or NULL and fills the caller's struct error. The setters
 * return false, so that `return error_set(...)` does both. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct error {
    int os_code; /* errno if the system refused, otherwise 0 */
    char text[512];
};

bool error_set(struct error *error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Sets "<what>: <errno's text>". */
bool error_from_errno(struct error *error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Puts "<context>: " before the text that is already there. */
bool error_wrap(struct error *error, const char *format, ...) G_GNUC_PRINTF(2, 3);
