#include "fake_etcd.h"

#include "lib/etcd/internal.h"

#include <inttypes.h>

static struct etcd *client;

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
__typeof__(curl_multi_add_handle) __wrap_curl_multi_add_handle;

CURLMcode __wrap_curl_multi_add_handle(CURLM *multi G_GNUC_UNUSED, CURL *curl)
{
    struct etcd_call *call;
    curl_easy_getinfo(curl, CURLINFO_PRIVATE, (char **)&call);
    client = call->etcd;
    return CURLM_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

void fake_etcd_init(struct fake_etcd *etcd)
{
    etcd->keys = json_object();
    etcd->events = json_array();
    etcd->revision = 1;
}

void fake_etcd_free(struct fake_etcd *etcd)
{
    json_decref(etcd->keys);
    json_decref(etcd->events);
    client = NULL;
}

static json_t *revision_of(const struct fake_etcd *etcd)
{
    return json_sprintf("%" PRIu64, etcd->revision);
}

/* Without a value, it deletes. */
static void change(struct fake_etcd *etcd, const char *key, const char *value)
{
    json_t *pair =
        json_pack("{ss ss* so}", "key", key, "value", value, "mod_revision", revision_of(etcd));
    json_array_append_new(etcd->events,
                          json_pack("{ss* so}", "type", value ? NULL : "DELETE", "kv", pair));
    if (value)
        json_object_set(etcd->keys, key, pair);
    else
        json_object_del(etcd->keys, key);
}

void fake_etcd_put(struct fake_etcd *etcd, struct slice key, struct slice value)
{
    g_autofree char *key_text = g_base64_encode(key.data, key.len);
    g_autofree char *value_text = g_base64_encode(value.data, value.len);
    etcd->revision++;
    change(etcd, key_text, value_text);
}

static json_t *transact(struct fake_etcd *etcd, const json_t *request);

/* NOLINTNEXTLINE(misc-no-recursion): the client nests transactions one deep. */
static json_t *operate(struct fake_etcd *etcd, json_t *operation)
{
    const char *kind = json_object_iter_key(json_object_iter(operation));
    const json_t *request = json_object_get(operation, kind);
    const char *key = json_string_value(json_object_get(request, "key"));
    if (g_str_equal(kind, "request_txn"))
        return json_pack("{so}", "response_txn", transact(etcd, request));
    if (g_str_equal(kind, "request_range"))
        return json_pack("{s{s[O*]}}", "response_range", "kvs", json_object_get(etcd->keys, key));
    change(etcd, key, json_string_value(json_object_get(request, "value")));
    return json_object();
}

static json_t *transact(struct fake_etcd *etcd, /* NOLINT(misc-no-recursion) */
                        const json_t *request)
{
    const json_t *operations = json_object_get(request, "success");
    json_t *responses = json_array();
    for (size_t i = 0; i < json_array_size(operations); i++)
        json_array_append_new(responses, operate(etcd, json_array_get(operations, i)));
    return json_pack("{sb so}", "succeeded", true, "responses", responses);
}

static json_t *list(struct fake_etcd *etcd)
{
    json_t *pairs = json_array();
    for (void *at = json_object_iter(etcd->keys); at; at = json_object_iter_next(etcd->keys, at))
        json_array_append(pairs, json_object_iter_value(at));
    return json_pack("{so}", "kvs", pairs);
}

/* NULL if there is nothing new. */
static json_t *watch(const struct fake_etcd *etcd, struct etcd_call *call)
{
    json_auto_t *news = json_array();
    for (size_t i = call->attempts; i < json_array_size(etcd->events); i++)
        json_array_append(news, json_array_get(etcd->events, i));
    call->attempts = (unsigned)json_array_size(etcd->events); /* only curl's failures use it */
    return json_array_size(news) ? json_pack("{s{sO}}", "result", "events", news) : NULL;
}

static json_t *reply_to(struct fake_etcd *etcd, struct etcd_call *call)
{
    if (g_str_equal(call->kind->route, "watch"))
        return watch(etcd, call);
    struct slice text = buffer_slice(&call->request);
    json_auto_t *request = json_loadb((const char *)text.data, text.len, 0, NULL);
    assert_non_null(request);
    etcd->revision++;
    json_t *reply = json_object_get(request, "success") ? transact(etcd, request) : list(etcd);
    json_object_set_new(reply, "header", json_pack("{so}", "revision", revision_of(etcd)));
    return reply;
}

/* A piece's kind chooses the status, and may end a watch. */
static void send_reply(struct fake_etcd *etcd, struct etcd_call *call, const json_t *reply)
{
    static const long statuses[] = {200, 400, 404, 503};
    g_autofree char *text = json_dumps(reply, JSON_COMPACT);
    struct piece_of_input piece;
    if (!piece_next(&etcd->forgeries, &piece))
        piece = (struct piece_of_input){.bytes = slice_of_string(text)};
    if (etcd->transcript)
        piece_add(etcd->transcript, piece.kind, piece.bytes);
    call->status = statuses[piece.kind % G_N_ELEMENTS(statuses)];
    buffer_append(&call->splitter.input, piece.bytes);
    if (call->kind->complete || piece.kind & G_N_ELEMENTS(statuses))
        transport_close(call);
    loop_defer(client->loop, &call->read);
}

bool fake_etcd_serve(struct fake_etcd *etcd)
{
    bool has_served = false;
    for (struct etcd_call *call = client ? LIST_FIRST(&client->calls) : NULL; call;
         call = LIST_NEXT(call, link)) {
        json_auto_t *reply = call->curl ? reply_to(etcd, call) : NULL;
        if (reply)
            send_reply(etcd, call, reply);
        has_served |= reply != NULL;
    }
    return has_served;
}
