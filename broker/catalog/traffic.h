/* traffic.h: running counts of messages, as channels, queues and vhosts each keep them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum traffic_kind {
    TRAFFIC_PUBLISH,
    TRAFFIC_DELIVER, /* these four are in the order that traffic_of_delivery() needs */
    TRAFFIC_DELIVER_NO_ACK,
    TRAFFIC_GET,
    TRAFFIC_GET_NO_ACK,
    TRAFFIC_GET_EMPTY,
    TRAFFIC_REDELIVER,
    TRAFFIC_ACK,
    /* Queues do not count the rest. */
    TRAFFIC_AWAIT_CONFIRM,
    TRAFFIC_CONFIRM,
    TRAFFIC_ROUTE, /* one for each queue reached; only vhosts count it */
    TRAFFIC_RETURN_UNROUTABLE,
    TRAFFIC_DROP_UNROUTABLE,
    TRAFFIC_KINDS
};

struct traffic {
    uint64_t counts[TRAFFIC_KINDS];
};

/* What one queue holds now, or all those of a vhost. The bytes are of bodies. */
struct backlog {
    uint64_t ready, unacknowledged, ready_bytes, unacknowledged_bytes;
};

static inline enum traffic_kind traffic_of_delivery(bool is_get, bool no_ack)
{
    return TRAFFIC_DELIVER + 2 * is_get + no_ack;
}

static inline void traffic_add(struct traffic *total, const struct traffic *part)
{
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
        total->counts[kind] += part->counts[kind];
}
