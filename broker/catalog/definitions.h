/* definitions.h: vhosts, users, exchanges, queues and bindings, as the catalog holds them in
 * memory. Anyone on the loop may read them. Only the catalog changes them, apart from the members
 * that are marked as another layer's. */
#pragma once

#include "broker/catalog/entry.h"
#include "broker/catalog/exchange_settings.h"
#include "broker/catalog/traffic.h"
#include "lib/base/hash.h"
#include "lib/base/macros.h"

#include <sys/queue.h>

/* The broker's own topic exchanges. The first is in every vhost, the others in the default one. */
#define TRACE_EXCHANGE "amq.rabbitmq.trace"
#define LOG_EXCHANGE "amq.rabbitmq.log"
#define EVENT_EXCHANGE "amq.rabbitmq.event"

struct vhost {
    struct entry entry;
    struct slice name;
    GHashTable *exchanges, *queues;
    GTree *ordered_exchanges, *ordered_queues;
    struct exchange *default_exchange;
    struct sweep *sweep; /* while a change of policy is being applied */

    /* The sessions'. */
    size_t connection_count;
    uint64_t review_round; /* in which its connections are next reviewed */
    struct traffic traffic;
    uint64_t bytes_received, bytes_sent;

    struct backlog backlog; /* its queues', as of the end of the last loop turn */
};

struct user {
    struct entry entry;
    struct slice name;
    LIST_HEAD(, entry) grants; /* its permissions and topic permissions, in any state */

    /* The sessions'. */
    size_t connection_count, channel_count;
    uint64_t review_round;
};

TAILQ_HEAD(binding_list, binding);

/* What exchanges and queues share: a binding can lead to either. */
struct destination {
    struct definition definition;
    struct vhost *vhost;
    struct slice name, arguments;
    struct slice home; /* in a cluster, where its messages were first placed */
    bool durable, auto_delete;
    struct binding_list inbound;
    struct entry_value *policy, *operator_policy; /* references, or NULL; its settings obey them */

    uint64_t route_stamp;        /* the router's */
    struct queue_handle *handle; /* dispatch's: where messages for it go */
};

struct exchange {
    struct destination base;
    struct exchange_settings settings;
    bool internal;
    struct binding_list outbound;

    void *route_index;                /* the router's */
    uint64_t publish_in, publish_out; /* the sessions': all publishes, and those that were routed */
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

#define AS_VHOST(pointer) CONTAINER_OF(pointer, struct vhost, entry)
#define AS_USER(pointer) CONTAINER_OF(pointer, struct user, entry)
#define AS_DESTINATION(pointer) CONTAINER_OF(pointer, struct destination, definition)
#define AS_BINDING(pointer) CONTAINER_OF(pointer, struct binding, definition)
#define AS_EXCHANGE(destination) CONTAINER_OF(destination, struct exchange, base)
#define AS_QUEUE(destination) CONTAINER_OF(destination, struct queue_definition, base)

static inline bool user_has_role(const struct user *user, enum role role)
{
    return user->entry.value->roles & role;
}

/* Logs and events tell of every vhost, so rights in the one that has them are not enough. */
static inline bool exchange_tells_of_all(struct slice name)
{
    return slice_equal(name, SLICE(LOG_EXCHANGE)) || slice_equal(name, SLICE(EVENT_EXCHANGE));
}

static inline bool destination_is_queue(const struct destination *destination)
{
    return destination->definition.kind == DEFINITION_QUEUE;
}

static inline bool destination_is_quorum_queue(const struct destination *destination)
{
    return destination_is_queue(destination) &&
           AS_QUEUE(destination)->settings.type == QUEUE_QUORUM;
}

static inline bool definition_holds_messages(const struct definition *definition)
{
    return definition->kind == DEFINITION_QUEUE ||
           (definition->kind == DEFINITION_EXCHANGE &&
            AS_EXCHANGE(AS_DESTINATION(definition))->settings.delays);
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

/* The active queue or exchange whose name comes next, or first if `after` is NULL. A walk that
 * keeps only the last name can be resumed, whatever has been deleted meanwhile. */
struct destination *vhost_next_destination(const struct vhost *vhost, enum definition_kind kind,
                                           const struct slice *after);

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
