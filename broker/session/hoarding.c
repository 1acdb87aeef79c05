/* hoarding.c: bounds the memory that clients hold outside any queue. It cannot be paged out, and an
 * alarm does not stop it from growing: that holds back only new publishes. */
#include "broker/session/consumer.h"

#include "lib/base/order.h"

#include <inttypes.h>

/* An operator may set the watermark to 0, just to block the publishers. */
#define LEAST_LIMIT_BYTES (32 * MIB)

/* The connection counts what has arrived of its body, but the rest of the room may be resident. */
static uint64_t held_by_incomplete(const struct channel *channel)
{
    const struct message *message = channel->incoming.message;
    if (!message)
        return 0;
    size_t unfilled = channel->incoming.body_room - message->body_size;
    return message_footprint(message) - message->body_size + unfilled;
}

static uint64_t held_by_channel(const struct channel *channel)
{
    size_t settled = channel->transaction ? transaction_settlement_count(channel->transaction) : 0;
    size_t deliveries = unacked_count(&channel->unacked) + settled;
    size_t gets = deliveries - channel->shared_unacked; /* each has a consumer of its own */
    return deliveries * sizeof(struct unacked_entry) +
           gets * (sizeof(struct consumer) + sizeof(struct subscription)) +
           held_by_incomplete(channel);
}

static uint64_t held_by(const struct connection *connection)
{
    uint64_t bytes = connection->held_bytes;
    GHashTableIter channels;
    gpointer channel;
    g_hash_table_iter_init(&channels, connection->channels);
    while (g_hash_table_iter_next(&channels, NULL, &channel))
        bytes += held_by_channel(channel);
    return bytes;
}

/* Only a large message takes the output past the mark. */
static uint64_t unread_by(const struct connection *connection)
{
    size_t pending = stream_pending(connection->stream);
    return pending > 2 * OUTPUT_HIGH_WATER_BYTES ? pending : 0;
}

struct holder {
    uint64_t bytes;
    bool has_unread;
    struct connection *connection;
};

static int compare_holders(gconstpointer a, gconstpointer b)
{
    return order_u64(((const struct holder *)b)->bytes, ((const struct holder *)a)->bytes);
}

void server_limit_hoarding(struct server *server, uint64_t memory_used, uint64_t watermark)
{
    uint64_t limit = MAX(watermark / 2, 2 * server->options.config->max_message_bytes);
    limit = MAX(limit, LEAST_LIMIT_BYTES);
    if (memory_used <= limit)
        return;
    /* Such messages are often shared, and mostly gone in a moment, so they count only in a crisis.
     */
    bool counts_unread = memory_used > 3 * limit;
    g_autoptr(GArray) holders = g_array_new(FALSE, FALSE, sizeof(struct holder));
    uint64_t total = 0;
    struct connection *connection;
    LIST_FOREACH (connection, &server->connections, link) {
        uint64_t unread = counts_unread ? unread_by(connection) : 0;
        const struct holder holder = {held_by(connection) + unread, unread > 0, connection};
        total += holder.bytes;
        if (holder.bytes > 0)
            g_array_append_val(holders, holder);
    }
    if (total > limit)
        g_array_sort(holders, compare_holders);
    for (guint i = 0; total > limit; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        total -= holder->bytes;
        struct amqp_refusal refusal;
        amqp_refuse(&refusal, AMQP_RESOURCE_ERROR,
                    "clients hold more than %" PRIu64
                    " bytes for incomplete, uncommitted, unread and "
                    "unacknowledged messages, and this connection the most: %" PRIu64,
                    limit, holder->bytes);
        if (holder->has_unread)
            connection_drop(holder->connection, refusal.text);
        else
            connection_fail(holder->connection, &refusal, AMQP_NO_METHOD);
    }
}
