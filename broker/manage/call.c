#include "broker/manage/call.h"

#include "broker/manage/deputy.h"
#include "broker/manage/running.h"
#include "broker/manage/shares.h"
#include "lib/base/clock.h"

/* An answer that is complete within this size is sent whole, with its length. */
#define STREAM_THRESHOLD_BYTES (32 * KIB)

/* That is about four million rows that are being sorted. */
#define MAX_LIST_BYTES (256 * MIB)

enum {
    TURN_NS = 1500 * 1000, /* shared by all answers that are being produced */
    SHORTEST_SLICE_NS = 20 * 1000,
};

struct kept {
    void *state;
    GDestroyNotify release;
};

static struct loop *loop_of(const struct call *call)
{
    return call->manage->host.loop;
}

static void let_go(struct call *call)
{
    task_cancel(&call->step);
    if (call->produce)
        call->manage->stream_count--;
    call->produce = NULL;
    for (size_t i = BUFFER_COUNT(&call->kept, struct kept); i-- > 0;) {
        const struct kept *kept = BUFFER_ITEM(&call->kept, struct kept, i);
        kept->release(kept->state);
    }
    buffer_free(&call->kept);
}

static void destroy(struct call *call)
{
    let_go(call);
    task_cancel(&call->end);
    LIST_REMOVE(call, link);
    buffer_free(&call->unsent);
    g_string_chunk_free(call->body.storage);
    g_free((void *)call->path.segments);
    g_free(call);
}

static void on_end(struct task *task)
{
    destroy(CONTAINER_OF(task, struct call, end));
}

static void finish(struct call *call)
{
    call->request = NULL;
    call->is_over = true;
    task_cancel(&call->step);
    if (!call->is_streaming)
        loop_defer(loop_of(call), &call->end);
}

void call_abandon(struct call *call)
{
    call->request = NULL;
    call->deputy = NULL;
    if (!call->has_begun || call->produce)
        finish(call);
}

static void on_abandon(void *call)
{
    call_abandon(call);
}

/* A browser resolves "." and ".." in a path, even if they are percent-encoded. So such a name may
 * be spelt like one that is not UTF-8. */
static struct slice read_segment(struct slice text, GStringChunk *storage)
{
    if (slice_equal(text, SLICE("Not UTF-8, base64 is: Lg==")))
        return SLICE(".");
    if (slice_equal(text, SLICE("Not UTF-8, base64 is: Li4=")))
        return SLICE("..");
    return json_unspell(text, storage);
}

struct call *call_new(struct manage *manage, struct http_request *request,
                      const struct route *route, struct path path)
{
    struct call *call = g_new(struct call, 1);
    struct slice *segments = g_new(struct slice, path.count);
    *call = (struct call){.manage = manage,
                          .route = route,
                          .caller.catalog = manage->app.catalog,
                          .body = {NULL, g_string_chunk_new(256), &call->error},
                          .request = request,
                          .path = {segments, path.count},
                          .end.run = on_end};
    for (size_t i = 0; i < path.count; i++)
        segments[i] = read_segment(path.segments[i], call->body.storage);
    LIST_INSERT_HEAD(&manage->calls, call, link);
    if (request)
        http_on_abandon(request, on_abandon, call);
    return call;
}

void call_begin(struct call *call)
{
    call->has_begun = true;
    if (call->route->flags & ROUTE_FOR_ANY_NODE && !node_is_meant(call))
        return;
    if (call->deputy && call->route->flags & ROUTE_SHARES)
        shares_reply(call);
    else
        call->route->handle(call);
}

void call_abort(struct call *call)
{
    call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "the node is stopping");
    if (call->is_streaming)
        let_go(call);
    else
        destroy(call);
}

struct slice call_param(const struct call *call, const char *name)
{
    int position = route_parameter_position(call->route, name);
    return position < 0 ? (struct slice){0} : call->path.segments[position];
}

struct slice call_exchange_param(const struct call *call, const char *name)
{
    struct slice exchange = call_param(call, name);
    return slice_equal(exchange, SLICE("amq.default")) ? SLICE("") : exchange;
}

struct vhost *call_vhost(const struct call *call)
{
    struct slice name = call_param(call, "vhost");
    return name.data ? catalog_find_vhost(call_catalog(call), name) : NULL;
}

struct slice call_query(const struct call *call, const char *name)
{
    if (call->deputy)
        return deputy_query(call->deputy, name);
    return call->request ? http_query(call->request, name) : (struct slice){0};
}

bool call_query_is_true(const struct call *call, const char *name)
{
    return slice_equal(call_query(call, name), SLICE("true"));
}

const char *call_reason(const struct call *call)
{
    if (call->deputy)
        return deputy_reason(call->deputy);
    return call->request ? http_header(call->request, "X-Reason") : NULL;
}

void *call_keep(struct call *call, void *state, GDestroyNotify release)
{
    *BUFFER_PUSH(&call->kept, struct kept) = (struct kept){state, release};
    return state;
}

static void release_json(void *json)
{
    json_decref(json);
}

json_t *call_keep_json(struct call *call, json_t *json)
{
    return call_keep(call, json, release_json);
}

void call_add_header(struct call *call, const char *name, const char *value)
{
    if (call->request && !call->is_streaming)
        http_add_header(call->request, name, value);
}

void call_respond(struct call *call, unsigned status, const char *content_type, struct buffer *body)
{
    if (call->deputy) {
        deputy_send(g_steal_pointer(&call->deputy), status, body);
    } else if (call->request && !call->is_streaming) {
        struct slice bytes = buffer_slice(body);
        http_respond(call->request, status, content_type, g_bytes_new(bytes.data, bytes.len));
    }
    buffer_free(body);
    finish(call);
}

void call_reply(struct call *call, unsigned status, json_t *json)
{
    struct buffer body = {0};
    if (json)
        json_put(&body, json);
    call_respond(call, status, json ? JSON_TYPE : NULL, &body);
    json_decref(json);
}

void call_reply_buffer(struct call *call, const char *content_type, struct buffer *body)
{
    call_respond(call, MHD_HTTP_OK, content_type, body);
}

bool call_should_yield(const struct call *call)
{
    return call->is_over || clock_monotonic_ns() >= call->yield_at_ns;
}

static bool produce_slice(struct call *call, struct buffer *out)
{
    call->yield_at_ns =
        clock_monotonic_ns() + MAX(TURN_NS / call->manage->stream_count, SHORTEST_SLICE_NS);
    return call->produce(call->producer_state, out);
}

static enum http_progress produce_more(void *context, struct buffer *out)
{
    struct call *call = context;
    if (call->is_over)
        return HTTP_FAILED;
    buffer_append(out, buffer_slice(&call->unsent));
    buffer_free(&call->unsent);
    bool is_complete = produce_slice(call, out);
    if (call->is_over)
        return HTTP_FAILED;
    return is_complete ? HTTP_DONE : HTTP_MORE;
}

static void on_stream_released(void *context)
{
    struct call *call = context;
    call->is_streaming = false;
    finish(call);
}

/* Produces ahead of the status line, so that the producer can still fail. */
static void on_step(struct task *task)
{
    static const struct http_producer producer = {produce_more, on_stream_released};
    struct call *call = CONTAINER_OF(task, struct call, step);
    bool is_complete = produce_slice(call, &call->unsent);
    if (call->is_over)
        return;
    if (is_complete) {
        call_reply_buffer(call, call->content_type, &call->unsent);
    } else if (buffer_len(&call->unsent) < STREAM_THRESHOLD_BYTES) {
        loop_yield(loop_of(call), task);
    } else if (call->deputy) {
        deputy_send(call->deputy, 0, &call->unsent);
    } else {
        call->is_streaming = true;
        http_respond_stream(call->request, MHD_HTTP_OK, call->content_type, &producer, call);
    }
}

void call_resume(struct call *call)
{
    if (call->produce)
        loop_yield(loop_of(call), &call->step);
}

void call_stream(struct call *call, const char *content_type, call_producer *produce, void *state)
{
    if (!call->request && !call->deputy) {
        finish(call);
        return;
    }
    call->content_type = content_type;
    call->produce = produce;
    call->producer_state = state;
    call->manage->stream_count++;
    call->step.run = on_step;
    loop_defer(loop_of(call), &call->step);
}

static const char *word_for(unsigned status)
{
    switch (status) {
    case MHD_HTTP_UNAUTHORIZED:
    case MHD_HTTP_FORBIDDEN:
        return "not_authorised";
    case MHD_HTTP_NOT_FOUND:
        return "not_found";
    case MHD_HTTP_METHOD_NOT_ALLOWED:
        return "method_not_allowed";
    case MHD_HTTP_PRECONDITION_FAILED:
        return "precondition_failed";
    case MHD_HTTP_TOO_MANY_REQUESTS:
        return "too_many_requests";
    case MHD_HTTP_INTERNAL_SERVER_ERROR:
        return "internal_server_error";
    case MHD_HTTP_SERVICE_UNAVAILABLE:
        return "service_unavailable";
    default:
        return "bad_request";
    }
}

G_GNUC_PRINTF(4, 0)
static void fail(struct call *call, unsigned status, const char *error, const char *format,
                 va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *reason = g_utf8_make_valid(text, -1);
    call_reply(call, status, json_pack("{ss ss}", "error", error, "reason", reason));
}

bool call_fail(struct call *call, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail(call, status, word_for(status), format, arguments);
    va_end(arguments);
    return false;
}

bool call_fail_as(struct call *call, unsigned status, const char *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail(call, status, error, format, arguments);
    va_end(arguments);
    return false;
}

void call_reject_body(struct call *call)
{
    call_fail(call, MHD_HTTP_BAD_REQUEST, "%s", call->error.text);
}

void call_not_found(struct call *call)
{
    call_fail_as(call, MHD_HTTP_NOT_FOUND, "Object Not Found", "Not Found");
}

void call_check_list_bytes(struct call *call)
{
    if (call->manage->list_bytes > MAX_LIST_BYTES)
        call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE,
                  "too many long lists are being sorted at once; try again");
}

void call_refuse(struct call *call, const struct amqp_refusal *refusal)
{
    unsigned status = MHD_HTTP_BAD_REQUEST;
    if (refusal->is_transient)
        status = MHD_HTTP_SERVICE_UNAVAILABLE;
    else if (refusal->code == AMQP_NOT_FOUND)
        status = MHD_HTTP_NOT_FOUND;
    else if (refusal->code == AMQP_ACCESS_REFUSED || refusal->code == AMQP_NOT_ALLOWED)
        status = MHD_HTTP_UNAUTHORIZED;
    else if (refusal->code == AMQP_INTERNAL_ERROR)
        status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    call_fail(call, status, "%s", amqp_refusal_reason(refusal));
}
