/* call.c: a call's life: reads its reply a slice at a time, and tells how it ended. */
#include "lib/etcd/internal.h"

#include "lib/base/clock.h"

enum {
    SLICE_NS = 1000 * 1000,
    GRPC_OUT_OF_RANGE = 11,
};

uint64_t reply_number(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

static void free_pair(struct etcd_pair *pair)
{
    slice_free(&pair->key);
    slice_free(&pair->value);
}

void call_forget_pairs(struct etcd_call *call)
{
    for (size_t i = 0; i < BUFFER_COUNT(&call->pairs, struct etcd_pair); i++)
        free_pair(BUFFER_ITEM(&call->pairs, struct etcd_pair, i));
    buffer_truncate(&call->pairs, 0);
}

static void call_free(struct etcd_call *call)
{
    transport_close(call);
    task_cancel(&call->read);
    LIST_REMOVE(call, link);
    call_forget_pairs(call);
    for (size_t i = 0; i < BUFFER_COUNT(&call->results, struct etcd_result); i++)
        free_pair(&BUFFER_ITEM(&call->results, struct etcd_result, i)->found);
    buffer_free(&call->pairs);
    buffer_free(&call->results);
    buffer_free(&call->request);
    splitter_free(&call->splitter);
    slice_free(&call->prefix);
    slice_free(&call->last_key);
    g_free(call);
}

void etcd_cancel(struct etcd_call *call)
{
    if (call->is_reading)
        call->is_over = true;
    else
        call_free(call);
}

static void end(struct etcd_call *call, const struct etcd_reply *reply)
{
    if (call->is_over)
        return;
    call->is_over = true;
    transport_close(call);
    call->done(call->context, reply);
}

void call_succeed(struct etcd_call *call)
{
    call->reply.results = (const void *)buffer_slice(&call->results).data;
    call->reply.result_count = BUFFER_COUNT(&call->results, struct etcd_result);
    end(call, &call->reply);
}

void call_fail_with(struct etcd_call *call, enum etcd_outcome outcome, const char *reason)
{
    g_autofree char *text =
        g_strdup_printf("etcd at %s: %.300s", call->etcd->endpoints[call->endpoint], reason);
    end(call, &(struct etcd_reply){.outcome = outcome, .reason = text});
}

static void read_message(struct etcd_call *call, const json_t *message)
{
    /* A call's error is a string beside its message, and a watch's an object around it. */
    const json_t *error = json_object_get(message, "error");
    const char *reason =
        json_string_value(json_object_get(json_is_object(error) ? error : message, "message"));
    if (reason) {
        bool is_compacted =
            json_integer_value(json_object_get(message, "code")) == GRPC_OUT_OF_RANGE &&
            strstr(reason, "compacted");
        if (json_is_object(error) || call->status >= 500)
            transport_give_up(call->etcd, call->endpoint);
        call_fail_with(call, is_compacted ? ETCD_COMPACTED : ETCD_FAILED, reason);
    } else if (call->status == 200) {
        call->reply.revision = reply_number(json_object_get(message, "header"), "revision");
        call->has_message = call->reply.revision > 0;
        if (call->kind->message)
            call->kind->message(call, message);
    }
}

static void read_piece(struct etcd_call *call, enum piece piece, struct slice text)
{
    json_auto_t *parsed = json_loadb((const char *)text.data, text.len, 0, NULL);
    if (!parsed && call->status == 200)
        call_fail_with(call, ETCD_FAILED, "its answer is not JSON");
    else if (piece == PIECE_MESSAGE)
        read_message(call, parsed);
    else if (call->status == 200 && call->kind->element)
        call->kind->element(call, parsed);
}

static void read_end(struct etcd_call *call)
{
    char status[128];
    g_snprintf(status, sizeof(status), "it answered with HTTP status %ld%s", call->status,
               call->status == 404 ? "; is enable-grpc-gateway set?" : "");
    if (call->failure[0] || call->status != 200)
        call_fail_with(call, ETCD_FAILED, call->failure[0] ? call->failure : status);
    else if (!call->kind->complete)
        call_fail_with(call, ETCD_FAILED, "it ended the watch");
    else if (!call->has_message)
        call_fail_with(call, ETCD_FAILED, "its answer is not one of etcd's");
    else
        call->kind->complete(call);
}

static void read_some(struct task *task)
{
    struct etcd_call *call = CONTAINER_OF(task, struct etcd_call, read);
    uint64_t deadline_ns = clock_monotonic_ns() + SLICE_NS;
    call->is_reading = true;
    while (!call->is_over) {
        struct slice text;
        enum piece piece = splitter_next(&call->splitter, &text);
        if (piece == PIECE_NONE) {
            if (!call->curl)
                read_end(call);
            break;
        }
        read_piece(call, piece, text);
        if (clock_monotonic_ns() > deadline_ns) {
            loop_yield(call->etcd->loop, task);
            break;
        }
    }
    call->is_reading = false;
    if (call->is_over)
        call_free(call);
}

struct etcd_call *etcd_call_new(struct etcd *etcd, const struct call_kind *kind,
                                unsigned timeout_ms, etcd_done *done, void *context)
{
    struct etcd_call *call = g_new(struct etcd_call, 1);
    *call = (struct etcd_call){.etcd = etcd,
                               .kind = kind,
                               .done = done,
                               .context = context,
                               .timeout_ms = timeout_ms,
                               .read.run = read_some};
    LIST_INSERT_HEAD(&etcd->calls, call, link);
    return call;
}
