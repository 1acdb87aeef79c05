/* definition_events.c: the events for changes to the catalog, as RabbitMQ names them. */
#include "broker/announce/internal.h"

#include "lib/json/json.h"

enum occasion {
    ADDED = 1,
    CHANGED = 2,
    PUT = ADDED | CHANGED,
    REMOVED = 4
};

static const char *kind_name(const struct destination *destination)
{
    return destination_is_queue(destination) ? "queue" : "exchange";
}

/* Each describer adds headers. */

static void name_destination(struct event *event, struct definition *definition)
{
    const struct destination *destination = AS_DESTINATION(definition);
    event_put_string(event, "name", destination->name);
    event_put_string(event, "vhost", destination->vhost->name);
    event_put_text(event, "type",
                   destination_is_queue(destination)
                       ? queue_type_name(AS_QUEUE(destination)->settings.type)
                       : exchange_settings_type_name(&AS_EXCHANGE(destination)->settings));
}

static void describe_destination(struct event *event, struct definition *definition)
{
    const struct destination *destination = AS_DESTINATION(definition);
    name_destination(event, definition);
    event_put_bool(event, "durable", destination->durable);
    event_put_bool(event, "auto_delete", destination->auto_delete);
    if (destination_is_queue(destination))
        event_put_bool(event, "exclusive", AS_QUEUE(destination)->owner != 0);
    else
        event_put_bool(event, "internal", AS_EXCHANGE(destination)->internal);
    event_put_table(event, "arguments", destination->arguments);
}

static void describe_binding(struct event *event, struct definition *definition)
{
    const struct binding *binding = AS_BINDING(definition);
    event_put_string(event, "vhost", binding->destination->vhost->name);
    event_put_string(event, "source_name", binding->source->base.name);
    event_put_text(event, "source_kind", kind_name(&binding->source->base));
    event_put_string(event, "destination_name", binding->destination->name);
    event_put_text(event, "destination_kind", kind_name(binding->destination));
    event_put_string(event, "routing_key", binding->routing_key);
    event_put_table(event, "arguments", binding->arguments);
}

/* Adds the members of an object, or only the one named. */
static void put_members(struct event *event, const json_t *object, const char *only)
{
    struct buffer table = {0};
    struct error unused;
    if (json_to_table(object, &table, &unused)) {
        struct reader reader = reader_of(buffer_slice(&table));
        for (struct amqp_field field; amqp_table_next(&reader, &field);) {
            if (!only || slice_equal(field.name, slice_of_string(only)))
                draft_try_put(&event->draft, field.name, field.value);
        }
    }
    buffer_free(&table);
}

static const json_t *member_of(const struct entry_value *value, const char *name)
{
    return value ? json_object_get(value->document, name) : NULL;
}

static void name_entry(struct event *event, struct definition *definition)
{
    const struct entry_key *key = &AS_ENTRY(definition)->key;
    bool is_permission =
        key->kind == DEFINITION_PERMISSION || key->kind == DEFINITION_TOPIC_PERMISSION;
    if (key->vhost.len)
        event_put_string(event, "vhost", key->vhost);
    if (is_permission)
        event_put_string(event, "user", key->scope);
    if (key->kind != DEFINITION_PERMISSION)
        event_put_string(event, is_permission ? "exchange" : "name", key->name);
}

/* Only for the kinds whose documents hold no secret. */
static void describe_entry(struct event *event, struct definition *definition)
{
    name_entry(event, definition);
    put_members(event, AS_ENTRY(definition)->value->document, NULL);
}

static void describe_tags(struct event *event, struct definition *definition)
{
    name_entry(event, definition);
    put_members(event, AS_ENTRY(definition)->value->document, "tags");
}

static void describe_user_limits(struct event *event, struct definition *definition)
{
    event_put_text(event, "name", "limits");
    event_put_string(event, "username", AS_ENTRY(definition)->key.name);
    put_members(event, member_of(AS_ENTRY(definition)->value, "limits"), NULL);
}

static void describe_vhost_limits(struct event *event, struct definition *definition)
{
    name_entry(event, definition);
    put_members(event, member_of(AS_ENTRY(definition)->value, "value"), NULL);
}

/* Without its value, which may be a URI with a password in it. */
static void name_parameter(struct event *event, struct definition *definition)
{
    const struct entry_key *key = &AS_ENTRY(definition)->key;
    name_entry(event, definition);
    event_put_string(event, "component", key->scope.len ? key->scope : SLICE("global"));
}

static void describe_queue_policy(struct event *event, struct definition *definition)
{
    const struct destination *queue = AS_DESTINATION(definition);
    name_destination(event, definition);
    put_members(event, (queue->policy ? queue->policy : queue->operator_policy)->document, NULL);
}

/* Each condition tells whether its event has happened. */

static bool has_policy(struct definition *queue)
{
    return AS_DESTINATION(queue)->policy || AS_DESTINATION(queue)->operator_policy;
}

static bool has_no_policy(struct definition *queue)
{
    return !has_policy(queue);
}

static bool is_vhost_limits(struct definition *parameter)
{
    return slice_equal(AS_ENTRY(parameter)->key.scope, SLICE(VHOST_LIMITS_COMPONENT));
}

static bool differs(struct definition *definition, const char *member)
{
    const struct entry *entry = AS_ENTRY(definition);
    return !json_equal(member_of(entry->value, member), member_of(entry->previous_value, member));
}

static bool changes_password(struct definition *user)
{
    return differs(user, "password_hash") && AS_ENTRY(user)->value->password.len > 0;
}

static bool clears_password(struct definition *user)
{
    return differs(user, "password_hash") && AS_ENTRY(user)->value->password.len == 0;
}

static bool sets_tags(struct definition *user)
{
    return differs(user, "tags");
}

static size_t count_limits(const struct entry_value *value)
{
    return json_object_size(member_of(value, "limits"));
}

static bool clears_limits(struct definition *user)
{
    return count_limits(AS_ENTRY(user)->value) < count_limits(AS_ENTRY(user)->previous_value);
}

static bool sets_limits(struct definition *user)
{
    return count_limits(AS_ENTRY(user)->value) > 0 && differs(user, "limits") &&
           !clears_limits(user);
}

static const struct rule {
    enum definition_kind kind;
    enum occasion occasions;
    const char *key;
    void (*describe)(struct event *event, struct definition *definition);
    bool (*condition)(struct definition *definition);
} rules[] = {
    {DEFINITION_QUEUE, ADDED, "queue.created", describe_destination, NULL},
    {DEFINITION_QUEUE, CHANGED, "queue.policy.updated", describe_queue_policy, has_policy},
    {DEFINITION_QUEUE, CHANGED, "queue.policy.cleared", name_destination, has_no_policy},
    {DEFINITION_QUEUE, REMOVED, "queue.deleted", name_destination, NULL},
    {DEFINITION_EXCHANGE, ADDED, "exchange.created", describe_destination, NULL},
    {DEFINITION_EXCHANGE, REMOVED, "exchange.deleted", name_destination, NULL},
    {DEFINITION_BINDING, ADDED, "binding.created", describe_binding, NULL},
    {DEFINITION_BINDING, REMOVED, "binding.deleted", describe_binding, NULL},
    {DEFINITION_VHOST, ADDED, "vhost.created", describe_entry, NULL},
    {DEFINITION_VHOST, CHANGED, "vhost.updated", describe_entry, NULL},
    {DEFINITION_VHOST, REMOVED, "vhost.deleted", name_entry, NULL},
    {DEFINITION_USER, ADDED, "user.created", name_entry, NULL},
    {DEFINITION_USER, CHANGED, "user.password.changed", name_entry, changes_password},
    {DEFINITION_USER, CHANGED, "user.password.cleared", name_entry, clears_password},
    {DEFINITION_USER, PUT, "user.tags.set", describe_tags, sets_tags},
    {DEFINITION_USER, PUT, "user.limits.set", describe_user_limits, sets_limits},
    {DEFINITION_USER, CHANGED, "user.limits.cleared", describe_user_limits, clears_limits},
    {DEFINITION_USER, REMOVED, "user.deleted", name_entry, NULL},
    {DEFINITION_PERMISSION, PUT, "permission.created", describe_entry, NULL},
    {DEFINITION_PERMISSION, REMOVED, "permission.deleted", name_entry, NULL},
    {DEFINITION_TOPIC_PERMISSION, PUT, "topic.permission.created", describe_entry, NULL},
    {DEFINITION_TOPIC_PERMISSION, REMOVED, "topic.permission.deleted", name_entry, NULL},
    {DEFINITION_POLICY, PUT, "policy.set", describe_entry, NULL},
    {DEFINITION_POLICY, REMOVED, "policy.cleared", name_entry, NULL},
    {DEFINITION_OPERATOR_POLICY, PUT, "policy.set", describe_entry, NULL},
    {DEFINITION_OPERATOR_POLICY, REMOVED, "operator.policy.cleared", name_entry, NULL},
    {DEFINITION_PARAMETER, PUT, "parameter.set", name_parameter, NULL},
    {DEFINITION_PARAMETER, PUT, "vhost.limits.set", describe_vhost_limits, is_vhost_limits},
    {DEFINITION_PARAMETER, REMOVED, "parameter.cleared", name_parameter, NULL},
    {DEFINITION_PARAMETER, REMOVED, "vhost.limits.cleared", name_entry, is_vhost_limits},
    {DEFINITION_GLOBAL_PARAMETER, PUT, "parameter.set", name_parameter, NULL},
    {DEFINITION_GLOBAL_PARAMETER, REMOVED, "parameter.cleared", name_parameter, NULL},
};

static void tell(struct catalog_observer *observer, struct definition *definition,
                 enum occasion occasion)
{
    struct announcer *announcer = CONTAINER_OF(observer, struct announcer, definition_observer);
    if (catalog_is_echoing(announcer->options.catalog))
        return; /* every node sees the change, and the one that made it tells */
    for (const struct rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++) {
        struct event event;
        if (rule->kind != definition->kind || !(rule->occasions & occasion) ||
            (rule->condition && !rule->condition(definition)) ||
            !event_begin(&event, announcer, rule->key))
            continue;
        event_put_actor(&event, catalog_acting_user(announcer->options.catalog));
        rule->describe(&event, definition);
        event_send(&event);
    }
}

static void on_added(struct catalog_observer *observer, struct definition *definition)
{
    tell(observer, definition, ADDED);
}

static void on_changed(struct catalog_observer *observer, struct definition *definition)
{
    tell(observer, definition, CHANGED);
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    tell(observer, definition, REMOVED);
}

const struct catalog_observer definition_events = {
    .added = on_added, .changed = on_changed, .removed = on_removed};
