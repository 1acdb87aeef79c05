/* probe.h: judges the node by passing messages through it.
 *
 * One long-lived connection publishes to its own exclusive queue at every interval, so a healthy
 * node logs nothing. A verdict of down drops all of the node's clients, so it takes either a run of
 * unanswered probes or a new connection that fails; a lost connection is only replaced. */
#pragma once

#include "lbagent/health.h"
#include "lib/client/client.h"

struct probe;

struct probe_options {
    struct client_url url;
    union address address;
    SSL_CTX *tls; /* borrowed */
    bool sends_proxy_header;
    unsigned interval_ms;
    unsigned max_misses; /* this many intervals in a row without a delivery mean down */
};

/* Copies options. Borrows health, and keeps it current until probe_stop(). */
struct probe *probe_start(struct loop *loop, const struct probe_options *options,
                          struct health *health);

/* Gives up the probe. It frees itself once its connection has closed, so let the loop run on. */
void probe_stop(struct probe *probe);
