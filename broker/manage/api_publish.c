/* api_publish.c: publishes one message, and waits for its confirm. */
#include "broker/manage/errand.h"
#include "broker/manage/routes.h"
#include "lib/json/properties.h"

#include <openssl/evp.h>

#define DECODED_PER_TURN (256 * KIB)

enum {
    HEADER_FRAME_OVERHEAD = AMQP_FRAME_OVERHEAD + 12
};

struct publishing {
    struct call *call;
    struct client_message message;
    struct buffer properties;
    bool is_returned, is_accepted;

    /* For a payload in base64. */
    EVP_ENCODE_CTX *decoder;
    struct buffer decoded;
    struct task decode;
};

static void free_publishing(void *state)
{
    struct publishing *publishing = state;
    task_cancel(&publishing->decode);
    EVP_ENCODE_CTX_free(publishing->decoder);
    buffer_free(&publishing->properties);
    buffer_free(&publishing->decoded);
    g_free(publishing);
}

static bool read_payload(const struct input *body, struct publishing *publishing)
{
    const json_t *payload = input_member(body, "payload");
    struct slice encoding = {0};
    struct slice *bytes = &publishing->message.body;
    if (!json_is_string(payload))
        return error_set(body->error, "payload must be a string");
    if (!input_string(body, "payload_encoding", &encoding))
        return false;
    *bytes = json_slice(payload);
    if (slice_equal(encoding, SLICE("string")))
        return true;
    if (!slice_equal(encoding, SLICE("base64")))
        return error_set(body->error, "payload_encoding must be string or base64");
    publishing->decoder = EVP_ENCODE_CTX_new();
    EVP_DecodeInit(publishing->decoder);
    buffer_reserve(&publishing->decoded, bytes->len);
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

static bool check_exchange(struct call *call)
{
    const struct vhost *vhost = call_vhost(call);
    return (vhost && vhost_find_exchange(vhost, call_exchange_param(call, "exchange"))) ||
           call_fail(call, MHD_HTTP_NOT_FOUND, "%s_not_found", vhost ? "exchange" : "vhost");
}

static void send_message(struct publishing *publishing)
{
    static const struct errand_steps steps = {begin, on_method, on_return, refuse,
                                              .answer = answer};
    struct call *call = publishing->call;
    const char *alarm = server_alarm(call->manage->app.server);
    if (alarm)
        call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "publishing is blocked: %s", alarm);
    else if (check_exchange(call))
        errand_start(call, call_vhost(call), &steps, publishing);
}

/* The message's body is what is left of the text, until all of it has been decoded. */
static bool decode_piece(struct publishing *publishing)
{
    struct slice *text = &publishing->message.body;
    const struct slice piece = slice_of(text->data, MIN(text->len, DECODED_PER_TURN));
    *text = slice_from(*text, piece.len);
    uint8_t *room = buffer_reserve(&publishing->decoded, EVP_DECODE_LENGTH(piece.len));
    int len = 0;
    int last_len = 0;
    /* OpenSSL would take a dash for the end, as in PEM. */
    if (memchr(piece.data, '-', piece.len) ||
        EVP_DecodeUpdate(publishing->decoder, room, &len, piece.data, (int)piece.len) < 0 ||
        (text->len == 0 && EVP_DecodeFinal(publishing->decoder, room + len, &last_len) < 0))
        return false;
    buffer_commit(&publishing->decoded, room + len + last_len);
    return true;
}

static void decode(struct task *task)
{
    struct publishing *publishing = CONTAINER_OF(task, struct publishing, decode);
    if (!decode_piece(publishing)) {
        call_fail(publishing->call, MHD_HTTP_BAD_REQUEST, "payload is not base64");
    } else if (publishing->message.body.len > 0) {
        loop_yield(publishing->call->manage->host.loop, task);
    } else {
        publishing->message.body = buffer_slice(&publishing->decoded);
        send_message(publishing);
    }
}

static void publish(struct call *call)
{
    if (!check_exchange(call))
        return;
    struct publishing *publishing = call_keep(call, g_new(struct publishing, 1), free_publishing);
    *publishing =
        (struct publishing){.call = call,
                            .message.method = {.id = AMQP_BASIC_PUBLISH,
                                               .exchange = call_exchange_param(call, "exchange"),
                                               .mandatory = true},
                            .decode.run = decode};
    if (!read_message(&call->body, publishing))
        call_reject_body(call);
    else if (publishing->decoder)
        decode(&publishing->decode);
    else
        send_message(publishing);
}

const struct route publish_routes[] = {
    {"POST", "/api/exchanges/{vhost}/{exchange}/publish", ACCESS_VHOST, .handle = publish,
     .flags = ROUTE_ANY_VHOST | ROUTE_LARGE_BODY},
    {0},
};
