/* operate.h: what operators see of replication, and may ask of it. Any node can answer for any
 * queue, except where it says that only the leader's knows. A command takes effect a little later,
 * and is lost if leadership moves meanwhile; replication_describe() tells how it stands. */
#pragma once

#include "broker/replica/placement.h"
#include "broker/replica/replication.h"

/* Names are borrowed for this turn. */
struct replica_status {
    const char *node;
    bool is_online, is_in_sync;

    /* Only the leader's node knows these. */
    bool is_syncing; /* and not merely waiting for an operator's word */
    uint64_t copied_messages, uncopied_messages;
};

struct home_status {
    const char *leader;
    uint64_t epoch;
    bool is_led_here;  /* its placement names this node, so this node speaks for it */
    bool is_running;   /* here, and so its handle's readings are true */
    bool is_available; /* its leader is online, with enough replicas */
    size_t replica_count;
    struct replica_status replicas[MOST_REPLICAS]; /* oldest first, the leader's among them */
};

void replication_describe(struct replication *replication, const struct destination *destination,
                          struct home_status *status);

/* True if it is available now, and would not be with this node stopped. */
bool replication_needs_this_node(struct replication *replication,
                                 const struct destination *destination);

/* How many queues this node leads although a fit mirror could; a drain is done at 0. */
size_t replication_count_movable(struct replication *replication);

/* Starts or pauses the copying to mirrors that are behind. */
void replication_order_sync(struct replication *replication, const struct destination *destination,
                            bool start);

/* Evens out the leaders of these queues among their fit, in-sync replicas. If `leaders` is not
 * NULL, it gets the name of each one's planned leader. */
void replication_rebalance(struct replication *replication, struct destination *const *queues,
                           size_t count, const char **leaders);

/* Makes this node the leader and the only replica in sync, with whatever it has, which may be
 * nothing. Confirmed messages may be lost. Refused while the queue can recover by itself. */
bool replication_force_promote(struct replication *replication,
                               const struct destination *destination, struct error *error);

enum member_order {
    ORDER_TAKEN,    /* or it is so already */
    ORDER_TOO_SOON, /* while another change to its replicas is under way */
    ORDER_REFUSED,
};

/* Gives a quorum queue one more replica, on that node, or one fewer. The new number lasts. */
enum member_order replication_order_member(struct replication *replication,
                                           const struct destination *destination, struct slice node,
                                           bool is_wanted, struct error *error);
