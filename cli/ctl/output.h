/* output.h: what warrenctl prints, apart from tables.
 * Control characters and invalid UTF-8 are escaped, so no name can forge a line or steer a
 * terminal. The escapes are JSON's, so JSON stays JSON. */
#pragma once

#include "cli/ctl/ctl.h"
#include "lib/base/slice.h"

void output_escape(GString *out, struct slice text);

/* A line of the result. With --formatter json, lines are gathered as the result's "value". */
void output_line(struct ctl *ctl, const char *format, ...) G_GNUC_PRINTF(2, 3);
void output_template(struct ctl *ctl, const char *template);

/* A line for the operator, on standard error so that the result stands alone. */
void output_note(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Lines that say what is going on, unless the output is quiet or for a program. */
void output_banner(const struct ctl *ctl, const char *template);
bool output_is_chatty(const struct ctl *ctl);

/* Adds to the result that --formatter json prints. Takes value. */
void output_member(struct ctl *ctl, const char *name, json_t *value);

/* Makes this that result. Takes document, which is NULL if the result has been printed already. */
void output_document(struct ctl *ctl, json_t *document);

/* Prints the result or the failure, and returns the exit status. */
int output_finish(struct ctl *ctl);
