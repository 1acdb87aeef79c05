/* lease.h: how long this node may route, and when a change to the definitions may be answered.
 * Pure; times are this node's.
 *
 * A lease runs from a moment at which the node is known to have missed nothing: either etcd said
 * so, or a majority of the members knew of no newer change. So once a change is in etcd and known
 * to a majority, a member that has not applied it can route for one more lease at most. */
#pragma once

#include "broker/cluster/member.h"

enum {
    LEASE_MS = 2000,
    LEASE_MARGIN_MS = 50, /* for clocks that are coarse, or run at different speeds */
    /* A node that reaches etcd but no majority answers a change after this long. */
    LEASE_LONGEST_WAIT_MS = 6000
};

/* Zeroed, it is ready. Its revisions are those of changes that a node must not route without. */
struct lease {
    uint64_t applied;
    uint64_t known;   /* the newest that any member has told of */
    uint64_t settled; /* every member has applied it, or can no longer route */
    uint64_t newest_noted;
    struct buffer unsettled;
};

void lease_free(struct lease *lease);

/* This node has applied everything up to `applied`, and the last change that matters is `change`.
 */
void lease_note_applied(struct lease *lease, uint64_t applied, uint64_t change, uint64_t now_ms);

struct lease_beat {
    uint64_t applied, known, settled;
    uint64_t echo_ms; /* when this node sent the last heartbeat that the member had heard */
};
void lease_note_beat(struct lease *lease, struct member *member, const struct lease_beat *beat);

/* Advances `settled` as far as it can. */
void lease_settle(struct lease *lease, const struct roster *roster, uint64_t now_ms);

/* etcd_ms is when this node last had everything that etcd held, or 0. */
uint64_t lease_end_ms(const struct roster *roster, uint64_t etcd_ms);
