#include "broker/manage/destinations.h"

static const struct destination *destination_of(const struct row *row)
{
    return row->object;
}

static struct slice name(const struct row *row)
{
    return destination_of(row)->name;
}

static struct slice vhost_name(const struct row *row)
{
    return destination_of(row)->vhost->name;
}

static bool is_durable(const struct row *row)
{
    return destination_of(row)->durable;
}

static bool is_auto_delete(const struct row *row)
{
    return destination_of(row)->auto_delete;
}

/* A queue always names its type, as in RabbitMQ 4, so that an import cannot change it. */
static json_t *arguments(const struct row *row)
{
    const struct destination *destination = destination_of(row);
    json_t *json = json_from_table(destination->arguments);
    if (destination_is_queue(destination))
        json_object_set_new_nocheck(
            json, "x-queue-type",
            json_string_nocheck(queue_type_name(AS_QUEUE(destination)->settings.type)));
    return json;
}

static json_t *policy_name(const struct row *row)
{
    const struct destination *destination = destination_of(row);
    const struct entry_value *policy =
        row->variant == DEFINITION_POLICY ? destination->policy : destination->operator_policy;
    if (policy)
        return json_from_bytes(policy->policy.name);
    return destination_is_queue(destination) ? json_null() : NULL;
}

const struct field destination_fields[] = {
    {"name", .text = name},
    {"vhost", .text = vhost_name},
    {"durable", .flag = is_durable},
    {"auto_delete", .flag = is_auto_delete},
    {"arguments", .json = arguments},
    {"policy", .json = policy_name, .variant = DEFINITION_POLICY},
    {"operator_policy", .json = policy_name, .variant = DEFINITION_OPERATOR_POLICY},
    {0},
};

static void collect_from(const struct vhost *vhost, enum definition_kind kind,
                         struct snapshot *rows)
{
    snapshot_add_values(rows, kind == DEFINITION_QUEUE ? vhost->queues : vhost->exchanges);
}

void destinations_collect(const struct call *call, enum definition_kind kind, struct snapshot *rows)
{
    const struct vhost *only = call_vhost(call);
    if (only) {
        collect_from(only, kind, rows);
        return;
    }
    CATALOG_EACH_ENTRY (entry, call_catalog(call), DEFINITION_VHOST, SLICE("")) {
        if (caller_may_enter(&call->caller, AS_VHOST(entry)))
            collect_from(AS_VHOST(entry), kind, rows);
    }
}

bool row_is_active(const struct row *row)
{
    return ((const struct definition *)row->object)->state == DEFINITION_ACTIVE;
}

struct queue_definition *queue_in_path(struct call *call)
{
    struct queue_definition *queue = vhost_find_queue(call_vhost(call), call_param(call, "queue"));
    if (!queue)
        call_not_found(call);
    return queue;
}

struct exchange *exchange_in_path(struct call *call)
{
    struct exchange *exchange =
        vhost_find_exchange(call_vhost(call), call_exchange_param(call, "exchange"));
    if (!exchange)
        call_not_found(call);
    return exchange;
}
