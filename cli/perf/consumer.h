/* consumer.h: consumes one queue on its own connection, and checks every message's sequence. */
#pragma once

#include "cli/perf/histogram.h"
#include "cli/perf/line.h"

struct consumer;

struct consumer_plan {
    const struct shape *shape; /* a body_bytes of 0 accepts any size */
    const char *queue;
    uint64_t first_sequence, sequence_step;
    /* If set, replaces those two: how many of each variant have reached any of its sharers. */
    uint64_t *variant_counts;
    struct histogram *latency_ns; /* may be NULL */
    /* Called at the end of a turn that brought messages. May be NULL. */
    void (*on_batch)(void *context, struct consumer *consumer);
    void *context;
};

struct consumer {
    struct line line;
    struct consumer_plan plan;
    uint64_t consumed;
    uint64_t ack_every, unacked, last_tag;
    uint64_t batch_ns;        /* when this turn's messages arrived */
    int64_t least_latency_ns; /* negative if a delayed message came early */
    struct task batch_end;
};

/* Borrows what the plan points to. Call consumer_close() also after a failure. */
bool consumer_open(struct consumer *consumer, struct driver *driver,
                   const struct consumer_plan *plan);

/* Acknowledges the rest and cancels, so that any surplus message has been seen on return. */
bool consumer_finish(struct consumer *consumer);

/* Also accepts a zeroed consumer. */
void consumer_close(struct consumer *consumer);
