/* running.h: what the routes for running things lend to each other, and to the other routes. */
#pragma once

#include "broker/manage/listing.h"

/* stats_fields.c: for the shapes of queues, exchanges and vhosts. */
extern const struct field queue_stats_fields[], exchange_stats_fields[], vhost_stats_fields[];

/* api_connections.c */

/* The open connection of that name. Unless the caller may see it, answers and returns NULL. */
struct connection *connections_find(struct call *call, struct slice name);

/* Adds the connections that the caller may see, of the path's {vhost} and {user} if it has them. */
void connections_gather(struct call *call, struct snapshot *connections);

/* Its name, peer_host and peer_port. Returns a reference. */
json_t *connection_summary(const struct connection *connection);

/* api_channels.c */
char *channel_name(const struct channel *channel);

/* api_consumers.c */

/* The most consumers that a queue's or a channel's details show. */
enum {
    MAX_CONSUMER_DETAILS = 1000
};
extern const struct shape consumer_shape;

/* api_errands.c */

/* Deletes the path's queue, if it is as the query's if-empty and if-unused demand. */
void errand_delete_queue(struct call *call);

/* api_nodes.c */

/* Where tools insist on Erlang's version. */
#define NO_ERLANG "none"

struct open_port {
    const char *protocol; /* RabbitMQ's name for it */
    const union address *address;
    const struct tls_reloader *tls; /* NULL without TLS */
    const struct tls_config *tls_config;
};

/* For the caller to free. */
GArray *node_open_ports(const struct manage *manage);
#define FOR_EACH_OPEN_PORT(port, ports)                                                            \
    for (const struct open_port *(port) = (const void *)(ports)->data; (port)->protocol; (port)++)

/* Both return a reference. */
json_t *node_listeners(const struct manage *manage);
json_t *node_memory(const struct manage *manage, bool in_percent);

/* Adds versions and exchange types, and returns `object`. */
json_t *node_add_software(json_t *object, const struct config *config);

struct slice node_get_name(const struct row *row);

/* Answers 404 if the path has a {node} that is another. */
bool node_check_name(struct call *call);
