/* standing.c: a connection's right to be in its vhost: granted within limits, counted, and reviewed
 * whenever the catalog changes. */
#include "broker/session/consumer.h"

#include <inttypes.h>

static bool check_may_enter(const struct connection *connection, const struct vhost *vhost,
                            enum amqp_reply_code code, struct amqp_refusal *refusal)
{
    const struct access access = {connection->server->options.catalog, connection->user, vhost};
    return access_may_enter(&access) ||
           amqp_refuse(refusal, code, "access to vhost '%.*s' refused for user '%.*s'",
                       SLICE_ARG(vhost->name), SLICE_ARG(connection->user));
}

static uint64_t count_elsewhere(const struct server *server, const struct entry *entry,
                                enum limit limit)
{
    const struct server_options *options = &server->options;
    return options->cluster ? options->cluster->count_elsewhere(options->context, entry, limit) : 0;
}

static void report_count(const struct server *server, const struct entry *entry, enum limit limit,
                         uint64_t count)
{
    if (server->options.cluster)
        server->options.cluster->report_count(server->options.context, entry, limit, count);
}

static void count_connection(const struct connection *connection, int sign)
{
    struct vhost *vhost = connection->vhost;
    struct user *user = connection->account;
    vhost->connection_count += (size_t)sign;
    user->connection_count += (size_t)sign;
    report_count(connection->server, &vhost->entry, LIMIT_CONNECTIONS, vhost->connection_count);
    report_count(connection->server, &user->entry, LIMIT_CONNECTIONS, user->connection_count);
}

void standing_count_channel(const struct connection *connection, int sign)
{
    struct user *user = connection->account;
    user->channel_count += (size_t)sign;
    report_count(connection->server, &user->entry, LIMIT_CHANNELS, user->channel_count);
}

static bool check_connection_limits(const struct server *server, const struct user *user,
                                    const struct vhost *vhost, struct amqp_refusal *refusal)
{
    uint64_t limit = server->options.config->connection_max;
    if (server_connection_count(server) >= limit)
        return amqp_refuse(refusal, AMQP_NOT_ALLOWED,
                           "connection refused: node connection limit (%" PRIu64 ") is reached",
                           limit);
    limit = access_vhost_limit(server->options.catalog, vhost, LIMIT_CONNECTIONS);
    if (vhost->connection_count + count_elsewhere(server, &vhost->entry, LIMIT_CONNECTIONS) >=
        limit)
        return amqp_refuse(refusal, AMQP_NOT_ALLOWED,
                           "access to vhost '%.*s' refused for user '%.*s': connection limit "
                           "(%" PRIu64 ") is reached",
                           SLICE_ARG(vhost->name), SLICE_ARG(user->name), limit);
    limit = user->entry.value->limits[LIMIT_CONNECTIONS];
    return user->connection_count + count_elsewhere(server, &user->entry, LIMIT_CONNECTIONS) <
               limit ||
           amqp_refuse(refusal, AMQP_NOT_ALLOWED,
                       "connection refused for user '%.*s': user connection limit (%" PRIu64
                       ") is reached",
                       SLICE_ARG(user->name), limit);
}

bool standing_enter(struct connection *connection, struct slice vhost_name,
                    struct amqp_refusal *refusal)
{
    struct server *server = connection->server;
    struct vhost *vhost = catalog_find_vhost(server->options.catalog, vhost_name);
    if (!vhost)
        return amqp_refuse(refusal, AMQP_NOT_ALLOWED, "vhost %.*s not found",
                           SLICE_ARG(vhost_name));
    if (!check_may_enter(connection, vhost, AMQP_NOT_ALLOWED, refusal) ||
        (!connection->is_internal &&
         !check_connection_limits(server, connection->account, vhost, refusal)))
        return false;
    connection->vhost = vhost;
    if (connection->is_internal)
        return true;
    count_connection(connection, 1);
    server->counts.connections_opened++;
    SERVER_TELL(server, connection_opened, connection);
    return true;
}

void standing_count_bytes(struct connection *connection)
{
    if (!connection->vhost || connection->is_internal)
        return;
    uint64_t received = stream_bytes_received(connection->stream) - connection->counted_received;
    uint64_t sent = stream_bytes_sent(connection->stream) - connection->counted_sent;
    connection->counted_received += received;
    connection->counted_sent += sent;
    connection->vhost->bytes_received += received;
    connection->vhost->bytes_sent += sent;
    connection->server->counts.bytes_received += received;
    connection->server->counts.bytes_sent += sent;
}

void standing_leave(struct connection *connection)
{
    struct server *server = connection->server;
    struct vhost *vhost = connection->vhost;
    if (vhost && !connection->is_internal) {
        SERVER_TELL(server, connection_closed, connection);
        count_connection(connection, -1);
        server->counts.connections_closed++;
        standing_count_bytes(connection);
    }
    connection->vhost = NULL;
    connection->account = NULL;
}

bool standing_check_channel_limits(const struct connection *connection,
                                   struct amqp_refusal *refusal)
{
    const struct server *server = connection->server;
    const struct config *config = server->options.config;
    if (connection->is_internal)
        return true;
    if (server->counts.channels_opened - server->counts.channels_closed >=
        config->channel_max_per_node)
        return amqp_refuse(refusal, AMQP_NOT_ALLOWED,
                           "number of channels opened on node '%s' has reached the maximum allowed "
                           "limit of (%" PRIu64 ")",
                           config->node_name, config->channel_max_per_node);
    const struct user *user = connection->account;
    uint64_t limit = user->entry.value->limits[LIMIT_CHANNELS];
    return user->channel_count + count_elsewhere(server, &user->entry, LIMIT_CHANNELS) < limit ||
           amqp_refuse(refusal, AMQP_NOT_ALLOWED,
                       "number of channels opened for user '%.*s' has reached the maximum allowed "
                       "user limit of (%" PRIu64 ")",
                       SLICE_ARG(connection->user), limit);
}

/* RabbitMQ lets a running consumer outlive its permission. Here the channel is closed. */
static void review_consumers(gpointer pointer, gpointer unused G_GNUC_UNUSED)
{
    struct channel *channel = pointer;
    if (!channel->consumers)
        return;
    const struct access access = connection_access(channel->connection);
    struct amqp_refusal refusal;
    GHashTableIter consumers;
    struct consumer *consumer;
    g_hash_table_iter_init(&consumers, channel->consumers);
    while (g_hash_table_iter_next(&consumers, NULL, (gpointer *)&consumer)) {
        if (!slice_equal(consumer->queue_name, SLICE(REPLY_TO_NAME)) &&
            !sharding_check_read(&access, consumer->queue_name, &refusal)) {
            channel->method_id = AMQP_NO_METHOD;
            channel_fail(channel, &refusal);
            return;
        }
        const struct queue_definition *queue = vhost_find_queue(access.vhost, consumer->queue_name);
        if (!queue)
            queue = sharding_first_shard(access.vhost, consumer->queue_name);
        if (queue)
            consumer_follow_settings(consumer, &queue->settings);
    }
}

static bool is_due(const struct connection *connection, uint64_t round)
{
    return connection->vhost &&
           (connection->vhost->review_round >= round ||
            (connection->account && connection->account->review_round >= round));
}

static void review(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server, review);
    struct amqp_refusal refusal;
    struct connection *connection;
    uint64_t round = ++server->reviews_done;
    LIST_FOREACH (connection, &server->connections, link) {
        if (!is_due(connection, round))
            continue;
        if (!check_may_enter(connection, connection->vhost, AMQP_CONNECTION_FORCED, &refusal)) {
            connection_fail(connection, &refusal, AMQP_NO_METHOD);
            continue;
        }
        GList *channels = g_hash_table_get_values(connection->channels);
        g_list_foreach(channels, review_consumers, NULL);
        g_list_free(channels);
    }
}

/* Of one vhost's or one user's connections, so that a tenant's change costs the others little. */
static void ask_for_review(struct server *server, uint64_t *review_round)
{
    *review_round = server->reviews_done + 1;
    loop_defer(server->options.loop, &server->review);
}

static void evict(struct server *server, const struct entry *deleted)
{
    g_autofree char *reason = g_strdup_printf(
        "%s '%.*s' is deleted", deleted->key.kind == DEFINITION_VHOST ? "vhost" : "user",
        SLICE_ARG(deleted->key.name));
    struct connection *next;
    for (struct connection *connection = LIST_FIRST(&server->connections); connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        if ((connection->vhost && &connection->vhost->entry == deleted) ||
            (connection->account && &connection->account->entry == deleted))
            connection_force_close(connection, reason);
    }
}

static void on_changed(struct catalog_observer *observer, struct definition *definition)
{
    struct server *server = CONTAINER_OF(observer, struct server, catalog_observer);
    if (definition->kind == DEFINITION_GLOBAL_PARAMETER)
        handshake_forget_start(server);
    struct user *user =
        definition->kind == DEFINITION_PERMISSION
            ? catalog_find_user(server->options.catalog, AS_ENTRY(definition)->key.scope)
            : NULL;
    if (user)
        ask_for_review(server, &user->review_round);
    if (definition->kind != DEFINITION_QUEUE && definition->kind != DEFINITION_BINDING)
        server->access_epoch++;
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    struct server *server = CONTAINER_OF(observer, struct server, catalog_observer);
    on_changed(observer, definition);
    if (definition->kind == DEFINITION_USER)
        evict(server, AS_ENTRY(definition));
}

static void on_vhost_closed(struct catalog_observer *observer, struct vhost *vhost)
{
    struct server *server = CONTAINER_OF(observer, struct server, catalog_observer);
    evict(server, &vhost->entry);
    traffic_add(&server->counts.of_deleted_vhosts, &vhost->traffic);
}

static void on_policies_applied(struct catalog_observer *observer, struct vhost *vhost)
{
    struct server *server = CONTAINER_OF(observer, struct server, catalog_observer);
    ask_for_review(server, &vhost->review_round);
}

void standing_watch(struct server *server)
{
    server->review.run = review;
    server->catalog_observer = (struct catalog_observer){.added = on_changed,
                                                         .changed = on_changed,
                                                         .removed = on_removed,
                                                         .vhost_closed = on_vhost_closed,
                                                         .policies_applied = on_policies_applied};
    catalog_observe(server->options.catalog, &server->catalog_observer);
}

void standing_stop_watching(struct server *server)
{
    catalog_stop_observing(server->options.catalog, &server->catalog_observer);
    task_cancel(&server->review);
}
