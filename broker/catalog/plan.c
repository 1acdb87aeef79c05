/* plan.c: the rules for exchanges, queues and bindings, checked in the order that RabbitMQ checks
 * them. */
#include "broker/catalog/internal.h"

#include "broker/catalog/access.h"
#include "broker/catalog/arguments.h"

#include <inttypes.h>

struct planning {
    struct catalog *catalog;
    const struct change *change;
    struct vhost *vhost;
    struct access access;
    struct definition *subject;
    struct amqp_refusal *refusal;
};

static bool check_may(struct planning *planning, enum permission permission,
                      enum definition_kind kind, struct slice name)
{
    return access_check(&planning->access, permission, kind, name, planning->refusal);
}

/* An argument that passes messages on to an exchange needs what a binding would. */
static bool check_may_pass_on(struct planning *planning, enum definition_kind kind,
                              struct slice name, const char *argument)
{
    struct amqp_value exchange;
    return !amqp_table_find(planning->change->arguments, slice_of_string(argument), &exchange) ||
           exchange.type != AMQP_STRING ||
           (check_may(planning, PERMISSION_READ, kind, name) &&
            check_may(planning, PERMISSION_WRITE, DEFINITION_EXCHANGE, exchange.bytes));
}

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

static bool check_room_for_shard_names(struct planning *planning)
{
    const struct change *change = planning->change;
    const struct arguments arguments = {change->arguments, "the exchange", planning->refusal};
    return change->name.len <= EXCHANGE_LONGEST_SHARDED_NAME ||
           !arguments_have(&arguments, "x-shards-per-node") ||
           arguments_refuse(&arguments, "x-shards-per-node", "its name is longer than %d bytes",
                            EXCHANGE_LONGEST_SHARDED_NAME);
}

static enum plan plan_declare_exchange(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->exchanges, change->name);
    if (!check_not_default(planning, change->name) ||
        (!change->passive &&
         !check_may(planning, PERMISSION_CONFIGURE, DEFINITION_EXCHANGE, change->name)))
        return PLAN_REFUSE;
    if (is_changing(found))
        return PLAN_WAIT;
    if (change->passive && !check_exists(planning, found, DEFINITION_EXCHANGE, change->name))
        return PLAN_REFUSE;
    if (found) {
        bool same = change->passive || change->keeps_existing ||
                    check_same_exchange(planning, AS_EXCHANGE(found));
        return with_subject(planning, same ? found : NULL, PLAN_NOTHING);
    }
    if (!check_not_reserved(planning, "exchange") || !check_room_for_shard_names(planning) ||
        !check_may_pass_on(planning, DEFINITION_EXCHANGE, change->name, "alternate-exchange"))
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
    if (!check_may(planning, PERMISSION_CONFIGURE, DEFINITION_EXCHANGE, change->name))
        return PLAN_REFUSE;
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

/* Returns the change's arguments, with the type added if the change leaves it to a default that is
 * not classic. They borrow from `storage`. */
static struct slice arguments_with_type(const struct change *change, enum queue_type type,
                                        struct buffer *storage)
{
    struct slice given = amqp_table_get_string(change->arguments, "x-queue-type");
    bool leaves_it = given.len == 0 || slice_equal(given, SLICE("undefined"));
    bool could_be_quorum = change->durable && !change->exclusive && !change->auto_delete;
    if (type == QUEUE_CLASSIC || !leaves_it || !could_be_quorum || change->name.len == 0)
        return change->arguments;
    amqp_table_copy_except(storage, change->arguments, (const char *const[]){"x-queue-type", NULL});
    amqp_table_put_string(storage, "x-queue-type", slice_of_string(queue_type_name(type)));
    return buffer_slice(storage);
}

static bool check_same_queue(struct planning *planning, const struct queue_definition *queue)
{
    const struct change *change = planning->change;
    if (change->exclusive != (queue->owner != 0))
        return refuse_locked(planning->refusal, queue);

    /* A queue from before the default became quorum can still be declared as it always was. */
    enum queue_type type =
        MIN(queue->settings.type, catalog_default_queue_type(planning->catalog, planning->vhost));
    struct buffer storage = {0};
    bool is_same = check_same_lifetime(planning, &queue->base) &&
                   queue_arguments_check_same(
                       arguments_with_type(change, type, &storage), queue->base.arguments,
                       destination_describe(&queue->base).text, planning->refusal);
    buffer_free(&storage);
    return is_same;
}

bool plan_check_queue_limit(const struct catalog *catalog, const struct vhost *vhost,
                            size_t pending, struct slice name, struct amqp_refusal *refusal)
{
    uint64_t limit = access_vhost_limit(catalog, vhost, LIMIT_QUEUES);
    return g_hash_table_size(vhost->queues) + pending < limit ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "cannot declare queue '%.*s': queue limit in vhost '%.*s' (%" PRIu64
                       ") is reached",
                       SLICE_ARG(name), SLICE_ARG(vhost->name), limit);
}

static enum plan plan_create_queue(struct planning *planning, struct slice name)
{
    struct catalog *catalog = planning->catalog;
    struct change change = *planning->change;
    struct resource_text resource = resource_describe(DEFINITION_QUEUE, planning->vhost, name);
    /* An import has checked the limit already. */
    if ((!change.keeps_existing &&
         !plan_check_queue_limit(catalog, planning->vhost, 0, name, planning->refusal)) ||
        !check_may_pass_on(planning, DEFINITION_QUEUE, name, "x-dead-letter-exchange") ||
        !queue_type_check_flags(&change, resource.text, planning->refusal))
        return PLAN_REFUSE;

    struct buffer storage = {0};
    change.arguments = arguments_with_type(
        &change, catalog_default_queue_type(catalog, planning->vhost), &storage);
    change.name = name;
    struct destination *added = registry_add_queue(catalog, catalog_new_id(catalog),
                                                   planning->vhost, &change, planning->refusal);
    buffer_free(&storage);
    return with_subject(planning, added, PLAN_CREATE);
}

static enum plan plan_declare_queue(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->queues, change->name);
    struct generated_name generated = {0};
    if (change->name.len == 0)
        generated = generate_name("amq.gen-");
    struct slice name = change->name.len > 0 ? change->name : slice_of_string(generated.text);
    /* An export lists the durable queues whose names were generated. */
    if (!change->passive && ((!change->keeps_existing && !check_not_reserved(planning, "queue")) ||
                             !check_may(planning, PERMISSION_CONFIGURE, DEFINITION_QUEUE, name)))
        return PLAN_REFUSE;
    if (is_changing(found))
        return PLAN_WAIT;
    if (change->passive && !check_exists(planning, found, DEFINITION_QUEUE, change->name))
        return PLAN_REFUSE;
    planning->catalog->counts.queues_declared += !change->passive;
    if (!found)
        return plan_create_queue(planning, name);
    bool allowed = change->keeps_existing ||
                   (queue_check_owner(AS_QUEUE(found), change->connection, planning->refusal) &&
                    (change->passive || check_same_queue(planning, AS_QUEUE(found))));
    return with_subject(planning, allowed ? found : NULL, PLAN_NOTHING);
}

static enum plan plan_delete_queue(struct planning *planning)
{
    const struct change *change = planning->change;
    struct destination *found = slice_table_get(planning->vhost->queues, change->name);
    if (!check_may(planning, PERMISSION_CONFIGURE, DEFINITION_QUEUE, change->name))
        return PLAN_REFUSE;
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
    if (!found && !exchange_check_binding(&model->source->settings, model->routing_key,
                                          model->arguments, planning->refusal))
        return PLAN_REFUSE;
    if (!check_may_bind(planning, model->destination))
        return PLAN_REFUSE;
    if (found) {
        planning->subject = &found->definition;
        return is_unbind ? PLAN_DELETE : PLAN_NOTHING;
    }
    struct catalog *catalog = planning->catalog;
    planning->subject = &registry_add_binding(catalog, catalog_new_id(catalog), model)->definition;
    return PLAN_CREATE;
}

static bool check_may_overhear(struct planning *planning)
{
    const struct change *change = planning->change;
    return !exchange_tells_of_all(change->source) || change->kind == CHANGE_UNBIND ||
           access_has_role(&planning->access, ROLE_MONITORING) ||
           amqp_refuse(planning->refusal, AMQP_ACCESS_REFUSED,
                       "binding to exchange '%.*s' refused for user '%.*s': it needs the "
                       "monitoring or administrator tag",
                       SLICE_ARG(change->source), SLICE_ARG(change->user));
}

static bool check_may_join(struct planning *planning, enum definition_kind kind,
                           const struct destination *source)
{
    const struct change *change = planning->change;
    return check_may(planning, PERMISSION_WRITE, kind, change->name) &&
           check_not_default(planning, change->source) &&
           (!change->to_exchange || check_not_default(planning, change->name)) &&
           check_may(planning, PERMISSION_READ, DEFINITION_EXCHANGE, change->source) &&
           (!source ||
            (access_check_topic(access_topic_rule(&planning->access, AS_EXCHANGE(source)),
                                PERMISSION_READ, change->routing_key, planning->refusal) &&
             check_may_overhear(planning)));
}

static enum plan plan_binding(struct planning *planning)
{
    const struct change *change = planning->change;
    const struct vhost *vhost = planning->vhost;
    enum definition_kind kind = change->to_exchange ? DEFINITION_EXCHANGE : DEFINITION_QUEUE;
    struct destination *source = slice_table_get(vhost->exchanges, change->source);
    if (!check_may_join(planning, kind, source))
        return PLAN_REFUSE;

    struct destination *destination =
        slice_table_get(change->to_exchange ? vhost->exchanges : vhost->queues, change->name);
    if (is_changing(source) || is_changing(destination))
        return PLAN_WAIT;
    if (!source || !destination) {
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

/* AMQP's own encoding sees to this, but other interfaces can say more. */
static bool check_lengths(const struct change *change, struct amqp_refusal *refusal)
{
    return MAX(change->name.len, MAX(change->source.len, change->routing_key.len)) <= UINT8_MAX ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "a name or routing key is longer than 255 bytes");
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
    *subject = NULL;
    if (change->kind == CHANGE_PUT_ENTRY || change->kind == CHANGE_DELETE_ENTRY)
        return plan_entry(catalog, change, subject, refusal);
    if (!check_lengths(change, refusal))
        return PLAN_REFUSE;
    struct entry *vhost;
    enum plan plan = plan_owner(catalog, DEFINITION_VHOST, change->vhost, &vhost, refusal);
    if (plan != PLAN_NOTHING)
        return plan;

    struct planning planning = {.catalog = catalog,
                                .change = change,
                                .vhost = AS_VHOST(vhost),
                                .access = {catalog, change->user, AS_VHOST(vhost)},
                                .refusal = refusal};
    plan = planners[change->kind](&planning);
    *subject = planning.subject;
    return plan;
}
