/* plugins.h: the RabbitMQ plugins whose work warren has built in. */
#pragma once

struct plugin {
    const char *name, *description;
};

/* Sorted by name, and ended by a row without one. */
extern const struct plugin plugins[];
