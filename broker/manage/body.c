#include "broker/manage/body.h"

#define ORDINARY_BODY_BYTES MIB
#define PARSED_ON_LOOP_BYTES (16 * KIB)

enum {
    MAX_VALUES = 10 * 1000,
    MAX_VALUES_IN_FILE = 8 * 1000 * 1000
};

struct reading {
    struct job job;
    struct worker *worker;
    struct call *call; /* NULL once it has ended */
    void (*then)(struct call *call);
    bool is_file, is_large, is_on_worker;

    GBytes *text;
    json_t *json;
    struct error error;
};

static void free_contents(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    g_clear_pointer(&reading->text, g_bytes_unref);
    json_decref(reading->json);
}

static void free_reading(struct job *job)
{
    g_free(CONTAINER_OF(job, struct reading, job));
}

static void run(struct reading *reading, struct job job)
{
    reading->job = job;
    reading->is_on_worker = reading->is_large;
    if (reading->is_large) {
        worker_submit(reading->worker, &reading->job);
    } else {
        job.run(&reading->job);
        job.finish(&reading->job);
    }
}

/* Freeing a large tree takes nearly as long as building it. */
static void release(void *state)
{
    struct reading *reading = state;
    reading->call = NULL;
    if (!reading->is_on_worker)
        run(reading, (struct job){free_contents, free_reading});
}

static void parse(struct job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    struct slice text = {0};
    text.data = g_bytes_get_data(reading->text, &text.len);
    if (reading->is_file)
        reading->json = json_parse(text, MAX_VALUES_IN_FILE, &reading->error);
    else if (text.len == 0 || slice_equal(text, SLICE("null")))
        reading->json = json_object();
    else
        reading->json = json_parse(text, MAX_VALUES, &reading->error);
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
    } else if (!json_is_object(reading->json)) {
        call_fail(call, MHD_HTTP_BAD_REQUEST, "not_json: the body must be a JSON object");
    } else if (call->request) {
        call->body.object = reading->json;
        reading->then(call);
    }
}

static void on_body(void *context, struct http_request *request G_GNUC_UNUSED, GBytes *body)
{
    struct reading *reading = context;
    reading->text = g_bytes_ref(body);
    reading->is_large = g_bytes_get_size(body) > PARSED_ON_LOOP_BYTES;
    run(reading, (struct job){parse, on_parsed});
}

static size_t size_limit(const struct call *call)
{
    const struct http_config *config = &call->manage->host.config->http;
    if (call->route->access == ACCESS_ANYONE)
        return PARSED_ON_LOOP_BYTES; /* a stranger gets no worker */
    if (call->route->flags & ROUTE_FILE_BODY)
        return config->max_file_bytes;
    return call->route->flags & ROUTE_LARGE_BODY ? config->max_body_bytes
                                                 : MIN(config->max_body_bytes, ORDINARY_BODY_BYTES);
}

void body_read(struct call *call, void (*then)(struct call *call))
{
    struct reading *reading = call_keep(call, g_new(struct reading, 1), release);
    *reading = (struct reading){.worker = call->manage->host.worker,
                                .call = call,
                                .then = then,
                                .is_file = call->route->flags & ROUTE_FILE_BODY};
    http_read_body(call->request, size_limit(call), reading->is_file ? "file" : NULL, on_body,
                   reading);
}
