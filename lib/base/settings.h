/* settings.h: reads files in rabbitmq.conf's syntax: `key = value` lines, # comments, $(VARIABLE)
 * in values, and `include PATTERN` lines. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

#define SETTINGS_MAX_FILE_BYTES ((size_t)1 << 20)
#define SETTINGS_MAX_INCLUDE_DEPTH 4

struct settings_entry {
    const char *origin;
    size_t line;
    const char *key, *value;
    bool uses_environment;
};

/* Borrows the entry. On failure it says what is wrong with the value; the caller adds where. */
typedef bool settings_visitor(void *context, const struct settings_entry *entry,
                              struct error *error);

/* Visits each setting in order. An error names the origin, the line and the key. */
bool settings_parse(const char *origin, struct slice text, settings_visitor *visit, void *context,
                    struct error *error);
bool settings_load(const char *path, settings_visitor *visit, void *context, struct error *error);

/* Loads a folder's *.conf, or the files that match a shell pattern, in the order of their names. */
bool settings_load_all(const char *pattern, settings_visitor *visit, void *context,
                       struct error *error);

bool settings_parse_bool(const char *value, bool *out, struct error *error);
bool settings_parse_number(const char *value, uint64_t min, uint64_t max, uint64_t *out,
                           struct error *error);

/* A number of bytes, with an optional unit: kB to PB are powers of 1000, and KiB to PiB of 1024.
 * The B may be left off. */
bool settings_parse_size(const char *value, uint64_t min, uint64_t max, uint64_t *out,
                         struct error *error);

/* Finds value among choices, which end with NULL. */
bool settings_parse_choice(const char *value, const char *const *choices, unsigned *index,
                           struct error *error);
