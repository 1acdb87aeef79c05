/* etcd.h: a client of etcd's JSON gateway. Runs on the loop, and never calls back before the
 * function that started a call has returned.
 *
 * Calls go to one endpoint, and move on to the next when it fails, is slow or has no leader. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/loop.h"
#include "lib/etcd/transaction.h"

struct etcd;
struct etcd_call;

/* It copies all of these but the loop. */
struct etcd_options {
    struct loop *loop;
    const char *const *endpoints; /* "host:port"; at least one, and then NULL */
    bool uses_tls;
    const char *ca_file, *certificate_file, *key_file; /* each may be NULL */
};

struct etcd *etcd_new(const struct etcd_options *options);

/* Ends the calls that are left, unheard. Not from one of its callbacks. */
void etcd_free(struct etcd *etcd);

enum etcd_outcome {
    ETCD_ANSWERED,
    ETCD_FAILED,    /* a write may have landed, or may yet */
    ETCD_COMPACTED, /* the revision that was asked for is no longer kept */
};

struct etcd_pair {
    struct slice key, value;
    uint64_t revision; /* of its last change; 0 for a key that is absent */
    bool is_deleted;   /* in a watch */
};

/* Of one operation in a transaction. */
struct etcd_result {
    bool succeeded;         /* a nested transaction's conditions held */
    struct etcd_pair found; /* by a get, or by a nested transaction's first operation */
};

/* Borrowed for the callback. */
struct etcd_reply {
    enum etcd_outcome outcome;
    const char *reason; /* why it was not answered, naming the endpoint */
    uint64_t revision;  /* etcd's, after the call */
    bool succeeded;     /* a transaction's conditions held */
    const struct etcd_result *results;
    size_t result_count;
};

/* The call is gone when this returns. */
typedef void etcd_done(void *context, const struct etcd_reply *reply);
typedef void etcd_pairs(void *context, const struct etcd_pair *pairs, size_t count);

/* Empties the transaction. It is sent to another endpoint only if it never left this node. */
struct etcd_call *etcd_transact(struct etcd *etcd, struct etcd_transaction *transaction,
                                unsigned timeout_ms, etcd_done *done, void *context);

/* Gives every key with the prefix as it was at `revision`, in order, a few at a time. */
struct etcd_call *etcd_list(struct etcd *etcd, struct slice prefix, uint64_t revision,
                            etcd_pairs *found, etcd_done *done, void *context);

/* Gives every change under the prefix after `revision`: in order, one whole revision at a time.
 * It ends when its endpoint is given up; start another after the last revision given. */
struct etcd_call *etcd_watch(struct etcd *etcd, struct slice prefix, uint64_t revision,
                             etcd_pairs *changed, etcd_done *done, void *context);

/* Discards the history before a revision, of all of etcd's keys. */
struct etcd_call *etcd_compact(struct etcd *etcd, uint64_t revision, etcd_done *done,
                               void *context);

/* Nothing more is heard of the call, also when one of its own callbacks asks for this. */
void etcd_cancel(struct etcd_call *call);
