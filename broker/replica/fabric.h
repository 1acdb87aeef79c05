/* fabric.h: all that replication needs from the cluster around it: who the members are, ordered
 * links to them, and one compare-and-swap register per queue. A simulation can stand in for it.
 * None of its functions calls back before it returns. */
#pragma once

#include "lib/base/buffer.h"

struct member_view {
    uint64_t id;   /* of its data directory, so a wiped node is a stranger; never 0 */
    uint64_t boot; /* new at each start of its application; as last known, or 0 */
    const char *name;
    bool is_linked; /* always true for this node */
    bool is_fit;    /* it should lead queues: it is not draining, paused or a partition's loser */
    bool is_behind; /* it has had no lease for a second, so it serves nobody; it is unfit too */
    bool is_gone;   /* the cluster, and not just this node, has given it up for dead */
};

/* A frame on a link is a u32 length, then that many bytes: a type and a payload. */
enum {
    FRAME_FIRST_OF_REPLICATION = 128, /* lower types are the cluster's own */
};

struct fabric {
    uint64_t self, boot;

    /* Every member that has not been forgotten, this node included. Borrowed for this turn. */
    const struct member_view *(*members)(struct fabric *fabric, size_t *count);

    /* False while this node may have missed something: it then neither routes nor delivers. */
    bool (*holds_lease)(struct fabric *fabric);

    /* Where to append whole frames for another member; NULL without a link. They are sent at the
     * end of the turn. While a link lasts it loses, repeats and reorders nothing. */
    struct buffer *(*output)(struct fabric *fabric, uint64_t member);

    /* The latest known placement of a queue, borrowed for this turn. Empty, with revision 0, if it
     * has never been written. At start-up this is as new as the start. */
    struct slice (*read)(struct fabric *fabric, uint64_t queue, uint64_t *revision);

    /* Writes the placement if its revision is still the given one. Ends in exactly one call of
     * replication_on_swap_ended(), before which read() reflects whatever the reply told. */
    void (*swap)(struct fabric *fabric, uint64_t queue, uint64_t revision, struct slice value);
};
