/* feed.h: the broker's messages that wait to be published, in order.
 *
 * Whoever has something to announce is in the middle of other work, so publishing is deferred. It
 * pauses, like a client, for a queue that outruns the disk; past FEED_MAX_BYTES, messages are
 * dropped and the log says how many. */
#pragma once

#include "broker/session/server.h"

#define FEED_MAX_BYTES (32 * MIB)

struct feed {
    const struct server_options *options;
    const char *exchange_name;
    struct catalog_observer observer;
    struct task publish;
    struct buffer waiting;
    size_t waiting_bytes;
    uint64_t dropped; /* since the log last said so */
    uint64_t last_report_ms;
};

/* Borrows the options and the name. */
void feed_init(struct feed *feed, const struct server_options *options, const char *exchange_name);

/* Publishes what still waits. */
void feed_finish(struct feed *feed);

/* The feed's exchange in a vhost, or in the default one if that is NULL. Returns NULL unless it has
 * a binding. */
struct exchange *feed_find_audience(const struct feed *feed, const struct vhost *vhost);

/* Likewise, but also NULL if the feed is full, which counts as a dropped message. */
struct exchange *feed_admit(struct feed *feed, const struct vhost *vhost);

/* Takes the message, for an exchange that feed_admit() has just returned. */
void feed_add(struct feed *feed, struct exchange *exchange, struct message *message);
