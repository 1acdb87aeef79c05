/* exchange_settings.h: what an exchange's type and arguments ask for, and which bindings suit it.
 */
#pragma once

#include "lib/amqp/content.h"
#include "lib/amqp/reply.h"

enum {
    EXCHANGE_MOST_SHARDS = 1024,
    EXCHANGE_LONGEST_SHARDED_NAME = 200 /* a shard is named after it, in a short string too */
};

enum exchange_type {
    EXCHANGE_DIRECT,
    EXCHANGE_FANOUT,
    EXCHANGE_TOPIC,
    EXCHANGE_HEADERS,
    EXCHANGE_CONSISTENT_HASH,
    EXCHANGE_MODULUS_HASH,
    EXCHANGE_FEDERATION_UPSTREAM, /* a fanout that holds back what a downstream would drop */
};

/* By type, and ended by NULL. The delayed type routes as one of these. */
extern const char *const exchange_type_names[];
#define EXCHANGE_DELAYED_TYPE "x-delayed-message"

enum hash_source {
    HASH_ROUTING_KEY,
    HASH_HEADER,
    HASH_PROPERTY
};

/* Slices borrow from the arguments or the policy. */
struct exchange_settings {
    enum exchange_type type; /* how it routes */
    bool delays;             /* it was declared as x-delayed-message */
    bool has_alternate;
    struct slice alternate;
    uint64_t shard_count; /* queues that the broker declares for it, or 0 */
    enum hash_source hash_source;
    enum amqp_property hash_property;
    struct slice hash_header;
    uint64_t max_hops;
    struct slice downstream_cluster, downstream_vhost;
};

/* `resource` names the exchange in error texts. */
bool exchange_settings_parse(struct slice type, struct slice arguments, const char *resource,
                             struct exchange_settings *settings, struct amqp_refusal *refusal);

/* The type as it was declared. */
const char *exchange_settings_type_name(const struct exchange_settings *settings);

/* Refuses a redeclaration whose arguments would make a different exchange. */
bool exchange_arguments_check_same(struct slice received, struct slice current,
                                   const char *resource, struct amqp_refusal *refusal);

bool exchange_check_binding(const struct exchange_settings *settings, struct slice routing_key,
                            struct slice arguments, struct amqp_refusal *refusal);

/* The routing key of a consistent-hash binding, as a number; 0 if it is not a positive one. */
uint64_t exchange_binding_weight(struct slice routing_key);
