/* plan.c: the rules for each kind of change, checked in the order that RabbitMQ checks them. */
#include "broker/catalog/internal.h"

#include "broker/catalog/arguments.h"

enum {
    LONGEST_SHARDED_NAME = 200
};

struct planning {
    struct catalog *catalog;
    const struct change *change;
    struct vhost *vhost;
    struct definition *subject;
    struct amqp_refusal *refusal;
};

static bool is_changing(const struct destination *destination)
{
    return destination && destination->definition.state != DEFINITION_ACTIVE;
}

static enum plan with_subject(struct planning *planning, struct destination *subject,
                              enum plan plan)
{
    planning->subject = subject ? &subject->definition : NULL;
    return subject ? plan : PLAN_REFUSE;
}

static bool check_not_default(struct planning *planning, struct slice exchange_name)
{
    return exchange_name.len > 0 || amqp_refuse(planning->refusal, AMQP_ACCESS_REFUSED,
                                                "operation not permitted on the default exchange");
}

static bool is_reserved(struct slice name)
{
    return slice_starts_with(name, SLICE("amq."));
}

static bool check_not_reserved(struct planning *planning, const char *kind)
{
    struct slice name = planning->change->name;
    return !is_reserved(name) ||
           amqp_refuse(planning->refusal, AMQP_ACCESS_REFUSED,
                       "%s name '%.*s' contains reserved prefix 'amq.*'", kind, SLICE_ARG(name));
}

static bool check_exists(struct planning *planning, const struct destination *found,
                         enum definition_kind kind, struct slice name)
{
    return found || refuse_missing(planning->refusal, kind, planning->vhost, name);
}

static bool check_same(struct planning *planning, const struct destination *current,
                       const char *what, const char *received_text, const char *current_text)
{
    return check_same_text(what, received_text, current_text, destination_describe(current).text,
                           planning->refusal);
}

static bool check_same_flag(struct planning *planning, const struct destination *current,
                            const char *what, bool received, bool held)
{
    return check_same(planning, current, what, received ? "true" : "false",
                      held ? "true" : "false");
}

static bool check_same_lifetime(struct planning *planning, const struct destination *current)
{
    const struct change *change = planning->change;
    bool durable = change->durable && !change->exclusive;
    return check_same_flag(planning, current, "durable", durable, current->durable) &&
           check_same_flag(planning, current, "auto_delete", change->auto_delete,
                           current->auto_delete);
}

static bool check_same_exchange(struct planning *planning, const struct exchange *exchange)
{
    const struct change *change = planning->change;
    const struct destination *current = &exchange->base;
    struct resource_text resource = destination_describe(current);
    struct exchange_settings received;
    return exchange_settings_parse(change->exchange_type, change->arguments, resource.text,
                                   &received, planning->refusal) &&
           check_same(planning, current, "type", exchange_settings_type_name(&received),
                      exchange_settings_type_name(&exchange->settings)) &&
           check_same_lifetime(planning, current) &&
           check_same_flag(planning, current, "internal", change->internal, exchange->internal) &&
           exchange_arguments_check_same(change->arguments, current->arguments, resource.text,
                                         planning->refusal);
}

/* A shard is named after its exchange, and must fit in a short string too. */
static bool check_room_for_shard_names(struct planning *planning)
{
    const struct change *change = planning->change;
    const struct arguments arguments = {change->arguments, "the exchange", planning->refusal};
    return change->name.len <= LONGEST_SHARDED_NAME ||
           !arguments_have(&arguments, "x-shards-per-node") ||
           arguments_refuse(&arguments, "x-shards-per-node", "its name is longer than %d bytes",
                            LONGEST_SHARDED_NAME);
}

static enum plan plan_declare_exchange(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->exchanges, change->name);
    if (!check_not_default(planning, change->name))
        return PLAN_REFUSE;
    if (is_changing(found))
        return PLAN_WAIT;
    if (change->passive && !check_exists(planning, found, DEFINITION_EXCHANGE, change->name))
        return PLAN_REFUSE;
    if (found) {
        bool same = change->passive || check_same_exchange(planning, AS_EXCHANGE(found));
        return with_subject(planning, same ? found : NULL, PLAN_NOTHING);
    }
    if (!check_not_reserved(planning, "exchange") || !check_room_for_shard_names(planning))
        return PLAN_REFUSE;
    struct destination *added =
        registry_add_exchange(planning->catalog, catalog_new_id(planning->catalog), planning->vhost,
                              change, planning->refusal);
    return with_subject(planning, added, PLAN_CREATE);
}

static bool is_spared(const struct change *change, const struct destination *found)
{
    return !found || (change->only_id && change->only_id != found->definition.id);
}

static enum plan plan_delete_exchange(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->exchanges, change->name);
    if (!check_not_default(planning, change->name))
        return PLAN_REFUSE;
    if (is_reserved(change->name)) {
        amqp_refuse(planning->refusal, AMQP_ACCESS_REFUSED, "deletion of system %s not allowed",
                    resource_describe(DEFINITION_EXCHANGE, planning->vhost, change->name).text);
        return PLAN_REFUSE;
    }
    if (is_changing(found))
        return PLAN_WAIT;
    if (is_spared(change, found))
        return PLAN_NOTHING;
    if (change->if_unused && !TAILQ_EMPTY(&AS_EXCHANGE(found)->outbound)) {
        amqp_refuse(planning->refusal, AMQP_PRECONDITION_FAILED, "%s in use",
                    destination_describe(found).text);
        return PLAN_REFUSE;
    }
    return with_subject(planning, found, PLAN_DELETE);
}

static bool check_same_queue(struct planning *planning, const struct queue_definition *queue)
{
    const struct change *change = planning->change;
    struct resource_text resource = destination_describe(&queue->base);
    if (change->exclusive != (queue->owner != 0))
        return refuse_locked(planning->refusal, queue);
    return check_same_lifetime(planning, &queue->base) &&
           queue_arguments_check_same(change->arguments, queue->base.arguments, resource.text,
                                      planning->refusal);
}

static enum plan plan_create_queue(struct planning *planning)
{
    struct change change = *planning->change;
    struct generated_name generated = {0};
    if (change.name.len == 0) {
        generated = generate_name("amq.gen-");
        change.name = slice_of_string(generated.text);
    }
    struct resource_text resource =
        resource_describe(DEFINITION_QUEUE, planning->vhost, change.name);
    if (!queue_type_check_flags(planning->change, resource.text, planning->refusal))
        return PLAN_REFUSE;
    struct destination *added =
        registry_add_queue(planning->catalog, catalog_new_id(planning->catalog), planning->vhost,
                           &change, planning->refusal);
    return with_subject(planning, added, PLAN_CREATE);
}

static enum plan plan_declare_queue(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->queues, change->name);
    if (!change->passive && !check_not_reserved(planning, "queue"))
        return PLAN_REFUSE;
    if (is_changing(found))
        return PLAN_WAIT;
    if (change->passive && !check_exists(planning, found, DEFINITION_QUEUE, change->name))
        return PLAN_REFUSE;
    if (!found)
        return plan_create_queue(planning);
    bool allowed = queue_check_owner(AS_QUEUE(found), change->connection, planning->refusal) &&
                   (change->passive || check_same_queue(planning, AS_QUEUE(found)));
    return with_subject(planning, allowed ? found : NULL, PLAN_NOTHING);
}

static enum plan plan_delete_queue(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->queues, change->name);
    if (is_changing(found))
        return PLAN_WAIT;
    if (is_spared(change, found))
        return PLAN_NOTHING;
    bool allowed = queue_check_owner(AS_QUEUE(found), change->connection, planning->refusal);
    return with_subject(planning, allowed ? found : NULL, PLAN_DELETE);
}

static bool check_may_bind(struct planning *planning, const struct destination *destination)
{
    return !destination_is_queue(destination) ||
           queue_check_owner(AS_QUEUE(destination), planning->change->connection,
                             planning->refusal);
}

static enum plan plan_between(struct planning *planning, const struct binding *model)
{
    struct binding *found = registry_find_binding(planning->catalog, model);
    bool is_unbind = planning->change->kind == CHANGE_UNBIND;
    if (found && found->definition.state != DEFINITION_ACTIVE)
        return PLAN_WAIT;
    if (is_unbind && !found)
        return PLAN_NOTHING;
    if (!check_may_bind(planning, model->destination))
        return PLAN_REFUSE;
    if (is_unbind) {
        planning->subject = &found->definition;
        return PLAN_DELETE;
    }
    if (found)
        return PLAN_NOTHING;
    if (!exchange_check_binding(&model->source->settings, model->routing_key, model->arguments,
                                planning->refusal))
        return PLAN_REFUSE;
    struct catalog *catalog = planning->catalog;
    planning->subject = &registry_add_binding(catalog, catalog_new_id(catalog), model)->definition;
    return PLAN_CREATE;
}

static enum plan plan_binding(struct planning *planning)
{
    const struct change *change = planning->change;
    const struct vhost *vhost = planning->vhost;
    if (!check_not_default(planning, change->source) ||
        (change->to_exchange && !check_not_default(planning, change->name)))
        return PLAN_REFUSE;

    struct destination *source = slice_table_get(vhost->exchanges, change->source);
    struct destination *destination =
        slice_table_get(change->to_exchange ? vhost->exchanges : vhost->queues, change->name);
    if (is_changing(source) || is_changing(destination))
        return PLAN_WAIT;
    if (!source || !destination) {
        enum definition_kind kind = change->to_exchange ? DEFINITION_EXCHANGE : DEFINITION_QUEUE;
        if (check_exists(planning, source, DEFINITION_EXCHANGE, change->source))
            check_exists(planning, destination, kind, change->name);
        return change->kind == CHANGE_UNBIND ? PLAN_NOTHING : PLAN_REFUSE;
    }

    struct buffer sorted = {0};
    amqp_table_sort(&sorted, change->arguments);
    enum plan plan = plan_between(planning, &(struct binding){.source = AS_EXCHANGE(source),
                                                              .destination = destination,
                                                              .routing_key = change->routing_key,
                                                              .arguments = buffer_slice(&sorted)});
    buffer_free(&sorted);
    return plan;
}

enum plan plan_change(struct catalog *catalog, const struct change *change,
                      struct definition **subject, struct amqp_refusal *refusal)
{
    static enum plan (*const planners[])(struct planning *) = {
        [CHANGE_DECLARE_EXCHANGE] = plan_declare_exchange,
        [CHANGE_DELETE_EXCHANGE] = plan_delete_exchange,
        [CHANGE_DECLARE_QUEUE] = plan_declare_queue,
        [CHANGE_DELETE_QUEUE] = plan_delete_queue,
        [CHANGE_BIND] = plan_binding,
        [CHANGE_UNBIND] = plan_binding,
    };
    struct planning planning = {.catalog = catalog,
                                .change = change,
                                .vhost = catalog_find_vhost(catalog, change->vhost),
                                .refusal = refusal};
    if (!planning.vhost) {
        amqp_refuse(refusal, AMQP_NOT_FOUND, "vhost %.*s not found", SLICE_ARG(change->vhost));
        return PLAN_REFUSE;
    }
    enum plan plan = planners[change->kind](&planning);
    *subject = planning.subject;
    return plan;
}
