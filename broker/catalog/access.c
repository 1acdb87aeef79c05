#include "broker/catalog/access.h"

#include "broker/catalog/pattern.h"

const char *const permission_names[] = {"configure", "write", "read"};

static const struct entry *find_permission(const struct access *access)
{
    return catalog_find_entry(access->catalog, &(struct entry_key){.kind = DEFINITION_PERMISSION,
                                                                   .vhost = access->vhost->name,
                                                                   .scope = access->user});
}

bool access_may_enter(const struct access *access)
{
    return access->user.len == 0 || find_permission(access);
}

bool access_has_role(const struct access *access, enum role role)
{
    const struct user *user = catalog_find_user(access->catalog, access->user);
    return access->user.len == 0 || (user && user_has_role(user, role));
}

bool access_check(const struct access *access, enum permission permission,
                  enum definition_kind kind, struct slice name, struct amqp_refusal *refusal)
{
    if (access->user.len == 0)
        return true;
    if (kind == DEFINITION_EXCHANGE && name.len == 0)
        name = SLICE("amq.default");
    const struct entry *granted = find_permission(access);
    return (granted && pattern_matches(granted->value->permitted[permission], name)) ||
           amqp_refuse(refusal, AMQP_ACCESS_REFUSED, "%s access to %s refused for user '%.*s'",
                       permission_names[permission],
                       resource_describe(kind, access->vhost, name).text, SLICE_ARG(access->user));
}

const struct entry *access_topic_rule(const struct access *access, const struct exchange *exchange)
{
    if (exchange->settings.type != EXCHANGE_TOPIC)
        return NULL;
    return catalog_find_entry(access->catalog,
                              &(struct entry_key){DEFINITION_TOPIC_PERMISSION, access->vhost->name,
                                                  access->user, exchange->base.name});
}

bool access_check_topic(const struct entry *rule, enum permission permission,
                        struct slice routing_key, struct amqp_refusal *refusal)
{
    return !rule || pattern_matches(rule->value->permitted[permission], routing_key) ||
           amqp_refuse(refusal, AMQP_ACCESS_REFUSED,
                       "%s access to topic '%.*s' in exchange '%.*s' in vhost '%.*s' refused for "
                       "user '%.*s'",
                       permission_names[permission], SLICE_ARG(routing_key),
                       SLICE_ARG(rule->key.name), SLICE_ARG(rule->key.vhost),
                       SLICE_ARG(rule->key.scope));
}

const struct entry *access_vhost_limits(const struct catalog *catalog, const struct vhost *vhost)
{
    return catalog_find_entry(catalog, &(struct entry_key){DEFINITION_PARAMETER, vhost->name,
                                                           SLICE(VHOST_LIMITS_COMPONENT),
                                                           SLICE(VHOST_LIMITS_NAME)});
}

uint64_t access_vhost_limit(const struct catalog *catalog, const struct vhost *vhost,
                            enum limit limit)
{
    const struct entry *limits = access_vhost_limits(catalog, vhost);
    return limits ? limits->value->limits[limit] : NO_LIMIT;
}
