/* api_overview.c: the totals of the node, or of the vhosts that are the caller's. */
#include "broker/manage/rates.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

/* Of struct series. */
static void read_own_vhosts(const struct call *call, struct buffer *parts)
{
    CATALOG_EACH_ENTRY (entry, call_catalog(call), DEFINITION_VHOST, SLICE("")) {
        if (caller_may_view(&call->caller, AS_VHOST(entry)))
            series_read(BUFFER_PUSH(parts, struct series), call->manage, SUBJECT_VHOST,
                        AS_VHOST(entry));
    }
}

static json_t *count_objects(const struct call *call, const struct series *parts, size_t count)
{
    json_int_t queues = 0;
    json_int_t exchanges = 0;
    for (size_t i = 0; i < count; i++) {
        queues += (json_int_t)parts[i].present.of[MEASURE_QUEUES];
        exchanges += (json_int_t)parts[i].present.of[MEASURE_EXCHANGES];
    }
    if (caller_is(&call->caller, ROLE_MONITORING)) {
        const uint64_t *of = parts->present.of;
        return json_pack("{sI sI sI sI sI}", "queues", queues, "exchanges", exchanges,
                         "connections", (json_int_t)of[MEASURE_CONNECTIONS], "channels",
                         (json_int_t)of[MEASURE_CHANNELS], "consumers",
                         (json_int_t)of[MEASURE_CONSUMERS]);
    }
    const struct user *user = catalog_find_user(call_catalog(call), call->caller.name);
    return json_pack("{sI sI sI sI}", "queues", queues, "exchanges", exchanges, "connections",
                     (json_int_t)user->connection_count, "channels",
                     (json_int_t)user->channel_count);
}

static void add_totals(json_t *overview, const struct call *call)
{
    struct series node;
    series_read(&node, call->manage, SUBJECT_NODE, call->manage);
    struct buffer own = {0};
    const struct series *parts = &node;
    size_t count = 1;
    if (!caller_is(&call->caller, ROLE_MONITORING)) {
        read_own_vhosts(call, &own);
        count = BUFFER_COUNT(&own, struct series);
        if (count > 0)
            parts = BUFFER_ITEM(&own, struct series, 0);
    }

    json_object_set_new(overview, "object_totals", count_objects(call, parts, count));
    if (!call_query_is_true(call, "disable_stats")) {
        json_object_set_new(
            overview, "queue_totals",
            rates_add(json_object(), call, parts, count, MEASURE_MESSAGES, MEASURE_UNACKED));
        json_object_set_new(
            overview, "message_stats",
            rates_add(json_object(), call, parts, count, MEASURE_PUBLISH, MEASURE_DROP_UNROUTABLE));
        json_object_set_new(overview, "churn_rates",
                            rates_add(json_object(), call, &node, 1, MEASURE_CONNECTION_CREATED,
                                      MEASURE_QUEUE_DELETED));
    }
    buffer_free(&own);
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
    json_t *overview =
        json_pack("{ss ss so so so s{} ss sb sb sb si s{so so so}}", "product_name", "warren",
                  "product_version", WARREN_VERSION, "management_version",
                  json_from_bytes(slice_of_string(config->version)), "cluster_name",
                  json_from_bytes(slice_of_string(server_cluster_name(manage->app.server))),
                  "cluster_tags", get_cluster_tags(call), "node_tags", "default_queue_type",
                  config->default_queue_type, "is_op_policy_updating_enabled", true,
                  "disable_stats", call_query_is_true(call, "disable_stats"), "enable_queue_totals",
                  call_query_is_true(call, "enable_queue_totals"), "statistics_db_event_queue", 0,
                  "sample_retention_policies", "global", list_ranges(SUBJECT_NODE), "basic",
                  list_ranges(SUBJECT_QUEUE), "detailed", list_ranges(SUBJECT_CHANNEL));
    add_totals(overview, call);
    if (caller_is(&call->caller, ROLE_MONITORING))
        json_object_update_new(overview,
                               json_pack("{so so s[]}", "node",
                                         json_from_bytes(slice_of_string(config->node_name)),
                                         "listeners", node_listeners(manage), "contexts"));
    shape_reply_json(call, node_add_software(overview, config));
}

const struct route overview_routes[] = {
    {"GET", "/api/overview", ACCESS_MANAGEMENT, .handle = show},
    {0},
};
