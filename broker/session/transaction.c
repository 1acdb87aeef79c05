/* transaction.c: tx.select, commit and rollback.
 * As in RabbitMQ, a message is routed when it is published, and enqueued at the commit. */
#include "broker/session/consumer.h"

#include <inttypes.h>

struct held_publish {
    struct message *message;
    size_t queue_count;
    bool mandatory;
};

struct held_settlement {
    struct unacked_entry entry;
    enum settlement settlement;
};

struct transaction {
    struct channel *channel;
    struct buffer publishes, settlements;
    struct buffer queues; /* references, for each publish in turn: struct queue_handle * */
    size_t held_bytes;
    struct confirms *commits;
    struct task on_committed;
};

static void on_committed(struct task *task)
{
    struct transaction *transaction = CONTAINER_OF(task, struct transaction, on_committed);
    struct confirm_run run;
    if (!confirms_take(transaction->commits, &run))
        return;
    if (run.accepted)
        channel_finish(transaction->channel, &(struct amqp_method){.id = AMQP_TX_COMMIT_OK});
    else
        channel_refuse(transaction->channel, AMQP_PRECONDITION_FAILED, "partial tx completion");
}

void on_tx_select(struct channel *channel, const struct amqp_method *method G_GNUC_UNUSED)
{
    if (channel->confirms) {
        channel_refuse(channel, AMQP_PRECONDITION_FAILED, "cannot switch from confirm to tx mode");
        return;
    }
    if (!channel->transaction) {
        struct transaction *transaction = channel->transaction = g_new0(struct transaction, 1);
        transaction->channel = channel;
        transaction->on_committed.run = on_committed;
        transaction->commits =
            confirms_new(channel_server(channel)->loop, &transaction->on_committed);
    }
    channel_send(channel, &(struct amqp_method){.id = AMQP_TX_SELECT_OK});
}

void transaction_add_publish(struct channel *channel, struct queue_list queues,
                             struct message *message, bool mandatory)
{
    struct transaction *transaction = channel->transaction;
    size_t bytes =
        message_footprint(message) + sizeof(struct held_publish) + queues.count * sizeof(void *);
    if (!channel_hold_bytes(channel, bytes))
        return;
    transaction->held_bytes += bytes;

    for (size_t i = 0; i < queues.count; i++)
        *BUFFER_PUSH(&transaction->queues, struct queue_handle *) =
            queue_handle_ref(queues.handles[i]);
    *BUFFER_PUSH(&transaction->publishes, struct held_publish) =
        (struct held_publish){message_ref(message), queues.count, mandatory};
    pressure_after_publish(channel->connection, message, queues.count);
}

void transaction_add_settlement(struct channel *channel, const struct unacked_entry *entry,
                                enum settlement settlement)
{
    *BUFFER_PUSH(&channel->transaction->settlements, struct held_settlement) =
        (struct held_settlement){*entry, settlement};
}

size_t transaction_publish_count(const struct transaction *transaction)
{
    return BUFFER_COUNT(&transaction->publishes, struct held_publish);
}

size_t transaction_settlement_count(const struct transaction *transaction)
{
    return BUFFER_COUNT(&transaction->settlements, struct held_settlement);
}

static void drop_publishes(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction_publish_count(transaction); i++)
        message_unref(BUFFER_ITEM(&transaction->publishes, struct held_publish, i)->message);
    for (size_t i = 0; i < BUFFER_COUNT(&transaction->queues, struct queue_handle *); i++)
        queue_handle_unref(*BUFFER_ITEM(&transaction->queues, struct queue_handle *, i));
    buffer_free(&transaction->publishes);
    buffer_free(&transaction->queues);
    transaction->channel->connection->held_bytes -= transaction->held_bytes;
    transaction->held_bytes = 0;
}

static void commit_publishes(struct transaction *transaction)
{
    size_t first = 0;
    for (size_t i = 0; i < transaction_publish_count(transaction); i++) {
        const struct held_publish *held =
            BUFFER_ITEM(&transaction->publishes, struct held_publish, i);
        struct queue_list queues = {.count = held->queue_count};
        if (queues.count > 0)
            queues.handles = BUFFER_ITEM(&transaction->queues, struct queue_handle *, first);
        first += queues.count;
        channel_enqueue(transaction->channel, queues, held->message, held->mandatory,
                        transaction->commits);
    }
    drop_publishes(transaction);
}

static void sync_queue(gpointer handle, gpointer value G_GNUC_UNUSED, gpointer commits)
{
    struct queue_handle *queue = handle;
    confirms_count(commits, queue->operations->sync(queue, confirms_confirmer(commits),
                                                    confirms_newest_tag(commits)));
    queue_handle_unref(queue);
}

static void commit_settlements(struct transaction *transaction)
{
    size_t count = transaction_settlement_count(transaction);
    if (count == 0)
        return;
    g_autoptr(GHashTable) queues = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct held_settlement *held =
            BUFFER_ITEM(&transaction->settlements, struct held_settlement, i);
        const struct subscription *subscription = held->entry.holder;
        if (g_hash_table_add(queues, subscription->queue))
            queue_handle_ref(subscription->queue);
        channel_settle(&held->entry, held->settlement);
    }
    buffer_free(&transaction->settlements);
    g_hash_table_foreach(queues, sync_queue, transaction->commits);
}

static bool check_transactional(struct channel *channel)
{
    return channel->transaction ||
           channel_refuse(channel, AMQP_PRECONDITION_FAILED, "channel is not transactional");
}

/* Its publishes would be repeated when the message comes again. A requeue has had its way. */
static bool check_not_revoked(struct channel *channel)
{
    for (size_t i = 0; i < transaction_settlement_count(channel->transaction); i++) {
        const struct held_settlement *held =
            BUFFER_ITEM(&channel->transaction->settlements, struct held_settlement, i);
        const struct subscription *subscription = held->entry.holder;
        struct queue_handle *queue = subscription->queue;
        if (held->settlement != SETTLE_REQUEUE && queue->operations->has_revoked &&
            queue->operations->has_revoked(queue, held->entry.receipt))
            return channel_refuse(channel, AMQP_PRECONDITION_FAILED,
                                  "tx rolled back: delivery tag %" PRIu64
                                  " has gone back to its queue",
                                  held->entry.tag);
    }
    return true;
}

void on_tx_commit(struct channel *channel, const struct amqp_method *method G_GNUC_UNUSED)
{
    if (!check_transactional(channel) || !check_not_revoked(channel))
        return;
    channel_wait(channel);
    confirms_begin(channel->transaction->commits);
    /* Publishes first: a crash in between may repeat work, but loses none. */
    commit_publishes(channel->transaction);
    commit_settlements(channel->transaction);
}

static void roll_back(struct transaction *transaction)
{
    struct channel *channel = transaction->channel;
    size_t count = transaction_settlement_count(transaction);
    drop_publishes(transaction);
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        unacked_add(&channel->unacked,
                    &BUFFER_ITEM(&transaction->settlements, struct held_settlement, i)->entry);
    unacked_sort(&channel->unacked);
    buffer_free(&transaction->settlements);
    timer_set_by(channel_server(channel)->timetable, &channel->ack_timeout, 0);
}

void on_tx_rollback(struct channel *channel, const struct amqp_method *method G_GNUC_UNUSED)
{
    if (!check_transactional(channel))
        return;
    roll_back(channel->transaction);
    channel_send(channel, &(struct amqp_method){.id = AMQP_TX_ROLLBACK_OK});
}

void transaction_end(struct channel *channel)
{
    if (!channel->transaction)
        return;
    roll_back(channel->transaction);
    confirms_release(channel->transaction->commits);
    g_clear_pointer(&channel->transaction, g_free);
}
