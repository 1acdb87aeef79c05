/* gate.h: the leader's end of a proxy. It does to the queue what the proxy asks, and when either
 * goes, gives back what the proxy's consumers held. */
#pragma once

#include "broker/queue/unacked.h"
#include "broker/replica/internal.h"

struct gate {
    struct replication *replication;
    struct peer *peer;
    uint64_t token, boot, queue_id;
    struct home *home;          /* NULL for a reply queue, or for a stray */
    struct queue_handle *queue; /* a reference; NULL while it waits for this node to lead */
    bool is_listed;
    LIST_ENTRY(gate) link;

    uint64_t next_number;
    struct confirms *confirms;
    struct task on_result, on_room;

    GHashTable *relays; /* by feed */
    GQueue held; /* requests that wait to be given to the queue, and purges for their commit */
    struct unacked unacked;
    uint64_t last_tag;
    size_t awaited_returns;
};

static inline struct frame gate_frame(const struct gate *gate, enum frame_type type)
{
    return frame_begin(&gate->replication->peers, gate->peer->id, type, gate->token);
}

/* NULL unless the queue is replicated. */
static inline struct leader *gate_leader(const struct gate *gate)
{
    return gate->home ? gate->home->leader : NULL;
}

/* relay.c: the gate's requests and consumers. Each of these needs the gate to have its queue. */
/* The lease may be back, or the queue's use no longer in question. */
void relays_review(struct gate *gate);
void relays_close(struct gate *gate);
bool relays_take_frame(struct gate *gate, enum frame_type type, struct reader *reader);
