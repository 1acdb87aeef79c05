/* api_publish.c: publishes one message, and waits for its confirm. */
#include "broker/manage/errand.h"
#include "broker/manage/properties.h"
#include "broker/manage/routes.h"

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

enum {
    HEADER_FRAME_OVERHEAD = AMQP_FRAME_OVERHEAD + 12
};

struct publishing {
    struct client_message message;
    struct buffer properties;
    uint8_t *decoded;
    bool is_returned, is_accepted;
};

static void free_publishing(void *state)
{
    struct publishing *publishing = state;
    buffer_free(&publishing->properties);
    g_free(publishing->decoded);
    g_free(publishing);
}

/* GLib's decoder would skip whatever is not base64. The text ends with a NUL. */
static bool is_base64(struct slice text)
{
    const char *chars = (const char *)text.data;
    size_t digits = 0, padding = 0;
    for (size_t at = 0; at < text.len;) {
        size_t run = padding ? 0 : strspn(chars + at, BASE64_DIGITS);
        size_t pads = strspn(chars + at + run, "=");
        size_t spaces = strspn(chars + at + run + pads, " \t\r\n");
        if (run + pads + spaces == 0)
            return false;
        digits += run;
        padding += pads;
        at += run + pads + spaces;
    }
    return padding <= 2 && (digits + padding) % 4 == 0;
}

static bool read_payload(const struct input *body, struct publishing *publishing)
{
    const json_t *payload = input_member(body, "payload");
    struct slice encoding = {0}, *bytes = &publishing->message.body;
    if (!json_is_string(payload))
        return error_set(body->error, "payload must be a string");
    if (!input_string(body, "payload_encoding", &encoding))
        return false;
    *bytes = json_slice(payload);
    if (slice_equal(encoding, SLICE("string")))
        return true;
    if (!slice_equal(encoding, SLICE("base64")))
        return error_set(body->error, "payload_encoding must be string or base64");
    if (!is_base64(*bytes))
        return error_set(body->error, "payload is not base64");
    publishing->decoded = g_base64_decode(json_string_value(payload), &bytes->len);
    bytes->data = publishing->decoded;
    return true;
}

static bool read_message(const struct input *body, struct publishing *publishing)
{
    struct input properties = {.storage = body->storage, .error = body->error};
    return input_require(body, "routing_key", "payload", "payload_encoding", NULL) &&
           input_name(body, "routing_key", &publishing->message.method.routing_key) &&
           input_object(body, "properties", &properties.object) &&
           properties_from_json(&properties, &publishing->properties) &&
           read_payload(body, publishing);
}

static void begin(struct errand *errand)
{
    struct publishing *publishing = errand->state;
    publishing->message.properties = buffer_slice(&publishing->properties);
    size_t room = client_frame_max(errand->client) - HEADER_FRAME_OVERHEAD;
    if (publishing->message.properties.len > room) {
        struct amqp_refusal refusal;
        amqp_refuse(&refusal, AMQP_FRAME_ERROR, "properties are larger than %zu bytes", room);
        errand_give_up(errand, &refusal);
        return;
    }
    errand_send(errand, &(struct amqp_method){.id = AMQP_CONFIRM_SELECT, .no_wait = true});
    client_publish(errand->client, ERRAND_CHANNEL, &publishing->message, NULL, NULL);
}

static void on_return(struct errand *errand, const struct client_message *message G_GNUC_UNUSED)
{
    struct publishing *publishing = errand->state;
    publishing->is_returned = true;
}

static void on_method(struct errand *errand, const struct amqp_method *method)
{
    struct publishing *publishing = errand->state;
    publishing->is_accepted = method->id == AMQP_BASIC_ACK;
    if (publishing->is_accepted || method->id == AMQP_BASIC_NACK)
        errand_finish(errand);
}

static void refuse(struct call *call, const struct amqp_refusal *refusal)
{
    call_fail(call, MHD_HTTP_BAD_REQUEST, "%d %s", (int)refusal->code, refusal->text);
}

static void answer(struct errand *errand)
{
    const struct publishing *publishing = errand->state;
    if (publishing->is_accepted)
        call_reply(errand->call, MHD_HTTP_OK,
                   json_pack("{sb}", "routed", !publishing->is_returned));
    else
        call_fail(errand->call, MHD_HTTP_BAD_REQUEST,
                  "rejected Unable to publish message. Check queue limits.");
}

static void publish(struct call *call)
{
    static const struct errand_steps steps = {begin, on_method, on_return, refuse, answer};

    const struct vhost *vhost = call_vhost(call);
    const char *alarm = alarms_reason(call->manage->host.alarms);
    struct publishing *publishing = call_keep(call, g_new0(struct publishing, 1), free_publishing);
    struct amqp_method *method = &publishing->message.method;
    *method = (struct amqp_method){.id = AMQP_BASIC_PUBLISH,
                                   .exchange = call_exchange_param(call, "exchange"),
                                   .mandatory = true};
    if (!vhost || !vhost_find_exchange(vhost, method->exchange))
        call_fail(call, MHD_HTTP_NOT_FOUND, "%s_not_found", vhost ? "exchange" : "vhost");
    else if (!read_message(&call->body, publishing))
        call_reject_body(call);
    else if (alarm)
        call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "publishing is blocked: %s", alarm);
    else
        errand_start(call, vhost, &steps, publishing);
}

const struct route publish_routes[] = {
    {"POST", "/api/exchanges/{vhost}/{exchange}/publish", ACCESS_VHOST, .handle = publish,
     .flags = ROUTE_ANY_VHOST | ROUTE_LARGE_BODY},
    {0},
};
