/* etcd.c: each kind of call: its request, and what its reply means. The gateway leaves out whatever
 * is zero, false or empty. */
#include "lib/etcd/internal.h"

#include <inttypes.h>

enum {
    KEYS_PER_PAGE = 2000,
    KEYS_AT_A_TIME = 64,
    PAGE_TIMEOUT_MS = 5000,
    COMPACTION_TIMEOUT_MS = 10000,
};

static struct slice decode(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    gsize len = 0;
    const uint8_t *bytes = text ? g_base64_decode(text, &len) : NULL;
    return slice_of(bytes, len);
}

static struct etcd_pair read_pair(const json_t *pair)
{
    return (struct etcd_pair){.key = decode(pair, "key"),
                              .value = decode(pair, "value"),
                              .revision = reply_number(pair, "mod_revision")};
}

static size_t pair_count(const struct etcd_call *call)
{
    return BUFFER_COUNT(&call->pairs, struct etcd_pair);
}

static void give_pairs(struct etcd_call *call)
{
    if (pair_count(call) > 0)
        call->give(call->context, BUFFER_ITEM(&call->pairs, struct etcd_pair, 0), pair_count(call));
    call_forget_pairs(call);
}

static void read_result(struct etcd_call *call, const json_t *response)
{
    const json_t *nested = json_object_get(response, "response_txn");
    if (nested)
        response = json_array_get(json_object_get(nested, "responses"), 0);
    const json_t *pairs = json_object_get(json_object_get(response, "response_range"), "kvs");
    *BUFFER_PUSH(&call->results, struct etcd_result) = (struct etcd_result){
        json_is_true(json_object_get(nested, "succeeded")), read_pair(json_array_get(pairs, 0))};
}

static void read_verdict(struct etcd_call *call, const json_t *message)
{
    call->reply.succeeded = json_is_true(json_object_get(message, "succeeded"));
}

struct etcd_call *etcd_transact(struct etcd *etcd, struct etcd_transaction *transaction,
                                unsigned timeout_ms, etcd_done *done, void *context)
{
    static const struct call_kind kind = {"kv/txn", read_result, read_verdict, call_succeed};
    struct etcd_call *call = etcd_call_new(etcd, &kind, timeout_ms, done, context);
    request_put_transaction(&call->request, transaction);
    transport_send(call);
    return call;
}

static void ask_for_page(struct etcd_call *call)
{
    /* A copy is followed by a NUL, and no key lies between the two. */
    struct slice first =
        call->last_key.len ? slice_of(call->last_key.data, call->last_key.len + 1) : call->prefix;
    buffer_free(&call->request);
    request_printf(&call->request, "{\"limit\":%d,\"revision\":\"%" PRIu64 "\",", KEYS_PER_PAGE,
                   call->revision);
    request_put_range(&call->request, first, call->prefix);
    request_printf(&call->request, "}");
    call->attempts = 0;
    transport_send(call);
}

static void read_listed(struct etcd_call *call, const json_t *element)
{
    struct etcd_pair *pair = BUFFER_PUSH(&call->pairs, struct etcd_pair);
    *pair = read_pair(element);
    slice_free(&call->last_key);
    call->last_key = slice_copy(pair->key);
    if (pair_count(call) == KEYS_AT_A_TIME)
        give_pairs(call);
}

static void read_page(struct etcd_call *call, const json_t *message)
{
    call->has_more = json_is_true(json_object_get(message, "more"));
    give_pairs(call);
}

static void turn_page(struct etcd_call *call)
{
    if (call->has_more)
        ask_for_page(call);
    else
        call_succeed(call);
}

struct etcd_call *etcd_list(struct etcd *etcd, struct slice prefix, uint64_t revision,
                            etcd_pairs *found, etcd_done *done, void *context)
{
    static const struct call_kind kind = {"kv/range", read_listed, read_page, turn_page};
    WR_ASSERT(revision > 0);
    struct etcd_call *call = etcd_call_new(etcd, &kind, PAGE_TIMEOUT_MS, done, context);
    call->give = found;
    call->prefix = slice_copy(prefix);
    call->revision = revision;
    ask_for_page(call);
    return call;
}

static void read_event(struct etcd_call *call, const json_t *event)
{
    const json_t *changed = json_object_get(event, "kv");
    uint64_t revision = reply_number(changed, "mod_revision");
    if (revision <= call->revision)
        return;
    if (pair_count(call) > 0 &&
        BUFFER_ITEM(&call->pairs, struct etcd_pair, 0)->revision != revision)
        give_pairs(call);
    struct etcd_pair *pair = BUFFER_PUSH(&call->pairs, struct etcd_pair);
    *pair = read_pair(changed);
    pair->is_deleted = g_strcmp0(json_string_value(json_object_get(event, "type")), "DELETE") == 0;
}

/* The stream of a cancelled watch stays open. */
static void read_news(struct etcd_call *call, const json_t *message)
{
    const json_t *result = json_object_get(message, "result");
    give_pairs(call);
    if (reply_number(result, "compact_revision") > 0)
        call_fail_with(call, ETCD_COMPACTED, "the history to be watched has been compacted");
    else if (json_is_true(json_object_get(result, "canceled")))
        call_fail_with(call, ETCD_FAILED, "it cancelled the watch");
}

/* A watch that starts at the very revision of a compaction misses that revision's deletions, so it
 * starts one early, with a revision that is not wanted. */
struct etcd_call *etcd_watch(struct etcd *etcd, struct slice prefix, uint64_t revision,
                             etcd_pairs *changed, etcd_done *done, void *context)
{
    static const struct call_kind kind = {"watch", read_event, read_news, NULL};
    WR_ASSERT(revision > 0);
    struct etcd_call *call = etcd_call_new(etcd, &kind, 0, done, context);
    call->give = changed;
    call->revision = revision;
    request_printf(&call->request, "{\"create_request\":{\"start_revision\":\"%" PRIu64 "\",",
                   revision);
    request_put_range(&call->request, prefix, prefix);
    request_printf(&call->request, "}}");
    transport_send(call);
    return call;
}

struct etcd_call *etcd_compact(struct etcd *etcd, uint64_t revision, etcd_done *done, void *context)
{
    static const struct call_kind kind = {"kv/compaction", .complete = call_succeed};
    struct etcd_call *call = etcd_call_new(etcd, &kind, COMPACTION_TIMEOUT_MS, done, context);
    request_printf(&call->request, "{\"revision\":\"%" PRIu64 "\"}", revision);
    transport_send(call);
    return call;
}
