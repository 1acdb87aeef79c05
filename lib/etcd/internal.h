/* internal.h: what the client's own files share. */
#pragma once

#include "lib/etcd/etcd.h"
#include "lib/json/splitter.h"

#include <curl/curl.h>
#include <jansson.h>

struct etcd {
    struct loop *loop;
    char **endpoints;
    unsigned endpoint_count, current;
    bool uses_tls;
    char *ca_file, *certificate_file, *key_file;

    CURLM *multi;
    struct curl_slist *headers;
    ev_timer timer;
    LIST_HEAD(, etcd_call) calls;
};

/* What one kind of call makes of the pieces of a successful reply. Each may end the call. */
struct call_kind {
    const char *route;
    void (*element)(struct etcd_call *call, const json_t *element);
    void (*message)(struct etcd_call *call, const json_t *message);
    /* The reply was whole. Without this, the reply is a stream that should never end. */
    void (*complete)(struct etcd_call *call);
};

struct etcd_call {
    struct etcd *etcd;
    const struct call_kind *kind;
    etcd_pairs *give;
    etcd_done *done;
    void *context;
    LIST_ENTRY(etcd_call) link;

    struct buffer request;
    unsigned timeout_ms, endpoint, attempts;
    CURL *curl; /* NULL once the transfer has ended */
    long status;
    char failure[CURL_ERROR_SIZE]; /* empty unless the transfer has failed */

    struct splitter splitter;
    struct task read;
    bool has_message, is_reading, is_over;

    struct etcd_reply reply;
    struct buffer results; /* of struct etcd_result, which own their bytes */
    struct buffer pairs;   /* of struct etcd_pair, likewise */
    struct slice prefix, last_key;
    uint64_t revision;
    bool has_more;
};

/* transaction.c: appends to a request */
void request_printf(struct buffer *text, const char *format, ...) G_GNUC_PRINTF(2, 3);
void request_put_range(struct buffer *text, struct slice first, struct slice prefix);
void request_put_transaction(struct buffer *text, struct etcd_transaction *transaction);

/* transport.c: HTTP. What arrives goes to the call's splitter, and its `read` task is deferred. */
void transport_send(struct etcd_call *call);
void transport_close(struct etcd_call *call);
void transport_give_up(struct etcd *etcd, unsigned endpoint);

/* call.c */
struct etcd_call *etcd_call_new(struct etcd *etcd, const struct call_kind *kind,
                                unsigned timeout_ms, etcd_done *done, void *context);
void call_succeed(struct etcd_call *call);
void call_fail_with(struct etcd_call *call, enum etcd_outcome outcome, const char *reason);
void call_forget_pairs(struct etcd_call *call);
/* The gateway writes numbers as strings, and leaves out those that are 0. */
uint64_t reply_number(const json_t *object, const char *name);
