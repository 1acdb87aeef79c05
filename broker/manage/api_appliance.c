/* api_appliance.c: the balancers as the nodes see them. The PROXY header of each connection tells
 * which VIP and balancer it came through, and warren-lbagent reports what it tells the balancers.
 */
#include "broker/manage/canvass.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"

enum {
    MAX_PATHS = 32 /* a network of trusted balancers can name any number of VIPs */
};

struct path_count {
    union address vip, balancer;
    json_int_t connections;
};

struct tally {
    struct call *call;
    struct snapshot connections;
    json_int_t total;
    size_t path_count;
    struct path_count paths[MAX_PATHS];
};

static void free_tally(void *state)
{
    snapshot_free(&((struct tally *)state)->connections);
    g_free(state);
}

static void count(struct tally *tally, const struct stream *stream)
{
    const union address *balancer = stream_balancer(stream);
    tally->total++;
    if (!balancer)
        return;
    for (struct path_count *path = tally->paths; path < tally->paths + MAX_PATHS; path++) {
        if (path == tally->paths + tally->path_count)
            tally->paths[tally->path_count++] =
                (struct path_count){.vip = *stream_local(stream), .balancer = *balancer};
        if (address_same_host(&path->balancer, balancer) &&
            address_same_host(&path->vip, stream_local(stream))) {
            path->connections++;
            return;
        }
    }
}

static json_t *describe_path(const union address *vip, const union address *balancer)
{
    return json_pack("{ss ss}", "vip", address_format_host(vip).text, "balancer",
                     address_format_host(balancer).text);
}

static json_t *describe_agent(const struct manage *manage)
{
    json_t *agent = json_copy(manage->agent.report);
    if (agent)
        json_object_set_new(
            agent, "age_ms",
            json_integer((json_int_t)(loop_now_ms(manage->host.loop) - manage->agent.heard_ms)));
    return agent;
}

static json_t *describe_node(const struct tally *tally)
{
    const struct manage *manage = tally->call->manage;
    json_t *paths = json_array();
    for (const struct path_count *path = tally->paths; path < tally->paths + tally->path_count;
         path++) {
        json_t *json = describe_path(&path->vip, &path->balancer);
        json_object_set_new(json, "connections", json_integer(path->connections));
        json_array_append_new(paths, json);
    }
    g_autofree char *fault = health_why_out_of_service(manage);
    return json_pack(
        "{so sb sb ss? so? sI so}", "name", json_from_text(manage->host.config->node_name),
        "running", true, "being_drained", server_is_drained(manage->app.server), "out_of_service",
        fault, "agent", describe_agent(manage), "connections", tally->total, "paths", paths);
}

static json_t *describe_all(struct call *call, json_t *own)
{
    const struct http_request *request = call->request;
    json_t *via = request && request->is_balanced
                      ? describe_path(&request->local, &request->balancer)
                      : json_object();
    json_object_set(via, "node", json_object_get(own, "name"));

    json_t *nodes = json_pack("[o]", own);
    FOR_EACH_ANSWER (answer, call) {
        if (answer->status == MHD_HTTP_OK)
            json_array_append_new(nodes,
                                  json_parse(buffer_slice(&answer->body), SIZE_MAX, &call->error));
    }
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    FOR_EACH_MEMBER (member, status) {
        if (!member->is_self && !canvass_has_heard(call, member->name))
            json_array_append_new(nodes, json_pack("{so sb}", "name", json_from_text(member->name),
                                                   "running", false));
    }
    return json_pack("{so so}", "nodes", nodes, "via", via);
}

static bool produce(void *state, struct buffer *out)
{
    struct tally *tally = state;
    for (const struct connection *each; (each = snapshot_next(&tally->connections));) {
        count(tally, each->stream);
        if (call_should_yield(tally->call))
            return false;
    }
    json_t *own = describe_node(tally);
    json_auto_t *answer = tally->call->deputy ? own : describe_all(tally->call, own);
    json_put(out, answer);
    return true;
}

static void show(struct call *call)
{
    struct tally *tally = call_keep(call, g_new0(struct tally, 1), free_tally);
    tally->call = call;
    snapshot_init(&tally->connections, &call->manage->snapshots);
    snapshot_add_values(&tally->connections, call->manage->subjects.connections);
    call_stream(call, JSON_TYPE, produce, tally);
}

static void take_report(struct call *call)
{
    struct manage *manage = call->manage;
    if (!input_require(&call->body, "state", "reason", "weight", "checkers", NULL)) {
        call_reject_body(call);
        return;
    }
    json_decref(manage->agent.report);
    manage->agent.report = json_deep_copy(call->body.object);
    manage->agent.heard_ms = loop_now_ms(manage->host.loop);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

const struct route appliance_routes[] = {
    {"GET", "/api/appliance", ACCESS_MONITORING, show, .flags = ROUTE_EVERYWHERE},
    {"PUT", "/api/node/agent", ACCESS_OPERATOR, take_report, .flags = ROUTE_WHILE_STOPPED},
    {0},
};
