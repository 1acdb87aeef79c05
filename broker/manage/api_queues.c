/* api_queues.c: queues. */
#include "broker/catalog/policy.h"
#include "broker/manage/changes.h"
#include "broker/manage/destinations.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/manage/submit.h"

static const struct queue_definition *queue_of(const struct row *row)
{
    return row->object;
}

static struct slice type(const struct row *row)
{
    return slice_of_string(queue_type_name(queue_of(row)->settings.type));
}

static bool is_exclusive(const struct row *row)
{
    return queue_of(row)->owner;
}

static json_t *effective_policy(const struct row *row)
{
    return policy_effective_definition(&queue_of(row)->base);
}

static json_t *delivery_limit(const struct row *row)
{
    uint64_t limit = queue_of(row)->settings.delivery_limit;
    if (!destination_is_quorum_queue(row->object))
        return NULL;
    return limit == QUEUE_UNLIMITED ? json_string("unlimited") : json_integer((json_int_t)limit);
}

static const struct field queue_fields[] = {
    {"type", .text = type},
    {"exclusive", .flag = is_exclusive},
    {"effective_policy_definition", .json = effective_policy},
    {"delivery_limit", .json = delivery_limit},
    {0},
};

const struct shape queue_shape = {
    .fields = {destination_fields, queue_fields, placement_fields, queue_stats_fields},
    .lacks_figures = placement_lacks_figures};

static void prefetch_handle(const void *queue)
{
    __builtin_prefetch(((const struct queue_definition *)queue)->base.handle);
}

static void list_queues(struct call *call)
{
    const struct listing_kind kind = {&queue_shape, .shows = row_is_active,
                                      .prefetch = prefetch_handle,
                                      .has_details = call->route->variant};
    destinations_collect(call, DEFINITION_QUEUE, listing_reply(call, &kind));
}

static void get_queue(struct call *call)
{
    struct queue_definition *queue = queue_in_path(call);
    if (queue)
        shape_reply(call, &queue_shape, queue);
}

static void put_queue(struct call *call)
{
    struct change change = {.vhost = call_param(call, "vhost"), .name = call_param(call, "queue")};
    struct slice home = {0};
    if (!change_read_queue(&call->body, &change) || !input_name(&call->body, "node", &home))
        call_reject_body(call);
    else if (home.len == 0 || node_is_here(call, home, node_not_contacted))
        submit(call, &change);
}

/* As in RabbitMQ, the operator may delete an exclusive queue, and the API's users may not. */
static void delete_queue(struct call *call)
{
    const struct queue_definition *queue = queue_in_path(call);
    if (!queue)
        return;
    if (call_query_is_true(call, "if-empty") || call_query_is_true(call, "if-unused"))
        errand_delete_queue(call);
    else
        submit_update(call,
                      &(struct change){.kind = CHANGE_DELETE_QUEUE,
                                       .connection = call->caller.is_operator ? queue->owner : 0,
                                       .vhost = queue->base.vhost->name,
                                       .name = queue->base.name});
}

const struct route queue_routes[] = {
    {"GET", "/api/queues", ACCESS_MANAGEMENT, list_queues, .flags = ROUTE_QUEUE_SHARES},
    {"GET", "/api/queues/detailed", ACCESS_MANAGEMENT, list_queues, ROUTE_QUEUE_SHARES, true},
    {"GET", "/api/queues/{vhost}", ACCESS_VHOST, list_queues, .flags = ROUTE_QUEUE_SHARES},
    {"GET", "/api/queues/{vhost}/{queue}", ACCESS_VHOST, get_queue, .flags = ROUTE_QUEUE_SHARES},
    {"PUT", "/api/queues/{vhost}/{queue}", ACCESS_VHOST, .handle = put_queue},
    {"DELETE", "/api/queues/{vhost}/{queue}", ACCESS_VHOST, .handle = delete_queue},
    {0},
};
