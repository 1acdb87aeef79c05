/* Turns an owner's answer, whole or streamed, into the daemon's response. */
#include "lib/http/internal.h"
#include "lib/net/ration.h"

#define READER_BLOCK_BYTES (16 * KIB) /* used for HTTP/1.0 only, which has no chunks */

static char *without_controls(const char *value)
{
    GString *text = g_string_new(NULL);
    for (; *value; value++) {
        if (g_ascii_iscntrl(*value))
            g_string_append_printf(text, "%%%02X", (unsigned)*value);
        else
            g_string_append_c(text, *value);
    }
    return g_string_free(text, FALSE);
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    struct http_answer *answer = &http_call_of(request)->answer;
    if (!answer->headers)
        answer->headers = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(answer->headers, g_strdup(name));
    g_ptr_array_add(answer->headers, without_controls(value));
}

static void set_response(struct http_call *call, unsigned status, const char *content_type,
                         struct MHD_Response *response)
{
    struct http_answer *answer = &call->answer;
    WR_ASSERT(response);
    answer->status = status;
    answer->response = response;
    if (content_type)
        http_add_header(&call->request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    for (unsigned i = 0; answer->headers && i < answer->headers->len; i += 2)
        MHD_add_response_header(response, answer->headers->pdata[i], answer->headers->pdata[i + 1]);
}

static void unref_body(void *body)
{
    g_bytes_unref(body);
}

void http_answer_set(struct http_call *call, unsigned status, const char *content_type,
                     GBytes *body)
{
    size_t len = 0;
    const void *data = body ? g_bytes_get_data(body, &len) : NULL;
    set_response(call, status, content_type,
                 MHD_create_response_from_buffer_with_free_callback_cls(len, (void *)data,
                                                                        unref_body, body));
}

static bool takes_answer(const struct http_call *call)
{
    WR_ASSERT(call->stage != HTTP_STAGE_READING);
    return call->stage == HTTP_STAGE_OWED;
}

void http_respond(struct http_request *request, unsigned status, const char *content_type,
                  GBytes *body)
{
    struct http_call *call = http_call_of(request);
    if (!takes_answer(call)) {
        g_bytes_unref(body);
        return;
    }
    http_answer_set(call, status, content_type, body);
    http_call_set_stage(call, HTTP_STAGE_ANSWERED);
}

void http_respond_text(struct http_request *request, unsigned status, const char *text)
{
    char *line = g_strconcat(text, "\n", NULL);
    http_respond(request, status, "text/plain", g_bytes_new_take(line, strlen(line)));
}

void http_answer_release_producer(struct http_call *call)
{
    const struct http_producer *producer = g_steal_pointer(&call->answer.producer);
    task_cancel(&call->answer.produce);
    if (producer)
        producer->release(call->answer.context);
}

static void produce(struct task *task)
{
    struct http_call *call = CONTAINER_OF(task, struct http_call, answer.produce);
    struct http_answer *answer = &call->answer;
    answer->progress = answer->producer->produce(answer->context, &answer->produced);
    http_call_resume(call);
    if (answer->progress != HTTP_MORE)
        http_answer_release_producer(call);
}

/* The daemon asks when it has written all that it had. */
static ssize_t read_produced(void *context, uint64_t offset G_GNUC_UNUSED, char *into,
                             size_t capacity)
{
    struct http_call *call = context;
    struct http_answer *answer = &call->answer;
    if (call->stage == HTTP_STAGE_ABANDONED || answer->progress == HTTP_FAILED)
        return MHD_CONTENT_READER_END_WITH_ERROR;

    size_t len = MIN(capacity, buffer_len(&answer->produced));
    if (len > 0) {
        memcpy(into, buffer_at(&answer->produced, 0), len);
        buffer_consume(&answer->produced, len);
        return (ssize_t)len;
    }
    if (answer->progress == HTTP_DONE)
        return MHD_CONTENT_READER_END_OF_STREAM;
    http_call_suspend(call);
    ration_defer(call->connection->server->loop, &answer->produce);
    return 0;
}

void http_respond_stream(struct http_request *request, unsigned status, const char *content_type,
                         const struct http_producer *producer, void *context)
{
    struct http_call *call = http_call_of(request);
    call->answer.producer = producer;
    call->answer.context = context;
    call->answer.produce.run = produce;
    if (!takes_answer(call))
        return;
    set_response(call, status, content_type,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, READER_BLOCK_BYTES,
                                                   read_produced, call, NULL));
    /* The daemon would send even HEAD a last chunk. This way it closes the connection instead. */
    if (strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0)
        MHD_set_response_options(call->answer.response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT,
                                 MHD_RO_END);
    http_call_set_stage(call, HTTP_STAGE_ANSWERED);
}

void http_answer_free(struct http_call *call)
{
    struct http_answer *answer = &call->answer;
    g_clear_pointer(&answer->response, MHD_destroy_response);
    g_clear_pointer(&answer->headers, g_ptr_array_unref);
    buffer_free(&answer->produced);
}
