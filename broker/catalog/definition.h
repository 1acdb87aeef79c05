/* definition.h: what every kind of definition begins with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The values are stored, and definitions are loaded in this order. */
enum definition_kind {
    DEFINITION_VHOST = 1,
    DEFINITION_USER = 2,
    DEFINITION_EXCHANGE = 3,
    DEFINITION_QUEUE = 4,
    DEFINITION_BINDING = 5,
    DEFINITION_PERMISSION = 6,
    DEFINITION_TOPIC_PERMISSION = 7,
    DEFINITION_POLICY = 8,
    DEFINITION_OPERATOR_POLICY = 9,
    DEFINITION_PARAMETER = 10,
    DEFINITION_GLOBAL_PARAMETER = 11,
};

/* While a change to a definition is being stored, other changes to it wait. */
enum definition_state {
    DEFINITION_CREATING,
    DEFINITION_ACTIVE,
    DEFINITION_DELETING
};

struct definition {
    uint64_t id;       /* never reused */
    uint64_t revision; /* in a cluster, of its last change */
    enum definition_kind kind;
    enum definition_state state;
    bool stored; /* survives a restart */
};

/* The kinds that entry.h describes. */
static inline bool definition_is_entry(const struct definition *definition)
{
    return definition->kind < DEFINITION_EXCHANGE || definition->kind > DEFINITION_BINDING;
}
