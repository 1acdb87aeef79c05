/* api_errands.c: what takes one AMQP method and its reply: purging and deleting queues, and pings.
 */
#include "broker/manage/destinations.h"
#include "broker/manage/errand.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "lib/base/clock.h"

static void send_request(struct errand *errand)
{
    errand_send(errand, errand->state);
}

static void await_reply(struct errand *errand, const struct amqp_method *method)
{
    if (method->id != AMQP_CHANNEL_OPEN_OK)
        errand_finish(errand);
}

static void refuse(struct call *call, const struct amqp_refusal *refusal)
{
    if (refusal->code == AMQP_ACCESS_REFUSED)
        call_fail(call, MHD_HTTP_UNAUTHORIZED, "Access refused.");
    else
        call_refuse(call, refusal);
}

static void ask_of_queue(struct call *call, struct amqp_method request)
{
    static const struct errand_steps steps = {send_request, await_reply, .refuse = refuse};
    request.queue = call_param(call, "queue");
    if (queue_in_path(call))
        errand_start(call, call_vhost(call), &steps,
                     call_keep(call, g_memdup2(&request, sizeof(request)), g_free));
}

static void purge(struct call *call)
{
    ask_of_queue(call, (struct amqp_method){.id = AMQP_QUEUE_PURGE});
}

void errand_delete_queue(struct call *call)
{
    ask_of_queue(call, (struct amqp_method){.id = AMQP_QUEUE_DELETE,
                                            .if_empty = call_query_is_true(call, "if-empty"),
                                            .if_unused = call_query_is_true(call, "if-unused")});
}

struct ping {
    uint64_t sent_ns, answered_ns;
};

/* The round trip is the opening of the channel, which needs no permission, and no alarm stops. */
static void note_sent(struct errand *errand)
{
    struct ping *ping = errand->state;
    ping->sent_ns = clock_monotonic_ns();
}

static void note_answered(struct errand *errand, const struct amqp_method *method G_GNUC_UNUSED)
{
    struct ping *ping = errand->state;
    ping->answered_ns = clock_monotonic_ns();
    errand_finish(errand);
}

static void answer_ping(struct errand *errand)
{
    const struct ping *ping = errand->state;
    json_t *result = json_pack("{ss}", "status", "ok");
    if (g_str_equal(errand->call->route->method, "POST"))
        json_object_set_new(result, "round_trip_us",
                            json_integer((json_int_t)(ping->answered_ns - ping->sent_ns) / 1000));
    call_reply(errand->call, MHD_HTTP_OK, result);
}

static void start_ping(struct call *call, const struct vhost *vhost)
{
    static const struct errand_steps steps = {note_sent, note_answered, .answer = answer_ping};
    errand_start(call, vhost, &steps, call_keep(call, g_new0(struct ping, 1), g_free));
}

static void test_aliveness(struct call *call)
{
    start_ping(call, call_vhost(call));
}

static const struct vhost *first_open_to(const struct call *call)
{
    CATALOG_EACH_ENTRY (entry, call_catalog(call), DEFINITION_VHOST, SLICE("")) {
        const struct access access = {call_catalog(call), call->caller.name, AS_VHOST(entry)};
        if (access_may_enter(&access))
            return access.vhost;
    }
    return NULL;
}

static void ping(struct call *call)
{
    struct slice name = {0};
    if (!input_name(&call->body, "vhost", &name)) {
        call_reject_body(call);
        return;
    }
    const struct vhost *vhost =
        name.data ? catalog_find_vhost(call_catalog(call), name) : first_open_to(call);
    if (vhost)
        start_ping(call, vhost);
    else if (name.data)
        call_fail(call, MHD_HTTP_NOT_FOUND, "vhost_not_found");
    else
        call_fail(call, MHD_HTTP_CONFLICT, "there is no vhost that this user may enter");
}

const struct route errand_routes[] = {
    {"DELETE", "/api/queues/{vhost}/{queue}/contents", ACCESS_VHOST, .handle = purge},
    {"GET", "/api/aliveness-test/{vhost}", ACCESS_VHOST, .handle = test_aliveness},
    {"POST", "/api/node/ping", ACCESS_MANAGEMENT, ping, .flags = ROUTE_FOR_ANY_NODE},
    {0},
};
