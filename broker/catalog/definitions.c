#include "broker/catalog/definitions.h"

struct destination *vhost_next_destination(const struct vhost *vhost, enum definition_kind kind,
                                           const struct slice *after)
{
    GTree *tree = kind == DEFINITION_QUEUE ? vhost->ordered_queues : vhost->ordered_exchanges;
    GTreeNode *node = after ? g_tree_upper_bound(tree, after) : g_tree_node_first(tree);
    while (node && !destination_is_active(g_tree_node_value(node)))
        node = g_tree_node_next(node);
    return node ? g_tree_node_value(node) : NULL;
}

struct resource_text resource_describe(enum definition_kind kind, const struct vhost *vhost,
                                       struct slice name)
{
    struct resource_text result;
    g_snprintf(result.text, sizeof(result.text), "%s '%.*s' in vhost '%.*s'",
               kind == DEFINITION_QUEUE ? "queue" : "exchange", SLICE_ARG(name),
               SLICE_ARG(vhost->name));
    return result;
}

struct resource_text destination_describe(const struct destination *destination)
{
    return resource_describe(destination->definition.kind, destination->vhost, destination->name);
}

bool refuse_missing(struct amqp_refusal *refusal, enum definition_kind kind,
                    const struct vhost *vhost, struct slice name)
{
    return amqp_refuse(refusal, AMQP_NOT_FOUND, "no %s", resource_describe(kind, vhost, name).text);
}

bool refuse_locked(struct amqp_refusal *refusal, const struct queue_definition *queue)
{
    return amqp_refuse(refusal, AMQP_RESOURCE_LOCKED,
                       "cannot obtain exclusive access to locked %s. It could be originally "
                       "declared on another connection or the exclusive property value does not "
                       "match that of the original declaration.",
                       destination_describe(&queue->base).text);
}

bool queue_check_owner(const struct queue_definition *queue, uint64_t connection,
                       struct amqp_refusal *refusal)
{
    return !queue->owner || queue->owner == connection || refuse_locked(refusal, queue);
}
