/* record.h: the changes that a spool can undergo, and their stored form.
 * A live change and its replay after a restart are the same record, given to spool_apply(). */
#pragma once

#include "broker/message/message.h"
#include "broker/store/range_set.h"

/* Names a spool for ever: the id of its queue or exchange, and which of that owner's spools. */
struct spool_key {
    uint64_t owner, lane;
};

static inline bool spool_key_equal(struct spool_key a, struct spool_key b)
{
    return a.owner == b.owner && a.lane == b.lane;
}

/* No sequence number gets this far, so one that is read can be counted on from. */
#define SEQ_LIMIT (UINT64_MAX << 32)

/* The first byte of a journal payload. The values are stored. */
enum record_type {
    RECORD_ENQUEUE = 1,  /* seqs.first now holds `message` */
    RECORD_SETTLE = 2,   /* `seqs` are gone: acknowledged, purged or dropped */
    RECORD_RETURNED = 3, /* seqs.first has come back from consumers `returns` times */
    RECORD_STATE = 4,    /* replaces all that is known of the spool, apart from message contents */
    RECORD_STARTED = 5,  /* the node started */
    RECORD_STOPPED = 6,  /* the node stopped cleanly, and every STATE before this is current */
    RECORD_BATCH = 7,    /* the journal's own: see journal_format.h */
    RECORD_PADDING = 8,
};

struct record {
    enum record_type type;
    struct spool_key key;
    struct range seqs; /* for STATE: from the first that no synced segment holds, to the next */
    struct message *message;
    uint32_t returns;
    uint64_t body_bytes;    /* SETTLE and STATE: of the messages that remain */
    uint64_t delivered_end; /* STATE: messages before it may have reached a consumer */
    struct slice live;      /* STATE: pairs of u64, the first and end of each range that remains */
};

void record_encode(struct buffer *out, const struct record *record);

/* Folds `next` into `last`, whose encoding ends `out`, if they are the same message entering
 * another spool, or neighbours being settled. */
bool record_merge(struct buffer *out, struct record *last, const struct record *next);

/* Borrows the record and its message for the call. */
typedef void record_visitor(void *context, const struct record *record);

/* Visits the records in one payload. False if it is malformed. */
bool record_decode(struct slice payload, record_visitor *visit, void *context);
