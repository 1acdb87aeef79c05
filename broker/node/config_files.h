/* config_files.h: finds a node's config files, and applies what they say. */
#pragma once

#include "broker/node/config.h"

/* `path` takes the place of WARREN_CONFIG_FILE unless it is NULL. Of several bad settings, the
 * first is the error and the others become notices. */
bool config_files_apply(struct config *config, const char *path, struct error *error);
