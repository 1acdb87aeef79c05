/* plugins.h: the RabbitMQ plugins whose work warren has built in. */
#pragma once

#include <stdbool.h>

struct plugin {
    const char *name, *description;
    bool is_implicit; /* RabbitMQ enables it only because another needs it */
};

/* Sorted by name, and ended by a row without one. */
extern const struct plugin plugins[];
