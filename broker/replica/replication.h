/* replication.h: gives each queue a home in the cluster. It keeps this node's replicas, decides
 * with the other nodes who leads each, and gives dispatch handles that reach the leader wherever it
 * is. Runs on the loop, and takes its time, disk and network from the caller. */
#pragma once

#include "broker/dispatch/dispatch.h"
#include "broker/replica/fabric.h"

struct replication;

/* It borrows all of these. */
struct replication_options {
    struct fabric *fabric;
    struct catalog *catalog;
    const struct queue_host *host;
    const char *default_locator; /* for queues that ask for none */
};

/* The catalog and the fabric's placements must be current. Links that are up already count. Pass
 * replication_homes() to dispatch_new() in the same turn. */
struct replication *replication_new(const struct replication_options *options);
struct dispatch_homes *replication_homes(struct replication *replication);

/* Sends the mirrors what was waiting to ride with a commit. */
void replication_flush(struct replication *replication);

/* After dispatch_stop(). Nothing may be called afterwards. */
void replication_free(struct replication *replication);

/* False if the frame is malformed; the caller then closes the link. */
bool replication_on_frame(struct replication *replication, uint64_t member, uint8_t type,
                          struct slice payload);

/* A link has ended; call it before a new one to that member carries anything. */
void replication_on_link_lost(struct replication *replication, uint64_t member);

/* Anything has changed that members() or holds_lease() tells. */
void replication_on_members(struct replication *replication);

/* read() has a newer revision for this queue. */
void replication_on_placement(struct replication *replication, uint64_t queue);

/* A swap has been answered, or has timed out and may yet land. */
void replication_on_swap_ended(struct replication *replication, uint64_t queue);

/* For the catalog: appends the first placement of a queue or delayed-message exchange that this
 * node is declaring, whose policies are known. It is stored as the destination's `home`. */
void replication_choose_home(struct replication *replication, const struct destination *destination,
                             struct buffer *home);

/* Appends the home of one that a standalone node brings into a new cluster. */
void replication_home_alone(uint64_t member, struct buffer *home);

/* For a reseeded etcd: appends a placement, or a home, whose epoch is far past the given one's. */
void replication_advance_placement(struct slice placement, struct buffer *advanced);
