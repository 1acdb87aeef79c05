/* workload.h: the named workloads, and the numbers that give each its shape. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* shape_fields says what each member means. All have one type so that the table can reach them. */
struct shape {
    uint64_t body_bytes, persistent, queues, bindings;
    uint64_t window, unconfirmed, rate, prefetch, ack_every;
    uint64_t messages, connections, channels, consumers, commit_every;
    uint64_t variants, priorities, message_ids, expiration_ms, delay_ms, delay_step_ms;
};

struct shape_field {
    const char *name; /* of the option, and in JSON */
    size_t offset;
    uint64_t min, max;
    const char *help;
};

enum {
    SHAPE_FIELD_COUNT = sizeof(struct shape) / sizeof(uint64_t)
};
extern const struct shape_field shape_fields[SHAPE_FIELD_COUNT];

uint64_t shape_get(const struct shape *shape, const struct shape_field *field);
void shape_set(struct shape *shape, const struct shape_field *field, uint64_t value);

static inline uint64_t shape_delay_ms(const struct shape *shape, uint64_t variant)
{
    return shape->delay_ms + variant * shape->delay_step_ms;
}

enum workload_kind {
    WORKLOAD_DIRECT, /* a publisher per queue, through the default exchange */
    WORKLOAD_GIVEN,  /* one publisher, whose messages each reach one of the queues of --consume */
    WORKLOAD_FANOUT, /* one publisher, whose every message reaches every queue */
    WORKLOAD_TOPIC,  /* one publisher, whose messages go to each queue in turn */
    WORKLOAD_FILL,
    WORKLOAD_DRAIN,
    WORKLOAD_CONNECTIONS,
    WORKLOAD_QUEUES,
    WORKLOAD_CROWD, /* this and the rest are crowd.c's */
    WORKLOAD_POLLING,
    WORKLOAD_RPC,
    WORKLOAD_CONNECTION_CHURN,
    WORKLOAD_QUEUE_CHURN,
    WORKLOAD_BINDING_CHURN,
};

struct workload {
    const char *name;
    enum workload_kind kind;
    struct shape shape;
    const char *summary;
};

/* Ended by an entry without a name. */
extern const struct workload workloads[];

/* NULL if there is none of that name. */
const struct workload *workload_find(const char *name);

/* Whether each queue has one publisher and one consumer. Those are the ones that run by default. */
static inline bool workload_is_steady(const struct workload *workload)
{
    return workload->kind <= WORKLOAD_TOPIC;
}

static inline bool workload_is_crowd(const struct workload *workload)
{
    return workload->kind >= WORKLOAD_CROWD;
}
