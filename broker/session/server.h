/* server.h: the AMQP listeners, and the connections that they have accepted. Runs on the loop. */
#pragma once

#include "broker/dispatch/dispatch.h"
#include "broker/node/config.h"
#include "lib/net/tls_reloader.h"

struct server;
struct connection;
struct channel;
struct consumer;

/* What a member of a cluster adds to its server. */
struct server_cluster_hooks {
    /* Its chance to set an alarm before what has just been read is acted on. */
    void (*before_input)(void *context);

    /* A user's or a vhost's connections or channels: here, and on the other nodes. */
    void (*report_count)(void *context, const struct entry *entry, enum limit limit,
                         uint64_t count);
    uint64_t (*count_elsewhere)(void *context, const struct entry *entry, enum limit limit);
};

/* It borrows all of these. */
struct server_options {
    struct loop *loop;
    struct timetable *timetable;
    const struct config *config;
    struct catalog *catalog;
    struct dispatch *dispatch;
    struct tls_reloader *tls; /* NULL if there is no TLS listener */

    const struct server_cluster_hooks *cluster; /* NULL on a standalone node */
    void *context;
};

struct server *server_new(const struct server_options *options);

/* Opens every listener or none, unless they are open. That ends a drain. */
bool server_listen(struct server *server, struct error *error);
void server_stop_listening(struct server *server);
bool server_is_listening(const struct server *server);

/* For maintenance: stops listening. Closing the clients is left to the caller. */
void server_drain(struct server *server);
bool server_is_drained(const struct server *server);

/* Closes the clients' connections with code 320 and the reason. */
void server_close_clients(struct server *server, const char *reason);

/* For a partition: the listeners stay closed in between, whatever else is asked. After a failure,
 * the server is still paused. */
void server_pause(struct server *server);
bool server_resume(struct server *server, struct error *error);

/* Stops listening, and closes every connection with code 320. The loop must then run on, to send
 * them that. */
void server_close(struct server *server);

/* Blocks publishers for a reason, which it borrows, or lets them go on if that is NULL. */
void server_set_alarm(struct server *server, const char *reason);
const char *server_alarm(const struct server *server);

/* Call it with each reading of the memory in use. While clients together hold more than half the
 * watermark outside any queue, it closes the connection that holds the most. */
void server_limit_hoarding(struct server *server, uint64_t memory_used, uint64_t watermark);

/* The global parameter, or else the setting. Borrowed until the catalog next changes. */
const char *server_cluster_name(const struct server *server);

/* Returns the client's end of a new connection from inside this process, or -1. Its handshake is
 * the usual one, but any credentials log it in as `user`, or with every right if that is empty.
 * Observers, listings and limits on connections do not know of it. If it `returns_unseen`, what it
 * leaves unacknowledged goes back as it was, and does not count towards a delivery limit. */
int server_connect_internally(struct server *server, struct slice user, bool returns_unseen,
                              struct error *error);

/* Closes it with code 320 and the reason. */
void connection_force_close(struct connection *connection, const char *reason);

struct login_report {
    struct slice user, mechanism;
    const union address *peer;
    const struct connection *connection; /* NULL for HTTP */
    const char *fault;                   /* NULL if it was accepted */
};

/* Any of the callbacks may be NULL, and none may close anything. Each "closed" or "ended" follows
 * its "opened" or "started", and comes while the thing is still whole. */
struct server_observer {
    void (*login)(struct server_observer *observer, const struct login_report *report);
    void (*connection_opened)(struct server_observer *observer, struct connection *connection);
    void (*connection_closed)(struct server_observer *observer, struct connection *connection);
    void (*channel_opened)(struct server_observer *observer, struct channel *channel);
    void (*channel_closed)(struct server_observer *observer, struct channel *channel);
    void (*consumer_started)(struct server_observer *observer, struct consumer *consumer);
    void (*consumer_ended)(struct server_observer *observer, struct consumer *consumer);

    /* Only while the vhost is being traced, and for internal connections too. They must not route.
     * `targets` holds struct destination *. */
    void (*published)(struct server_observer *observer, const struct channel *channel,
                      const struct message *message, const struct buffer *targets);
    void (*delivered)(struct server_observer *observer, const struct consumer *consumer,
                      const struct delivery *delivery);
    LIST_ENTRY(server_observer) link;
};

void server_observe(struct server *server, struct server_observer *observer);
void server_stop_observing(struct server_observer *observer);

/* Body sizes of at most 100 bytes, 1,000 and so on; the last bucket has the rest. */
enum {
    MESSAGE_SIZE_BUCKETS = 9
};
extern const uint32_t message_size_bounds[MESSAGE_SIZE_BUCKETS];

/* Since the server was opened. */
struct server_counts {
    uint64_t connections_opened, connections_closed, channels_opened, channels_closed;
    uint64_t logins_accepted, logins_refused;
    uint64_t consumers, publishers; /* now; a publisher is a channel that has published */
    uint64_t bytes_received, bytes_sent;
    struct traffic of_deleted_vhosts; /* the node's total is this and each vhost's */
    uint64_t sizes[MESSAGE_SIZE_BUCKETS], size_sum;
};
const struct server_counts *server_get_counts(const struct server *server);
uint64_t server_connection_count(const struct server *server); /* of those that are open now */
