#include "broker/manage/deputy.h"

#include "broker/manage/gate.h"

enum {
    MAX_SEGMENTS = 16,
    SIGNS_OF_LIFE = 4 /* within DEPUTY_SILENCE_MS */
};

struct deputy {
    struct manage *manage;
    struct request *request;
    struct call *call; /* NULL once it has answered */
    GHashTable *query;
    char *reason;

    struct buffer unsent;
    unsigned status;
    bool owes_part;
    ev_timer sign_of_life;
};

static void append_text(struct buffer *out, const char *text)
{
    buffer_append_long_string(out, slice_of_string(text));
}

static void append_argument(void *out, const char *name, const char *value)
{
    append_text(out, name);
    append_text(out, value);
}

void deputy_write_question(const struct call *call, struct buffer *out)
{
    const char *reason = call_reason(call);
    g_autofree char *body = call->body.object ? json_dumps(call->body.object, JSON_COMPACT) : NULL;
    append_text(out, call->route->method);
    buffer_append_u8(out, (uint8_t)call->path.count);
    for (size_t i = 0; i < call->path.count; i++)
        buffer_append_long_string(out, call->path.segments[i]);
    buffer_append_long_string(out, call->caller.name);
    buffer_append_u32(out, call->caller.roles);
    buffer_append_u8(out, call->caller.is_operator);
    append_text(out, reason ? reason : "");
    append_text(out, body ? body : "{}");
    http_query_each(call->request, append_argument, out);
}

unsigned deputy_take_status(struct slice *part)
{
    if (part->len < sizeof(uint16_t))
        return MHD_HTTP_BAD_GATEWAY;
    part->len -= sizeof(uint16_t);
    return load_u16(part->data + part->len);
}

struct slice deputy_query(const struct deputy *deputy, const char *name)
{
    const char *value = g_hash_table_lookup(deputy->query, name);
    return value ? slice_of_string(value) : (struct slice){0};
}

const char *deputy_reason(const struct deputy *deputy)
{
    return *deputy->reason ? deputy->reason : NULL;
}

static void deputy_free(struct deputy *deputy)
{
    ev_timer_stop(deputy->manage->host.loop->ev, &deputy->sign_of_life);
    buffer_free(&deputy->unsent);
    g_hash_table_destroy(deputy->query);
    g_free(deputy->reason);
    g_free(deputy);
}

static void send_part(struct deputy *deputy)
{
    if (!deputy->owes_part)
        return;
    deputy->owes_part = false;
    buffer_append_u16(&deputy->unsent, (uint16_t)deputy->status);
    request_send(deputy->request, buffer_slice(&deputy->unsent), deputy->status);
    buffer_free(&deputy->unsent);
    if (deputy->status)
        deputy_free(deputy);
}

void deputy_send(struct deputy *deputy, unsigned status, struct buffer *body)
{
    if (status && status != MHD_HTTP_OK)
        buffer_free(&deputy->unsent);
    buffer_append(&deputy->unsent, buffer_slice(body));
    buffer_free(body);
    deputy->status = status;
    if (status)
        deputy->call = NULL;
    send_part(deputy);
}

static void on_more(void *kept, struct request *request G_GNUC_UNUSED)
{
    struct deputy *deputy = kept;
    deputy->owes_part = true;
    if (deputy->status || buffer_len(&deputy->unsent))
        send_part(deputy);
    else
        call_resume(deputy->call);
}

static void on_sign_of_life(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                            int events G_GNUC_UNUSED)
{
    send_part(CONTAINER_OF(timer, struct deputy, sign_of_life));
}

static void on_cancel(void *kept)
{
    struct deputy *deputy = kept;
    if (deputy->call)
        call_abandon(deputy->call);
    deputy_free(deputy);
}

static char *read_text(struct reader *reader)
{
    struct slice text = read_long_string(reader);
    return g_strndup(text.len ? (const char *)text.data : "", text.len);
}

/* NULL if this release has no such route. */
static struct call *read_call(struct manage *manage, struct reader *reader)
{
    struct slice segments[MAX_SEGMENTS];
    g_autofree char *method = read_text(reader);
    size_t count = read_u8(reader);
    const struct path path = {segments, MIN(count, MAX_SEGMENTS)};
    for (size_t i = 0; i < path.count; i++)
        segments[i] = read_long_string(reader);
    const struct route *route = route_find(method, path);
    if (!route)
        return NULL;
    struct call *call = call_new(manage, NULL, route, path);
    call->caller.name = slice_store(read_long_string(reader), call->body.storage);
    call->caller.roles = read_u32(reader);
    call->caller.is_operator = read_u8(reader);
    return call;
}

static void read_input(struct deputy *deputy, struct reader *reader)
{
    deputy->reason = read_text(reader);
    deputy->call->body.object = call_keep_json(
        deputy->call, json_parse(read_long_string(reader), SIZE_MAX, &deputy->call->error));
    while (reader->rest.len > 0 && !reader->failed) {
        g_autofree char *name = read_text(reader);
        g_autofree char *value = read_text(reader);
        if (!g_hash_table_contains(deputy->query, name))
            g_hash_table_insert(deputy->query, g_steal_pointer(&name), g_steal_pointer(&value));
    }
}

static void on_request(void *context, struct request *request, uint64_t asker,
                       struct slice question)
{
    struct manage *manage = context;
    struct reader reader = reader_of(question);
    struct call *call =
        asker == cluster_self(manage->host.cluster) ? NULL : read_call(manage, &reader);
    if (!call) {
        request_fail(request);
        return;
    }
    struct deputy *deputy = call->deputy = g_new(struct deputy, 1);
    *deputy =
        (struct deputy){.manage = manage,
                        .request = request,
                        .call = call,
                        .query = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                        .owes_part = true};
    request_keep(request, deputy);
    ev_timer_init(&deputy->sign_of_life, on_sign_of_life, 0,
                  DEPUTY_SILENCE_MS / 1000.0 / SIGNS_OF_LIFE);
    ev_timer_again(manage->host.loop->ev, &deputy->sign_of_life);
    read_input(deputy, &reader);
    if (reader.failed || !call->body.object)
        call_fail(call, MHD_HTTP_BAD_GATEWAY, "the request between the nodes is malformed");
    else
        gate_serve_member(call);
}

void deputies_start(struct manage *manage)
{
    static const struct request_service service = {on_request, on_more, on_cancel};
    if (manage->host.cluster)
        requests_serve(cluster_requests(manage->host.cluster), REQUEST_MANAGE, &service, manage);
}

void deputies_stop(struct manage *manage)
{
    if (manage->host.cluster)
        requests_serve(cluster_requests(manage->host.cluster), REQUEST_MANAGE, NULL, NULL);
}
