/* api_get.c: gets messages from a queue. They are all settled at the end, so that none is seen
 * twice, and none is lost to a client that has left by then. */
#include "broker/manage/errand.h"
#include "broker/manage/haul.h"
#include "broker/manage/routes.h"

/* No further message is got once the answer is this large. */
#define MAX_HAUL_BYTES (16 * MIB)

static const struct ackmode {
    const char *name;
    enum amqp_method_id settlement;
    bool requeue;
} ackmodes[] = {
    {"ack_requeue_true", AMQP_BASIC_NACK, true},
    {"ack_requeue_false", AMQP_BASIC_ACK, false},
    {"reject_requeue_true", AMQP_BASIC_NACK, true},
    {"reject_requeue_false", AMQP_BASIC_NACK, false},
};

struct getting {
    struct call *call;
    const struct ackmode *ackmode;
    int64_t wanted, truncate;
    uint64_t last_tag;
    struct haul haul;
};

static void free_getting(void *state)
{
    struct getting *getting = state;
    haul_free(&getting->haul);
    g_free(getting);
}

static bool read_options(const struct input *body, struct getting *getting)
{
    struct slice ackmode = {0};
    struct slice encoding = {0};
    getting->truncate = INT64_MAX;
    if (!input_require(body, "ackmode", "count", "encoding", NULL) ||
        !input_name(body, "ackmode", &ackmode) || !input_name(body, "encoding", &encoding) ||
        !input_integer(body, "count", 0, INT64_MAX, &getting->wanted) ||
        !input_integer(body, "truncate", 0, INT64_MAX, &getting->truncate))
        return false;

    getting->haul.always_base64 = slice_equal(encoding, SLICE("base64"));
    if (!getting->haul.always_base64 && !slice_equal(encoding, SLICE("auto")))
        return error_set(body->error, "Unsupported encoding. Please use auto or base64.");
    for (size_t i = 0; i < G_N_ELEMENTS(ackmodes); i++) {
        getting->ackmode = &ackmodes[i];
        if (slice_equal(ackmode, slice_of_string(ackmodes[i].name)))
            return true;
    }
    return error_set(body->error, "Invalid ackmode value: %.*s. Valid values are: %s, %s, %s, %s",
                     SLICE_ARG(ackmode), ackmodes[0].name, ackmodes[1].name, ackmodes[2].name,
                     ackmodes[3].name);
}

static void settle(struct errand *errand)
{
    const struct getting *getting = errand->state;
    if (getting->last_tag && errand->call->request)
        errand_send(errand, &(struct amqp_method){.id = getting->ackmode->settlement,
                                                  .delivery_tag = getting->last_tag,
                                                  .multiple = true,
                                                  .requeue = getting->ackmode->requeue});
    errand_finish(errand);
}

static void get_next(struct errand *errand)
{
    struct getting *getting = errand->state;
    if (getting->wanted-- > 0 && getting->haul.bytes < MAX_HAUL_BYTES && errand->call->request)
        errand_send(errand, &(struct amqp_method){.id = AMQP_BASIC_GET,
                                                  .queue = call_param(errand->call, "queue")});
    else
        settle(errand);
}

static void on_message(struct errand *errand, const struct client_message *message)
{
    struct getting *getting = errand->state;
    getting->last_tag = message->method.delivery_tag;
    haul_add(&getting->haul, message, (size_t)getting->truncate);
    get_next(errand);
}

static void on_method(struct errand *errand, const struct amqp_method *method)
{
    if (method->id == AMQP_BASIC_GET_EMPTY)
        settle(errand);
}

static void refuse(struct call *call, const struct amqp_refusal *refusal)
{
    if (refusal->code == AMQP_ACCESS_REFUSED)
        call_fail(call, MHD_HTTP_UNAUTHORIZED, "%s", refusal->text);
    else if (refusal->code == AMQP_NOT_FOUND)
        call_fail(call, MHD_HTTP_NOT_FOUND, "%s", refusal->text);
    else
        call_fail(call, MHD_HTTP_BAD_REQUEST, "%d %s", (int)refusal->code, refusal->text);
}

static bool produce(void *state, struct buffer *out)
{
    struct getting *getting = state;
    while (!haul_write_some(&getting->haul, out)) {
        if (call_should_yield(getting->call))
            return false;
    }
    return true;
}

static void answer(struct errand *errand)
{
    call_stream(errand->call, JSON_TYPE, produce, errand->state);
}

static void get(struct call *call)
{
    static const struct errand_steps steps = {get_next, on_method, on_message, refuse,
                                              .answer = answer};

    const struct vhost *vhost = call_vhost(call);
    struct getting *getting = call_keep(call, g_new0(struct getting, 1), free_getting);
    getting->call = call;
    if (!vhost || !vhost_find_queue(vhost, call_param(call, "queue")))
        call_fail(call, MHD_HTTP_NOT_FOUND, "%s_not_found", vhost ? "queue" : "vhost");
    else if (!read_options(&call->body, getting))
        call_reject_body(call);
    else
        errand_start(call, vhost, &steps, getting);
}

const struct route get_routes[] = {
    {"POST", "/api/queues/{vhost}/{queue}/get", ACCESS_VHOST, .handle = get,
     .flags = ROUTE_ANY_VHOST},
    {0},
};
