/* file_name.h: a store file's identity, salt and format version are in its name, where damage to
 * its contents cannot reach them: "<directory>/<hex>-<hex>...-<hex>.<kind><version>". */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

enum {
    STORE_FORMAT_VERSION = 1
};

struct file_path {
    char text[112];
};

struct file_path file_path_make(const char *directory, const uint64_t *numbers, size_t count,
                                const char *kind);

/* True if name is of this kind, has `count` numbers, and is in the current format. */
bool file_name_parse(const char *name, const char *kind, uint64_t *numbers, size_t count);

/* Fails if a later release wrote the file. */
bool file_name_check_version(const char *name, struct error *error);
