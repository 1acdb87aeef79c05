/* queue_settings.h: what a queue's arguments, and its consumers', ask for. */
#pragma once

#include "broker/catalog/change.h"
#include "lib/amqp/reply.h"

#define QUEUE_UNLIMITED UINT64_MAX
#define LONGEST_TTL_MS ((uint64_t)315360000000) /* ten years */

enum queue_type {
    QUEUE_CLASSIC,
    QUEUE_QUORUM
};
enum queue_overflow {
    OVERFLOW_DROP_HEAD,
    OVERFLOW_REJECT_PUBLISH,
    OVERFLOW_REJECT_PUBLISH_DLX
};

/* Both end with NULL. */
extern const char *const queue_overflow_names[];
extern const char *const queue_locator_names[];

/* Slices borrow from the arguments or the policy. A limit that is not set is QUEUE_UNLIMITED. */
struct queue_settings {
    enum queue_type type;
    enum queue_overflow overflow;
    uint64_t message_ttl_ms, expires_ms;
    uint64_t policy_ttl_ms; /* stays with the messages that arrive while it is in force */
    uint64_t max_length, max_length_bytes;
    uint64_t delivery_limit;
    uint64_t consumer_timeout_ms;
    uint64_t max_priority;
    uint64_t deduplication_window;
    bool lazy, single_active_consumer;
    bool dead_letters, has_dead_letter_routing_key;
    struct slice dead_letter_exchange, dead_letter_routing_key;
};

/* `resource` names the queue in error texts. Arguments that it does not know are ignored. */
bool queue_settings_parse(struct slice arguments, const char *resource,
                          struct queue_settings *settings, struct amqp_refusal *refusal);

/* "classic" or "quorum". */
const char *queue_type_name(enum queue_type type);

/* Refuses flags that the declared queue type cannot have. */
bool queue_type_check_flags(const struct change *change, const char *resource,
                            struct amqp_refusal *refusal);

/* Refuses a redeclaration whose arguments would make a different queue. */
bool queue_arguments_check_same(struct slice received, struct slice current, const char *resource,
                                struct amqp_refusal *refusal);

/* Reads basic.consume's arguments. */
bool consumer_arguments_parse(struct slice arguments, const struct queue_settings *queue,
                              const char *resource, int64_t *priority,
                              struct amqp_refusal *refusal);
