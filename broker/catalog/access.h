/* access.h: what a user may do in a vhost. Every interface asks here. */
#pragma once

#include "broker/catalog/catalog.h"

/* "configure", "write" and "read". */
extern const char *const permission_names[];

/* An empty user is the broker itself or its operator, who may do anything. */
struct access {
    const struct catalog *catalog;
    struct slice user;
    const struct vhost *vhost;
};

/* Whether the user has any permissions there, even ones that match nothing. */
bool access_may_enter(const struct access *access);

bool access_has_role(const struct access *access, enum role role);

/* `kind` is that of a queue or an exchange, which need not exist. */
bool access_check(const struct access *access, enum permission permission,
                  enum definition_kind kind, struct slice name, struct amqp_refusal *refusal);

/* What restricts the user's routing keys on the exchange until the catalog next changes, or NULL.
 */
const struct entry *access_topic_rule(const struct access *access, const struct exchange *exchange);

/* Allows anything if the rule is NULL. */
bool access_check_topic(const struct entry *rule, enum permission permission,
                        struct slice routing_key, struct amqp_refusal *refusal);

/* NO_LIMIT if none is set. */
uint64_t access_vhost_limit(const struct catalog *catalog, const struct vhost *vhost,
                            enum limit limit);
/* The parameter that holds them, or NULL. */
const struct entry *access_vhost_limits(const struct catalog *catalog, const struct vhost *vhost);
