/* definitions.h: vhosts, users, exchanges, queues and bindings, as the catalog holds them in
 * memory. Anyone on the loop may read them. Only the catalog changes them, apart from the members
 * that are marked as another layer's. */
#pragma once

#include "broker/catalog/exchange_settings.h"
#include "broker/catalog/queue_settings.h"
#include "lib/base/hash.h"
#include "lib/base/macros.h"

#include <sys/queue.h>

/* The values are stored, and definitions are loaded in this order. */
enum definition_kind {
    DEFINITION_VHOST = 1,
    DEFINITION_USER = 2,
    DEFINITION_EXCHANGE = 3,
    DEFINITION_QUEUE = 4,
    DEFINITION_BINDING = 5,
};

/* While a change is being stored, lookups miss the definition, and other changes to it wait. */
enum definition_state {
    DEFINITION_CREATING,
    DEFINITION_ACTIVE,
    DEFINITION_DELETING
};

struct definition {
    uint64_t id; /* never reused */
    enum definition_kind kind;
    enum definition_state state;
    bool stored; /* survives a restart */
};

struct vhost {
    struct definition definition;
    struct slice name;
    GHashTable *exchanges, *queues;
    struct exchange *default_exchange;
};

struct user {
    struct definition definition;
    struct slice name, password_hash;
};

TAILQ_HEAD(binding_list, binding);

/* What exchanges and queues share: a binding can lead to either. */
struct destination {
    struct definition definition;
    struct vhost *vhost;
    struct slice name, arguments;
    bool durable, auto_delete;
    struct binding_list inbound;

    uint64_t route_stamp;        /* the router's */
    struct queue_handle *handle; /* dispatch's: where messages for it go */
};

struct exchange {
    struct destination base;
    struct exchange_settings settings;
    bool internal;
    struct binding_list outbound;

    void *route_index; /* the router's */
};

struct queue_definition {
    struct destination base;
    struct queue_settings settings;
    uint64_t owner; /* the connection that has it exclusively, or 0 */
    LIST_ENTRY(queue_definition) among_owned;
};

struct binding {
    struct definition definition;
    struct exchange *source;
    struct destination *destination;
    struct slice routing_key, arguments; /* the arguments are sorted by name */
    TAILQ_ENTRY(binding) among_outbound, among_inbound;

    void *route_node; /* the router's, as is the link */
    LIST_ENTRY(binding) among_routes;
};

#define AS_DESTINATION(pointer) CONTAINER_OF(pointer, struct destination, definition)
#define AS_BINDING(pointer) CONTAINER_OF(pointer, struct binding, definition)
#define AS_EXCHANGE(destination) CONTAINER_OF(destination, struct exchange, base)
#define AS_QUEUE(destination) CONTAINER_OF(destination, struct queue_definition, base)

static inline bool destination_is_queue(const struct destination *destination)
{
    return destination->definition.kind == DEFINITION_QUEUE;
}

static inline bool destination_is_active(const struct destination *destination)
{
    return destination && destination->definition.state == DEFINITION_ACTIVE;
}

/* Both return NULL unless it is active. */
static inline struct exchange *vhost_find_exchange(const struct vhost *vhost, struct slice name)
{
    if (name.len == 0)
        return vhost->default_exchange;
    struct destination *found = slice_table_get(vhost->exchanges, name);
    return destination_is_active(found) ? AS_EXCHANGE(found) : NULL;
}

static inline struct queue_definition *vhost_find_queue(const struct vhost *vhost,
                                                        struct slice name)
{
    struct destination *found = slice_table_get(vhost->queues, name);
    return destination_is_active(found) ? AS_QUEUE(found) : NULL;
}

/* How error texts name things: "queue 'orders' in vhost '/'". */
struct resource_text {
    char text[560];
};
struct resource_text resource_describe(enum definition_kind kind, const struct vhost *vhost,
                                       struct slice name);
struct resource_text destination_describe(const struct destination *destination);

/* Each returns false. */
bool refuse_missing(struct amqp_refusal *refusal, enum definition_kind kind,
                    const struct vhost *vhost, struct slice name);
bool refuse_locked(struct amqp_refusal *refusal, const struct queue_definition *queue);

/* Refuses a connection other than the owner of an exclusive queue. */
bool queue_check_owner(const struct queue_definition *queue, uint64_t connection,
                       struct amqp_refusal *refusal);
