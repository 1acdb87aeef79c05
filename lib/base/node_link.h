/* node_link.h: links in the user's runtime directory, from the name of each running node to its
 * data directory. A node that was killed leaves its link, so ask whoever is there for its name. */
#pragma once

#include "lib/base/error.h"

/* Replaces the link of an earlier node with the same name before the @. */
bool node_link_make(const char *node_name, const char *data_dir, struct error *error);

/* Leaves the link alone if it has been replaced. */
void node_link_remove(const char *node_name, const char *data_dir);

/* The data directory, or NULL. Free it with g_free(). */
char *node_link_read(const char *node_name);
