/* running.h: what the routes for running things lend to each other, and to the other routes. */
#pragma once

#include "broker/manage/listing.h"
#include "broker/replica/operate.h"

/* stats_fields.c: for the shapes of queues, exchanges and vhosts. */
extern const struct field queue_stats_fields[], exchange_stats_fields[], vhost_stats_fields[];
bool queue_may_have_clients_here(const struct queue_definition *queue);

/* placement_fields.c */
extern const struct field placement_fields[];

/* Like replication_describe(), but also on a standalone node. */
void placement_describe(const struct manage *manage, const struct destination *destination,
                        struct home_status *home);
struct slice placement_state(const struct home_status *home);
bool placement_is_short(const struct home_status *home); /* a replica is down or behind */
bool placement_runs_here(const struct manage *manage, const struct destination *destination);

/* True if the leader's node has not told this call its figures. */
bool placement_lacks_figures(const struct row *row);

/* api_overview.c: this node's share in what is no measure. Returns a reference. */
json_t *overview_pooled(const struct call *call);

/* api_connections.c */

/* The open connection of that name. Unless it is here and the caller may see it, this sees to
 * the answer and returns NULL. */
struct connection *connections_find(struct call *call, struct slice name);

/* Adds the connections that the caller may see, of the path's {vhost} and {user} if it has them. */
void connections_gather(struct call *call, struct snapshot *connections);

/* Its name, peer_host and peer_port. Returns a reference. */
json_t *connection_summary(const struct connection *connection);

/* api_consumers.c */

/* The most consumers that a queue's or a channel's details show. */
enum {
    MAX_CONSUMER_DETAILS = 1000
};
extern const struct shape consumer_shape;

/* api_errands.c */

/* Deletes the path's queue, if it is as the query's if-empty and if-unused demand. */
void errand_delete_queue(struct call *call);

/* api_control.c */
void control_log_order(const struct call *call, const char *what);

/* api_health.c */

/* Both take `details`, an object or NULL. */
void health_pass(struct call *call, json_t *details);
void health_fail(struct call *call, const char *reason, json_t *details);

/* NULL if it is in service. Free it with g_free(). */
char *health_why_out_of_service(const struct manage *manage);

/* api_status.c: this node's listeners, and the whole cluster's alarms. Both return a reference. */
json_t *status_listeners(const struct manage *manage);
json_t *status_alarms(const struct manage *manage);

/* api_nodes.c */

/* Where tools insist on Erlang's version. */
#define NO_ERLANG "none"

/* Each returns a reference. */
json_t *node_plugin_names(void);
json_t *node_config_files(const struct config *config);
json_t *node_memory(const struct manage *manage, bool in_percent);

/* Adds versions and exchange types, and returns `object`. */
json_t *node_add_software(json_t *object, const struct config *config);

struct slice node_get_name(const struct row *row);

/* The names of those that run, but are cut off from this one. Returns a reference. */
json_t *node_partitions(const struct cluster_status *status,
                        const struct cluster_member_status *member);

/* node_members.c */

/* If the name is another node's, the call is passed on to that. `unreached` answers in its place if
 * it does not, or if there is none. */
bool node_is_here(struct call *call, struct slice name, void (*unreached)(struct call *call));
void node_not_contacted(struct call *call);

/* The same for the query's `node`, if it has one. */
bool node_is_meant(struct call *call);

/* The same for the path's {node}, if it has one, with 404. */
bool node_check_name(struct call *call);

/* For the caller to free. NULL on a standalone node, which has no members to visit. */
struct cluster_status *node_cluster_status(const struct manage *manage);
#define FOR_EACH_MEMBER(member, status)                                                            \
    for (const struct cluster_member_status *(member) = (status) ? (status)->members : NULL;       \
         (member) && (member) < (status)->members + (status)->member_count; (member)++)

/* NULL if there is none of that name. */
const struct cluster_member_status *node_find_member(const struct cluster_status *status,
                                                     struct slice name);

/* node_ports.c */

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

/* Returns a reference. */
json_t *node_listeners(const struct manage *manage);
