/* settling.c: basic.ack, nack, reject and recover, and the consumer timeout. */
#include "broker/session/consumer.h"

#include <inttypes.h>

/* Finding the most urgent delivery takes a pass over them all. */
enum {
    SHORTEST_TIMEOUT_CHECK_MS = 100
};

void channel_settle(const struct unacked_entry *entry, enum settlement settlement)
{
    const struct subscription *subscription = entry->holder;
    struct queue_handle *queue = subscription->queue;
    channel_count(subscription->consumer->channel, TRAFFIC_ACK, settlement == SETTLE_ACK);
    queue->operations->settle(queue, entry->receipt, settlement);
    consumer_note_settled(subscription->consumer);
}

static void settle_entry(struct channel *channel, struct unacked_entry *entry,
                         enum settlement settlement)
{
    struct unacked_entry removed = unacked_remove(&channel->unacked, entry);
    pressure_count_work(channel->connection, 1);
    if (channel->transaction)
        transaction_add_settlement(channel, &removed, settlement);
    else
        channel_settle(&removed, settlement);
}

void on_settlement(struct channel *channel, const struct amqp_method *method)
{
    bool multiple = method->id != AMQP_BASIC_REJECT && method->multiple;
    enum settlement settlement = SETTLE_ACK;
    if (method->id != AMQP_BASIC_ACK)
        settlement = method->requeue ? SETTLE_REQUEUE : SETTLE_REJECT;

    bool means_all = multiple && method->delivery_tag == 0;
    struct unacked_entry *entry = unacked_find(&channel->unacked, method->delivery_tag);
    if (!entry && !means_all) {
        channel_refuse(channel, AMQP_PRECONDITION_FAILED, "unknown delivery tag %" PRIu64,
                       method->delivery_tag);
    } else if (!multiple) {
        settle_entry(channel, entry, settlement);
    } else {
        while ((entry = unacked_first(&channel->unacked)) &&
               (means_all || entry->tag <= method->delivery_tag))
            settle_entry(channel, entry, settlement);
    }
}

void channel_requeue_all(struct channel *channel)
{
    struct unacked_entry *entry;
    while ((entry = unacked_first(&channel->unacked))) {
        struct unacked_entry removed = unacked_remove(&channel->unacked, entry);
        channel_settle(&removed,
                       channel->connection->returns_unseen ? SETTLE_UNSEEN : SETTLE_REQUEUE);
    }
}

void on_basic_recover(struct channel *channel, const struct amqp_method *method)
{
    if (!method->requeue) {
        channel_refuse(channel, AMQP_NOT_IMPLEMENTED, "requeue=false");
        return;
    }
    channel_requeue_all(channel);
    if (method->id == AMQP_BASIC_RECOVER)
        channel_send(channel, &(struct amqp_method){.id = AMQP_BASIC_RECOVER_OK});
}

/* Worked out each time, since a policy can change the timeout of what is outstanding. */
static uint64_t deadline_of(const struct unacked_entry *entry)
{
    const struct subscription *subscription = entry->holder;
    return entry->delivered_ms + subscription->consumer->ack_timeout_ms;
}

void channel_on_ack_timeout(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, ack_timeout.task);
    /* A link waits for its destination, and each timeout would count against a delivery limit. */
    if (channel->connection->is_internal)
        return;
    struct timetable *timetable = channel_server(channel)->timetable;
    const struct unacked_entry *urgent = unacked_most_urgent(&channel->unacked, deadline_of);
    uint64_t now_ms = timetable_now_ms(timetable);
    if (!urgent)
        return;
    if (now_ms <= deadline_of(urgent)) {
        timer_set_by(timetable, &channel->ack_timeout,
                     MAX(deadline_of(urgent) + 1, now_ms + SHORTEST_TIMEOUT_CHECK_MS));
        return;
    }
    const struct subscription *subscription = urgent->holder;
    channel->method_id = AMQP_NO_METHOD;
    channel_refuse(
        channel, AMQP_PRECONDITION_FAILED,
        "delivery acknowledgement on channel %u timed out. Timeout value used: %" PRIu64
        " ms. This timeout value can be configured, see consumers doc guide to learn more",
        channel->number, subscription->consumer->ack_timeout_ms);
}
