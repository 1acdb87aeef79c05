/* Takes a request through its stages, between the daemon's callbacks and its owner's calls. */
#include "lib/base/clock.h"
#include "lib/http/internal.h"
#include "lib/net/ration.h"

#define JSON_TYPE "application/json"

void http_call_suspend(struct http_call *call)
{
    call->is_suspended = true;
    MHD_suspend_connection(call->connection->handle);
}

/* A daemon without a thread of its own is not woken by this. Running it only in the next turn is
 * what keeps a producer to one slice per turn. */
void http_call_resume(struct http_call *call)
{
    struct http_server *server = call->connection->server;
    if (!call->is_suspended)
        return;
    call->is_suspended = false;
    MHD_resume_connection(call->connection->handle);
    loop_yield(server->loop, &server->run);
}

void http_call_set_stage(struct http_call *call, enum http_stage stage)
{
    call->stage = stage;
    if (stage != HTTP_STAGE_OWED)
        http_call_resume(call);
    http_connection_update(call->connection);
}

static void end_owners_part(struct http_call *call, enum http_stage stage)
{
    bool is_owed = call->stage == HTTP_STAGE_OWED || call->stage == HTTP_STAGE_READING;
    task_cancel(&call->start);
    http_call_set_stage(call, stage);
    if (is_owed && call->abandon)
        call->abandon(call->abandon_context);
    http_answer_release_producer(call);
}

void http_call_abandon(struct http_call *call)
{
    end_owners_part(call, HTTP_STAGE_ABANDONED);
}

void http_on_abandon(struct http_request *request, void (*abandon)(void *context), void *context)
{
    struct http_call *call = http_call_of(request);
    call->abandon = abandon;
    call->abandon_context = context;
}

static char *refusal_json(unsigned status, const char *reason)
{
    const char *error = status == MHD_HTTP_CONTENT_TOO_LARGE     ? "payload_too_large"
                        : status == MHD_HTTP_SERVICE_UNAVAILABLE ? "service_unavailable"
                                                                 : "bad_request";
    return g_strdup_printf("{\"error\":\"%s\",\"reason\":\"%s\"}", error, reason);
}

void http_call_refuse(struct http_call *call, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *json = refusal_json(status, reason);

    if (!call->upload.has_begun) {
        http_add_header(&call->request, MHD_HTTP_HEADER_CONNECTION, "close");
        http_answer_set(call, status, JSON_TYPE, g_bytes_new(json, strlen(json)));
        end_owners_part(call, HTTP_STAGE_ANSWERED);
        return;
    }
    /* Halfway through a body the daemon takes no answer, and can only be told to close. */
    call->connection->bridge.last_words =
        g_strdup_printf("HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: " JSON_TYPE
                        "\r\nContent-Length: %zu\r\n\r\n%s",
                        status, MHD_get_reason_phrase_for(status), strlen(json), json);
    http_call_abandon(call);
}

static void start(struct task *task)
{
    struct http_call *call = CONTAINER_OF(task, struct http_call, start);
    const struct http_options *options = &call->connection->server->options;
    http_call_set_stage(call, HTTP_STAGE_OWED);
    options->handle(options->context, &call->request);
}

/* A crowd of requests at once must not add up to one long turn. */
static void start_in_time(struct http_call *call)
{
    struct http_server *server = call->connection->server;
    if (clock_monotonic_ns() < server->run_end_ns)
        start(&call->start);
    else
        ration_defer(server->loop, &call->start);
}

static struct http_call *call_new(struct http_connection *connection, const char *method,
                                  const char *path)
{
    struct http_call *call = g_new(struct http_call, 1);
    *call = (struct http_call){
        .request = {.method = method,
                    .path = path,
                    .peer = *stream_peer(connection->bridge.client),
                    .is_loopback = stream_is_loopback(connection->bridge.client),
                    .is_tls = connection->is_tls,
                    .is_control = connection->is_control},
        .connection = connection,
        .start.run = start,
        .borrowed = g_ptr_array_new_with_free_func(g_free),
    };
    const union address *balancer = stream_balancer(connection->bridge.client);
    if (balancer) {
        call->request.is_balanced = true;
        call->request.balancer = *balancer;
        call->request.local = *stream_local(connection->bridge.client);
    }
    connection->call = call;
    return call;
}

static void admit(struct http_call *call)
{
    if (!http_upload_announce(call))
        http_call_refuse(call, MHD_HTTP_BAD_REQUEST,
                         "a body needs either one Content-Length or Transfer-Encoding: chunked");
    else if (!http_request_split_path(call))
        http_call_refuse(call, MHD_HTTP_BAD_REQUEST,
                         "a %% in the path must be followed by two hexadecimal digits");
    else if (!http_connection_make_room(call->connection))
        http_call_refuse(call, MHD_HTTP_SERVICE_UNAVAILABLE,
                         "%u requests are in progress already; try again later",
                         call->connection->server->options.max_busy);
    http_connection_update(call->connection);
}

static struct http_connection *connection_of(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static enum MHD_Result instruct_daemon(struct http_call *call)
{
    switch (call->stage) {
    case HTTP_STAGE_NEW:
    case HTTP_STAGE_OWED:
        http_call_suspend(call);
        return MHD_YES;
    case HTTP_STAGE_READING:
        return MHD_YES;
    case HTTP_STAGE_ANSWERED:
        return MHD_queue_response(call->connection->handle, call->answer.status,
                                  call->answer.response);
    default:
        return MHD_NO;
    }
}

/* The daemon calls once after the head, then with each piece of the body, then once at the end; a
 * call that suspends is repeated after the resume. An answer before the last call ends keep-alive,
 * so a request without a body is not started until then. */
enum MHD_Result http_call_on_progress(void *context G_GNUC_UNUSED, struct MHD_Connection *handle,
                                      const char *path, const char *method,
                                      const char *version G_GNUC_UNUSED, const char *upload,
                                      size_t *upload_len, void **state)
{
    struct http_connection *connection = connection_of(handle);
    if (connection->phase == HTTP_PHASE_ENDED)
        return MHD_NO;
    struct http_call *call = *state;
    if (!call) {
        if (connection->server->is_closed)
            return MHD_NO;
        call = *state = call_new(connection, method, path);
        admit(call);
        if (call->stage == HTTP_STAGE_NEW && !call->upload.is_announced)
            return MHD_YES;
    }

    if (upload) {
        if (call->stage == HTTP_STAGE_READING)
            http_upload_add(call, slice_of(upload, *upload_len));
        *upload_len = 0;
        return call->stage == HTTP_STAGE_ABANDONED ? MHD_NO : MHD_YES;
    }
    if (call->stage == HTTP_STAGE_NEW)
        start_in_time(call);
    if (call->stage == HTTP_STAGE_READING && call->upload.is_announced && !call->upload.has_begun)
        http_upload_begin(call);
    else if (call->stage == HTTP_STAGE_READING)
        http_upload_finish(call);
    return instruct_daemon(call);
}

void http_call_on_completed(void *context G_GNUC_UNUSED,
                            struct MHD_Connection *handle G_GNUC_UNUSED, void **state,
                            enum MHD_RequestTerminationCode cause G_GNUC_UNUSED)
{
    struct http_call *call = g_steal_pointer(state);
    if (!call)
        return;
    struct http_connection *connection = call->connection;
    http_call_abandon(call);
    connection->call = NULL;
    http_upload_free(call);
    http_answer_free(call);
    g_ptr_array_unref(call->borrowed);
    g_free(call);
    /* The answer leaves in this turn, ahead of the hang-up of a client that only half closed. */
    http_bridge_pull(connection);
}
