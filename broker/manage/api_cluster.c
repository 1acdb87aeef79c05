/* api_cluster.c: the cluster's status, in the shape of `rabbitmqctl cluster_status --formatter
 * json`, and what a member can do to its cluster. */
#include "broker/manage/canvass.h"
#include "broker/manage/order.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

static json_t *describe_etcd(const struct cluster *cluster, const struct cluster_status *status)
{
    static const char *const states[] = {[LEDGER_DOWN] = "down",
                                         [LEDGER_UP] = "up",
                                         [LEDGER_CONTRADICTED] = "contradicted",
                                         [LEDGER_REFUSED] = "refused"};
    return json_pack("{ss so* sI}", "state", states[status->etcd_state], "reason",
                     json_from_text(status->etcd_fault), "revision",
                     (json_int_t)ledger_remembered(cluster_ledger(cluster)));
}

/* Why this node has no link to a member, by that member's name. */
static json_t *describe_link_faults(const struct cluster_status *status)
{
    json_t *faults = json_object();
    FOR_EACH_MEMBER (member, status) {
        if (*member->link.fault)
            json_object_set_new(faults, member->name, json_from_text(member->link.fault));
    }
    return faults;
}

/* What only this node knows, each under its name. */
static json_t *describe_self(const struct manage *manage, const struct cluster_status *status)
{
    const char *node = manage->host.config->node_name;
    json_t *own =
        json_pack("{s{s{ss so ss ss}} s{si} s{so}}", "versions", node, "rabbitmq_name", "RabbitMQ",
                  "rabbitmq_version", json_from_text(manage->host.config->version), "product_name",
                  "warren", "product_version", WARREN_VERSION, "cpu_cores", node,
                  (int)machine_processors(), "listeners", node, status_listeners(manage));
    if (!status)
        return own;
    g_autofree char *fault = health_why_out_of_service(manage);
    json_object_update_new(own, json_pack("{s{so} s{so*} s{so}}", "etcd", node,
                                          describe_etcd(manage->host.cluster, status),
                                          "out_of_service", node, json_from_text(fault),
                                          "link_faults", node, describe_link_faults(status)));
    return own;
}

static void add_member(json_t *cluster, const char *name, bool is_disc, bool is_running,
                       bool is_drained)
{
    json_array_append_new(json_object_get(cluster, is_disc ? "disk_nodes" : "ram_nodes"),
                          json_from_text(name));
    if (is_running)
        json_array_append_new(json_object_get(cluster, "running_nodes"), json_from_text(name));
    json_object_set_new(
        json_object_get(cluster, "maintenance_status"), name,
        json_string(is_drained ? "marked for maintenance" : "not under maintenance"));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const struct cluster_member_status *const *)a)->name,
                  (*(const struct cluster_member_status *const *)b)->name);
}

static void add_members(json_t *cluster, const struct cluster_status *status)
{
    const struct cluster_member_status *sorted[MOST_MEMBERS];
    for (size_t i = 0; i < status->member_count; i++)
        sorted[i] = &status->members[i];
    qsort((void *)sorted, status->member_count, sizeof(void *), compare_names);
    for (size_t i = 0; i < status->member_count; i++) {
        const struct cluster_member_status *member = sorted[i];
        add_member(cluster, member->name, member->is_disc,
                   member->is_self ? status->is_admitted : member->is_running, member->is_draining);
        if (member->parted_from)
            json_object_set_new(json_object_get(cluster, "partitions"), member->name,
                                node_partitions(status, member));
    }
}

static json_t *describe_cluster(const struct manage *manage, const struct cluster_status *status)
{
    const struct server *server = manage->app.server;
    json_t *cluster = json_pack("{so* s[] s[] s[] s{} so s{}}", "cluster_name",
                                server ? json_from_text(server_cluster_name(server)) : NULL,
                                "disk_nodes", "ram_nodes", "running_nodes", "maintenance_status",
                                "alarms", status_alarms(manage), "partitions");
    if (!status) {
        add_member(cluster, manage->host.config->node_name, true, server,
                   server && server_is_drained(server));
        return cluster;
    }
    add_members(cluster, status);
    g_autofree char *awaited = cluster_waiting_for(manage->host.cluster);
    json_object_update_new(cluster,
                           json_pack("{ss so*}", "partition_handling", status->partition_handling,
                                     "waiting_for", json_from_text(awaited)));
    return cluster;
}

static void show(struct call *call)
{
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    json_t *cluster = call->deputy ? json_object() : describe_cluster(call->manage, status);
    json_object_update_new(cluster, describe_self(call->manage, status));
    FOR_EACH_ANSWER (answer, call) {
        json_auto_t *theirs = json_parse(buffer_slice(&answer->body), SIZE_MAX, &call->error);
        if (answer->status == MHD_HTTP_OK)
            json_object_update_recursive(cluster, theirs);
    }
    call_reply(call, MHD_HTTP_OK, cluster);
}

static bool check_member(struct call *call)
{
    return call->manage->host.cluster ||
           call_fail(call, MHD_HTTP_CONFLICT, "this node is not running as a member of a cluster");
}

static void forget(struct call *call)
{
    if (!check_member(call))
        return;
    const char *name = (const char *)call_param(call, "node").data;
    struct order *order = order_new(call, MHD_HTTP_CONFLICT);
    if (!cluster_forget(call->manage->host.cluster, name, order_answer, order, &call->error)) {
        order_answer(order, call->error.text);
        return;
    }
    g_autofree char *what = g_strconcat("forgetting node ", name, NULL);
    control_log_order(call, what);
}

static void reseed(struct call *call)
{
    bool forces = false;
    if (!input_bool(&call->body, "force", &forces)) {
        call_reject_body(call);
        return;
    }
    if (!check_member(call))
        return;
    struct order *order = order_new(call, MHD_HTTP_CONFLICT);
    if (ledger_reseed(cluster_ledger(call->manage->host.cluster), forces, order_answer, order,
                      &call->error))
        control_log_order(call, "reseeding etcd");
    else
        order_answer(order, call->error.text);
}

const struct route cluster_routes[] = {
    {"GET", "/api/cluster", ACCESS_MONITORING, show,
     .flags = ROUTE_EVERYWHERE | ROUTE_WHILE_STOPPED},
    {"DELETE", "/api/cluster/nodes/{node}", ACCESS_ADMINISTRATOR, .handle = forget},
    {"POST", "/api/cluster/reseed", ACCESS_OPERATOR, reseed, .flags = ROUTE_WHILE_STOPPED},
    {0},
};
