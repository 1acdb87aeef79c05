/* publisher.h: publishes stamped messages on its own connection, as fast as its shape allows. */
#pragma once

#include "cli/perf/confirms.h"
#include "cli/perf/line.h"
#include "cli/perf/pacer.h"

struct publisher_plan {
    const struct shape *shape;
    struct slice exchange;
    const struct slice *routing_keys; /* used in turn */
    size_t routing_key_count;
    uint64_t first_sequence;
    uint64_t limit; /* how many messages to publish */
};

struct publisher {
    struct line line;
    struct publisher_plan plan;
    uint64_t published, consumed;
    struct confirms confirms;
    struct pacer pacer;
    struct task pump;
    struct client_message message;
    struct variant *variants;
    size_t next_variant, next_key;
    struct body *spare_bodies;
};

/* Borrows what the plan points to. Call publisher_close() also after a failure. */
bool publisher_open(struct publisher *publisher, struct driver *driver,
                    const struct publisher_plan *plan);
bool publisher_start(struct publisher *publisher);

/* Moves the window: this many of its messages have reached all their consumers. */
void publisher_set_consumed(struct publisher *publisher, uint64_t consumed);

/* Publishes no more. Confirms are still taken. */
void publisher_stop(struct publisher *publisher);

/* True once it has stopped or reached its limit, and everything is confirmed. */
bool publisher_is_done(const struct publisher *publisher);

/* Also accepts a zeroed publisher. */
void publisher_close(struct publisher *publisher);
