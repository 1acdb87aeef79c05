/* entry.h: the definitions that operators write: each is a key and a JSON document, whose members
 * are those of RabbitMQ's definitions file.
 *
 *   kind              vhost  scope      name      document
 *   vhost                               vhost     description, tags, default_queue_type, tracing,
 *                                                 protected_from_deletion
 *   user                                user      password_hash, hashing_algorithm, tags, limits;
 *                                                 logouts, if there were any
 *   permission        vhost  user                 configure, write, read
 *   topic permission  vhost  user       exchange  write, read
 *   policy, operator  vhost             policy    pattern, apply-to, definition, priority
 *   parameter         vhost  component  name      value; for a link, also creator, and for a
 *                                                 shovel, bindings
 *   global parameter                    name      value
 *
 * The catalog fills in defaults, drops other members, and turns a user's "password" into a hash.
 * A number under "logout" joins "logouts", which keeps the highest, in ascending order. */
#pragma once

#include "broker/catalog/definition.h"
#include "broker/catalog/password.h"
#include "broker/catalog/queue_settings.h"

#include <jansson.h>
#include <sys/queue.h>

#define VHOST_LIMITS_COMPONENT "vhost-limits"
#define VHOST_LIMITS_NAME "limits"
#define CLUSTER_NAME_PARAMETER "cluster_name"

#define ENTRY_MAX_DOCUMENT_BYTES (256 * KIB)
#define NO_LIMIT UINT64_MAX
#define MOST_LOGOUTS 64U

struct entry_key {
    enum definition_kind kind;
    struct slice vhost, scope, name;
};

/* What a user's tags allow, with what they imply: an administrator has the first four. */
enum role {
    ROLE_MANAGEMENT = 1,
    ROLE_POLICYMAKER = 2,
    ROLE_MONITORING = 4,
    ROLE_ADMINISTRATOR = 8,
    ROLE_IMPERSONATOR = 16,
};

enum permission {
    PERMISSION_CONFIGURE,
    PERMISSION_WRITE,
    PERMISSION_READ,
    PERMISSION_KINDS
};

enum limit {
    LIMIT_CONNECTIONS,
    LIMIT_CHANNELS,
    LIMIT_QUEUES,
    LIMIT_KINDS
};

/* A document, and what it means for its kind. It never changes, and is reference-counted. */
struct entry_value {
    json_t *document;

    bool tracing, is_protected, has_default_queue_type;
    enum queue_type default_queue_type;

    struct password_hash password;
    unsigned roles;
    uint64_t limits[LIMIT_KINDS];

    struct pattern *permitted[PERMISSION_KINDS];

    struct {
        struct slice name;
        struct pattern *pattern;
        const json_t *definition;
        double priority;
        unsigned targets; /* enum policy_target */
    } policy;
};

struct entry {
    struct definition definition;
    struct entry_key key;
    struct entry_value *value;
    struct entry_value *next_value;     /* while a replacement is being stored */
    struct entry_value *previous_value; /* while observers are told of that replacement */
    LIST_ENTRY(entry) among_grants;
};

#define AS_ENTRY(pointer) CONTAINER_OF(pointer, struct entry, definition)

struct entry_value *entry_value_ref(struct entry_value *value); /* either takes NULL */
void entry_value_unref(struct entry_value *value);
