#include "broker/manage/body.h"

#define ORDINARY_BODY_BYTES MIB
#define PARSED_ON_LOOP_BYTES (16 * KIB)

enum {
    MAX_VALUES = 10000
};

struct reading {
    struct job job;
    struct call *call; /* NULL once it has ended */
    void (*then)(struct call *call);
    bool is_on_worker;

    GBytes *text;
    json_t *json;
    struct error error;
};

static void release(void *state)
{
    struct reading *reading = state;
    reading->call = NULL;
    if (reading->is_on_worker)
        return;
    g_clear_pointer(&reading->text, g_bytes_unref);
    json_decref(reading->json);
    g_free(reading);
}

static void parse(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    struct slice text = {0};
    text.data = g_bytes_get_data(reading->text, &text.len);
    reading->json = text.len ? json_parse(text, MAX_VALUES, &reading->error) : json_null();
}

static void on_parsed(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    struct call *call = reading->call;
    reading->is_on_worker = false;
    if (!call) {
        release(reading);
    } else if (!reading->json) {
        call_fail(call, MHD_HTTP_BAD_REQUEST, "%s", reading->error.text);
    } else if (!json_is_object(reading->json) && !json_is_null(reading->json)) {
        call_fail(call, MHD_HTTP_BAD_REQUEST, "not_json: the body must be a JSON object");
    } else if (call->request) {
        json_object_update(call->body.object, reading->json);
        reading->then(call);
    }
}

static void on_body(void *context, struct http_request *request G_GNUC_UNUSED, GBytes *body)
{
    struct reading *reading = context;
    struct call *call = reading->call;
    if (call->route->flags & ROUTE_FILE_BODY) {
        call->file = g_bytes_ref(body);
        reading->then(call);
        return;
    }
    reading->text = g_bytes_ref(body);
    reading->is_on_worker = g_bytes_get_size(body) > PARSED_ON_LOOP_BYTES;
    if (reading->is_on_worker) {
        worker_submit(call->manage->host.worker, &reading->job);
    } else {
        parse(&reading->job);
        on_parsed(&reading->job);
    }
}

void body_read(struct call *call, void (*then)(struct call *call))
{
    unsigned flags = call->route->flags;
    size_t max_bytes = call->manage->host.config->http.max_body_bytes;
    if (!(flags & (ROUTE_LARGE_BODY | ROUTE_FILE_BODY)))
        max_bytes = MIN(max_bytes, ORDINARY_BODY_BYTES);
    struct reading *reading = call_keep(call, g_new(struct reading, 1), release);
    *reading = (struct reading){.job = {parse, on_parsed}, .call = call, .then = then};
    http_read_body(call->request, max_bytes, flags & ROUTE_FILE_BODY ? "file" : NULL, on_body,
                   reading);
}
