/* call.h: one request that has passed the gate, and its answer.
 *
 * A handler answers now or in a later turn; answers after the first are ignored. The call stays
 * valid until the end of the turn in which it is answered, even if its client has gone, so work
 * that has begun is finished. Only the stop of the application ends it sooner: whoever answers
 * later must let go of it in a callback given to call_keep(). */
#pragma once

#include "broker/manage/caller.h"
#include "broker/manage/internal.h"
#include "broker/manage/route.h"
#include "lib/http/request.h"
#include "lib/json/input.h"

#define JSON_TYPE "application/json"

/* Appends to `out` until call_should_yield(), and returns true once all is written. */
typedef bool call_producer(void *state, struct buffer *out);

/* The kinds of number whose past a query can ask for. */
enum range_kind {
    RANGE_LENGTHS,
    RANGE_MSG_RATES,
    RANGE_DATA_RATES,
    RANGE_NODE_STATS,
    RANGE_KINDS
};

struct call {
    struct manage *manage;
    const struct route *route;
    struct caller caller;
    struct input body;                    /* has no members if the request had none */
    struct error error;                   /* where `body` says what is wrong with it */
    struct http_request *request;         /* NULL once it is answered or the client has gone */
    struct retention ranges[RANGE_KINDS]; /* zeroed where the query asks for none */
    struct path path;
    void *state; /* the handler's, for callbacks that are given only the call */

    /* In a cluster. */
    struct deputy *deputy; /* takes the place of `request` in another member's call */
    struct buffer answers; /* of struct answer, from the other members */
    struct shares *shares;

    /* The rest is call.c's. */
    struct buffer kept, unsent;
    const char *content_type;
    call_producer *produce;
    void *producer_state;
    uint64_t yield_at_ns;
    bool has_begun, is_over, is_streaming;
    struct task step, end;
    LIST_ENTRY(call) link;
};

static inline struct catalog *call_catalog(const struct call *call)
{
    return call->manage->app.catalog;
}

/* The path's {name}, ended by a NUL that len does not count. Its data is NULL if there is none. */
struct slice call_param(const struct call *call, const char *name);

/* The same for an exchange, where "amq.default" stands for "". */
struct slice call_exchange_param(const struct call *call, const char *name);

/* The path's {vhost}, for this turn. NULL if there is none, or it does not exist (any more). */
struct vhost *call_vhost(const struct call *call);

/* Like http_query(). Read it in the handler: once the client has gone, all is absent. */
struct slice call_query(const struct call *call, const char *name);
bool call_query_is_true(const struct call *call, const char *name);

/* The header X-Reason, likewise; or NULL. */
const char *call_reason(const struct call *call);

/* Calls release(state) when the call ends, for whatever reason; the latest first. Returns state. */
void *call_keep(struct call *call, void *state, GDestroyNotify release);
json_t *call_keep_json(struct call *call, json_t *json);

void call_add_header(struct call *call, const char *name, const char *value);

/* Takes json. Without it, the answer has no body. */
void call_reply(struct call *call, unsigned status, json_t *json);

/* Both take the buffer's contents. The second answers 200. */
void call_respond(struct call *call, unsigned status, const char *content_type,
                  struct buffer *body);
void call_reply_buffer(struct call *call, const char *content_type, struct buffer *body);

/* Answers 200 with what the producer writes, a slice each turn. It may answer otherwise instead,
 * before its first 32 KiB. The call ends early if the client goes. */
void call_stream(struct call *call, const char *content_type, call_producer *produce, void *state);
bool call_should_yield(const struct call *call);

/* Answers {"error": ..., "reason": ...}, with RabbitMQ's word for the status. Returns false. */
bool call_fail(struct call *call, unsigned status, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool call_fail_as(struct call *call, unsigned status, const char *error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* 400, with call->error. */
void call_reject_body(struct call *call);

/* 404, in the words for an object that does not exist. */
void call_not_found(struct call *call);

/* Answers 503 if the lists of all calls together hold too much memory. */
void call_check_list_bytes(struct call *call);

/* 400, 401 or 404, for what AMQP would have refused with this code. */
void call_refuse(struct call *call, const struct amqp_refusal *refusal);

/* The gate's. `path` is the request's, without the prefix. */
struct call *call_new(struct manage *manage, struct http_request *request,
                      const struct route *route, struct path path);

/* Runs the handler. Until then, the call ends with its client. */
void call_begin(struct call *call);

/* The deputy's: the asker wants more of a stream, or has gone. */
void call_resume(struct call *call);
void call_abandon(struct call *call);

/* Ends the call at once, with 503 if it has no answer yet. */
void call_abort(struct call *call);
