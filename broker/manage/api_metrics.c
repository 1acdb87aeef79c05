/* api_metrics.c: writes the table of metrics in Prometheus's text format, in slices. */
#include "broker/manage/metrics.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

#include <inttypes.h>

#define TEXT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum endpoint {
    ENDPOINT_AGGREGATED,
    ENDPOINT_PER_OBJECT,
    ENDPOINT_DETAILED
};

struct scrape {
    struct call *call;
    enum endpoint endpoint;
    GHashTable *families, *vhosts; /* the sets of names that a detailed scrape asks for */
    struct measures node;

    const struct metric_family *family; /* NULL at first */
    const struct metric *metric;
    char name[128];
    struct walk walk;
    bool is_walking, has_begun;
};

G_GNUC_PRINTF(2, 3) static void put(struct buffer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    buffer_append(out, slice_of_string(text));
}

static void put_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
    put(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* `opening` is such as "{vhost". A value that is not UTF-8 is spelt as in the API. */
static void put_label(struct buffer *out, const char *opening, struct slice value)
{
    json_auto_t *spelt = json_from_bytes(value);
    value = json_slice(spelt);
    buffer_append(out, slice_of_string(opening));
    buffer_append(out, SLICE("=\""));
    for (const uint8_t *at = value.data; at < value.data + value.len; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            buffer_append_u8(out, '\\');
        if (*at == '\0')
            buffer_append(out, SLICE("\\\\0"));
        else
            buffer_append_u8(out, *at == '\n' ? 'n' : *at);
    }
    buffer_append_u8(out, '"');
}

static void put_identity(const struct scrape *scrape, struct buffer *out)
{
    static const char *const endpoint_names[] = {"aggregated", "per-object", "detailed"};
    const struct manage *manage = scrape->call->manage;
    put_heading(out, "rabbitmq_build_info", "gauge",
                "The version, and that of RabbitMQ which it reports");
    put_label(out, "rabbitmq_build_info{rabbitmq_version",
              slice_of_string(manage->host.config->version));
    put(out, ",erlang_version=\"" NO_ERLANG "\",warren_version=\"" WARREN_VERSION "\"} 1\n");
    put_heading(out, "rabbitmq_identity_info", "gauge", "The names of the node and its cluster");
    put_label(out, "rabbitmq_identity_info{rabbitmq_node",
              slice_of_string(manage->host.config->node_name));
    put_label(out, ",rabbitmq_cluster", slice_of_string(server_cluster_name(manage->app.server)));
    if (manage->host.cluster)
        put(out, ",rabbitmq_cluster_permanent_id=\"rabbitmq-cluster-id-%016" PRIx64 "\"",
            ledger_cluster_id(cluster_ledger(manage->host.cluster)));
    put(out, ",rabbitmq_endpoint=\"%s\"} 1\n", endpoint_names[scrape->endpoint]);
}

/* Bounds are written as Prometheus 3 stores them, so that the same queries work with Prometheus 2.
 */
static void put_sizes(const struct server_counts *counts, struct buffer *out)
{
    const char *name = "rabbitmq_message_size_bytes";
    uint64_t count = 0;
    put_heading(out, name, "histogram", "Size of the bodies of published messages");
    for (size_t i = 0; i < MESSAGE_SIZE_BUCKETS; i++) {
        char bound[G_ASCII_DTOSTR_BUF_SIZE] = "+Inf";
        if (i + 1 < MESSAGE_SIZE_BUCKETS)
            g_ascii_formatd(bound, sizeof(bound), message_size_bounds[i] < 1e6 ? "%.1f" : "%g",
                            message_size_bounds[i]);
        count += counts->sizes[i];
        put(out, "%s_bucket{" METRICS_PROTOCOL_LABEL ",le=\"%s\"} %" PRIu64 "\n", name, bound,
            count);
    }
    put(out, "%s_sum{" METRICS_PROTOCOL_LABEL "} %" PRIu64 "\n", name, counts->size_sum);
    put(out, "%s_count{" METRICS_PROTOCOL_LABEL "} %" PRIu64 "\n", name, count);
}

static void put_node_series(const struct scrape *scrape, enum measure measure, struct buffer *out)
{
    uint64_t value = scrape->node.of[measure];
    put(out, "%s", scrape->name);
    if (scrape->family->labels)
        put(out, "{%s}", scrape->family->labels);
    if (strstr(scrape->name, "_seconds"))
        put(out, " %" PRIu64 ".%03" PRIu64 "\n", value / 1000, value % 1000);
    else
        put(out, " %" PRIu64 "\n", value);
}

static void put_series(const struct scrape *scrape, const struct vhost *vhost, const char *label,
                       struct slice name, uint64_t value, struct buffer *out)
{
    if (g_hash_table_size(scrape->vhosts) &&
        !g_hash_table_contains(scrape->vhosts, vhost->name.data))
        return;
    buffer_append(out, slice_of_string(scrape->name));
    put_label(out, "{vhost", vhost->name);
    put_label(out, label, name);
    buffer_append(out, SLICE("} "));
    json_put_integer(out, (int64_t)MIN(value, INT64_MAX));
    buffer_append_u8(out, '\n');
}

static void put_object_series(const struct scrape *scrape, void *object, struct buffer *out)
{
    enum subject subject = scrape->family->subject;
    if (subject == SUBJECT_QUEUE && !placement_runs_here(scrape->call->manage, object))
        return;
    uint64_t value = measure_one(subject, object, scrape->metric->measure);
    if (subject == SUBJECT_CONNECTION) {
        const struct connection *connection = object;
        put_series(scrape, connection->vhost, ",connection", slice_of_string(connection->name),
                   value, out);
    } else if (subject == SUBJECT_CHANNEL) {
        const struct channel *channel = object;
        g_autofree char *name = channel_name(channel);
        put_series(scrape, channel->connection->vhost, ",channel", slice_of_string(name), value,
                   out);
    } else if (value || scrape->metric->measure != MEASURE_HEAD_TIMESTAMP) {
        const struct destination *destination = object;
        put_series(scrape, destination->vhost, subject == SUBJECT_QUEUE ? ",queue" : ",exchange",
                   destination->name, value, out);
    }
}

static bool is_wanted(const struct scrape *scrape)
{
    const struct metric_family *family = scrape->family;
    if (scrape->metric->measure >= MEASURE_MEMBERS && !scrape->call->manage->host.cluster)
        return false;
    if (scrape->endpoint == ENDPOINT_DETAILED)
        return family->name && g_hash_table_contains(scrape->families, family->name);
    return scrape->endpoint == ENDPOINT_PER_OBJECT || family->subject == SUBJECT_NODE ||
           scrape->metric->total;
}

static void begin_metric(struct scrape *scrape, struct buffer *out)
{
    const struct metric *metric = scrape->metric;
    g_snprintf(scrape->name, sizeof(scrape->name), "%s%s%s", scrape->family->prefix,
               scrape->endpoint == ENDPOINT_DETAILED ? "detailed_" : "", metric->name);
    put_heading(out, scrape->name, g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge",
                metric->help);
    if (scrape->family->subject == SUBJECT_NODE) {
        put_node_series(scrape, metric->measure, out);
    } else if (scrape->endpoint == ENDPOINT_AGGREGATED) {
        put_node_series(scrape, metric->total, out);
    } else {
        walk_start(&scrape->walk, scrape->call->manage, scrape->family->subject);
        scrape->is_walking = true;
    }
}

static void end_walk(struct scrape *scrape)
{
    if (scrape->is_walking)
        walk_free(&scrape->walk);
    scrape->is_walking = false;
}

/* False after the last. */
static bool next_metric(struct scrape *scrape)
{
    if (scrape->family && (++scrape->metric)->name)
        return true;
    scrape->family = scrape->family ? scrape->family + 1 : metric_families;
    scrape->metric = scrape->family->metrics;
    return scrape->family->prefix;
}

static void count_queue(struct scrape *scrape, const struct destination *queue)
{
    uint64_t *of = scrape->node.of;
    struct home_status home;
    placement_describe(scrape->call->manage, queue, &home);
    of[MEASURE_QUEUES] += home.is_led_here;
    of[MEASURE_QUEUES_SHORT] += home.is_led_here && placement_is_short(&home);
    of[MEASURE_QUEUES_UNAVAILABLE] += !home.is_available;
}

/* A member then walks through the queues, and counts only those that it leads as its own. */
static void begin_scrape(struct scrape *scrape)
{
    struct manage *manage = scrape->call->manage;
    uint64_t *of = scrape->node.of;
    scrape->has_begun = true;
    measures_read(SUBJECT_NODE, manage, &scrape->node);
    g_autofree struct cluster_status *status = node_cluster_status(manage);
    if (!status)
        return;
    g_autofree char *fault = health_why_out_of_service(manage);
    FOR_EACH_MEMBER (member, status)
        of[member->is_running ? MEASURE_MEMBERS_REACHABLE : MEASURE_MEMBERS_UNREACHABLE]++;
    of[MEASURE_MEMBERS] = status->member_count;
    of[MEASURE_ETCD_REACHABLE] = status->etcd_state == LEDGER_UP;
    of[MEASURE_IN_SERVICE] = !fault;
    of[MEASURE_QUEUES] = 0;
    walk_start(&scrape->walk, manage, SUBJECT_QUEUE);
    scrape->is_walking = true;
}

static bool produce(void *state, struct buffer *out)
{
    struct scrape *scrape = state;
    if (!scrape->has_begun)
        begin_scrape(scrape);
    do {
        void *object = NULL;
        if (scrape->is_walking && walk_step(&scrape->walk, &object)) {
            if (object && scrape->family)
                put_object_series(scrape, object, out);
            else if (object)
                count_queue(scrape, object);
            continue;
        }
        end_walk(scrape);
        if (!next_metric(scrape)) {
            if (scrape->endpoint != ENDPOINT_DETAILED)
                put_sizes(server_get_counts(scrape->call->manage->app.server), out);
            put_identity(scrape, out);
            return true;
        }
        if (is_wanted(scrape))
            begin_metric(scrape, out);
    } while (!call_should_yield(scrape->call));
    return false;
}

static void free_scrape(void *state)
{
    struct scrape *scrape = state;
    end_walk(scrape);
    g_hash_table_destroy(scrape->families);
    g_hash_table_destroy(scrape->vhosts);
    g_free(scrape);
}

static void note_choice(void *context, const char *name, const char *value)
{
    struct scrape *scrape = context;
    if (g_str_equal(name, "family"))
        g_hash_table_add(scrape->families, g_strdup(value));
    else if (g_str_equal(name, "vhost"))
        g_hash_table_add(scrape->vhosts, g_strdup(value));
}

static void serve(struct call *call)
{
    struct scrape *scrape = call_keep(call, g_new(struct scrape, 1), free_scrape);
    *scrape =
        (struct scrape){.call = call,
                        .endpoint = call->route->variant,
                        .families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        .vhosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    if (scrape->endpoint == ENDPOINT_DETAILED)
        http_query_each(call->request, note_choice, scrape);
    if (scrape->endpoint == ENDPOINT_AGGREGATED &&
        call->manage->host.config->http.has_per_object_metrics)
        scrape->endpoint = ENDPOINT_PER_OBJECT;
    call_stream(call, TEXT_TYPE, produce, scrape);
}

/* Even the totals would tell one of two tenants all about the other's traffic. */
const struct route metrics_routes[] = {
    {"GET", "/metrics", ACCESS_MONITORING, serve, ROUTE_PROMETHEUS, ENDPOINT_AGGREGATED},
    {"GET", "/metrics/per-object", ACCESS_MONITORING, serve, ROUTE_PROMETHEUS, ENDPOINT_PER_OBJECT},
    {"GET", "/metrics/detailed", ACCESS_MONITORING, serve, ROUTE_PROMETHEUS, ENDPOINT_DETAILED},
    {0},
};
