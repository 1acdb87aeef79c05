/* setting.h: one row of config.c's table of settings, for the files that supply its setters. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

struct config;
struct setting;

/* `name` is what follows a key that ends in a dot. */
typedef bool setter(struct config *config, const struct setting *setting, const char *name,
                    const char *value, struct error *error);

struct setting {
    const char *key;
    setter *set;
    size_t offset;
    uint64_t min, max;
};

static inline void *setting_member(struct config *config, const struct setting *setting)
{
    return (char *)config + setting->offset;
}
