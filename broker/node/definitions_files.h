/* definitions_files.h: the files that load_definitions stands for. */
#pragma once

#include "lib/json/json.h"

/* A folder's *.json that are not hidden, in order of name, or else the path itself. For the caller
 * to free. */
GPtrArray *definitions_files_list(const char *path);

/* Its JSON object, or NULL. */
json_t *definitions_files_read(const char *path, struct error *error);
