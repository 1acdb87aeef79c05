/* api_overview.c: the totals of the cluster, or of the vhosts that are the caller's. */
#include "broker/manage/rates.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/manage/shares.h"

/* Appends a struct series for each node that has a share in it. */
static void add_parts(struct buffer *parts, const struct call *call, enum subject subject,
                      void *object)
{
    struct series read[MOST_MEMBERS];
    size_t count = series_read_all(read, call, subject, object);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) /* every node counts all of these */
            read[i].present.of[MEASURE_QUEUES] = read[i].present.of[MEASURE_EXCHANGES] = 0;
        *BUFFER_PUSH(parts, struct series) = read[i];
    }
}

static json_t *add_rates(json_t *object, const struct call *call, const struct buffer *parts,
                         enum measure first, enum measure last)
{
    return rates_add(object, call, (const void *)buffer_slice(parts).data,
                     BUFFER_COUNT(parts, struct series), first, last);
}

static json_int_t sum_of(const struct buffer *parts, enum measure measure)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < BUFFER_COUNT(parts, struct series); i++)
        sum += BUFFER_ITEM(parts, struct series, i)->present.of[measure];
    return (json_int_t)sum;
}

json_t *overview_pooled(const struct call *call)
{
    if (caller_is(&call->caller, ROLE_MONITORING))
        return json_pack("{so}", "listeners", node_listeners(call->manage));
    const struct user *user = catalog_find_user(call_catalog(call), call->caller.name);
    return json_pack("{sI sI}", "connections", (json_int_t)(user ? user->connection_count : 0),
                     "channels", (json_int_t)(user ? user->channel_count : 0));
}

static json_t *pool(const struct call *call, const char *name)
{
    json_auto_t *own = overview_pooled(call);
    return shares_pool(shares_first(call, SUBJECT_NODE, call->manage), name,
                       json_incref(json_object_get(own, name)));
}

static json_t *count_objects(const struct call *call, const struct buffer *parts)
{
    json_t *totals = json_pack("{sI sI}", "queues", sum_of(parts, MEASURE_QUEUES), "exchanges",
                               sum_of(parts, MEASURE_EXCHANGES));
    json_object_update_new(
        totals, caller_is(&call->caller, ROLE_MONITORING)
                    ? json_pack("{sI sI sI}", "connections", sum_of(parts, MEASURE_CONNECTIONS),
                                "channels", sum_of(parts, MEASURE_CHANNELS), "consumers",
                                sum_of(parts, MEASURE_CONSUMERS))
                    : json_pack("{so so}", "connections", pool(call, "connections"), "channels",
                                pool(call, "channels")));
    return totals;
}

/* Every node sees every queue come and go, so those are this one's counts. */
static json_t *count_churn(const struct call *call, const struct buffer *nodes)
{
    json_t *churn =
        add_rates(json_object(), call, nodes, MEASURE_CONNECTION_CREATED, MEASURE_QUEUE_DECLARED);
    return rates_add(churn, call, BUFFER_ITEM(nodes, struct series, 0), 1, MEASURE_QUEUE_CREATED,
                     MEASURE_QUEUE_DELETED);
}

static void add_totals(json_t *overview, const struct call *call)
{
    struct buffer nodes = {0};
    struct buffer vhosts = {0};
    const struct buffer *parts = caller_is(&call->caller, ROLE_MONITORING) ? &nodes : &vhosts;
    add_parts(&nodes, call, SUBJECT_NODE, call->manage);
    if (parts == &vhosts) {
        CATALOG_EACH_ENTRY (entry, call_catalog(call), DEFINITION_VHOST, SLICE("")) {
            if (caller_may_view(&call->caller, AS_VHOST(entry)))
                add_parts(&vhosts, call, SUBJECT_VHOST, AS_VHOST(entry));
        }
    }

    json_object_set_new(overview, "object_totals", count_objects(call, parts));
    if (!call_query_is_true(call, "disable_stats")) {
        json_object_set_new(
            overview, "queue_totals",
            add_rates(json_object(), call, parts, MEASURE_MESSAGES, MEASURE_UNACKED));
        json_object_set_new(
            overview, "message_stats",
            add_rates(json_object(), call, parts, MEASURE_PUBLISH, MEASURE_DROP_UNROUTABLE));
        if (parts == &nodes) /* churn is not counted by vhost */
            json_object_set_new(overview, "churn_rates", count_churn(call, &nodes));
    }
    buffer_free(&vhosts);
    buffer_free(&nodes);
}

/* The ranges that a chart may offer, in seconds. */
static json_t *list_ranges(enum subject subject)
{
    static const uint32_t ages_s[] = {60, 600, 3600, 28800, 86400};
    const struct retention *longest = samplings[subject].retention;
    while (longest[1].age_s)
        longest++;
    json_t *ranges = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(ages_s) && ages_s[i] <= longest->age_s; i++)
        json_array_append_new(ranges, json_integer(ages_s[i]));
    return ranges;
}

static json_t *get_cluster_tags(const struct call *call)
{
    const struct entry *parameter =
        catalog_find_entry(call_catalog(call), &(struct entry_key){DEFINITION_GLOBAL_PARAMETER,
                                                                   .name = SLICE("cluster_tags")});
    json_t *tags = parameter ? json_object_get(parameter->value->document, "value") : NULL;
    return json_is_object(tags) ? json_incref(tags) : json_object();
}

static void show(struct call *call)
{
    const struct manage *manage = call->manage;
    const struct config *config = manage->host.config;
    json_t *overview = json_pack(
        "{ss ss so so so s{} ss sb sb sb si s{so so so}}", "product_name", "warren",
        "product_version", WARREN_VERSION, "management_version", json_from_text(config->version),
        "cluster_name", json_from_text(server_cluster_name(manage->app.server)), "cluster_tags",
        get_cluster_tags(call), "node_tags", "default_queue_type", config->default_queue_type,
        "is_op_policy_updating_enabled", true, "disable_stats",
        call_query_is_true(call, "disable_stats"), "enable_queue_totals",
        call_query_is_true(call, "enable_queue_totals"), "statistics_db_event_queue", 0,
        "sample_retention_policies", "global", list_ranges(SUBJECT_NODE), "basic",
        list_ranges(SUBJECT_QUEUE), "detailed", list_ranges(SUBJECT_CHANNEL));
    add_totals(overview, call);
    if (caller_is(&call->caller, ROLE_MONITORING))
        json_object_update_new(overview,
                               json_pack("{so so s[]}", "node", json_from_text(config->node_name),
                                         "listeners", pool(call, "listeners"), "contexts"));
    shape_reply_json(call, node_add_software(overview, config));
}

const struct route overview_routes[] = {
    {"GET", "/api/overview", ACCESS_MANAGEMENT, show, .flags = ROUTE_NODE_SHARES},
    {0},
};
