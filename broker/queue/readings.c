/* readings.c: what a queue tells those who monitor it. */
#include "broker/queue/internal.h"

static struct backlog backlog_of(const struct queue *queue)
{
    uint64_t ready = queue_sum(queue, lane_ready_count);
    return (struct backlog){.ready = ready,
                            .unacknowledged = queue_taken_count(queue),
                            .ready_bytes = queue_sum(queue, lane_ready_bytes),
                            .unacknowledged_bytes = queue->unacknowledged_bytes};
}

void queue_tally(struct task *task)
{
    struct queue *queue = CONTAINER_OF(task, struct queue, tally);
    struct backlog *total = queue->total;
    if (!total)
        return;
    const struct backlog before = queue->tallied;
    const struct backlog now = queue_has_ended(queue) ? (struct backlog){0} : backlog_of(queue);
    total->ready += now.ready - before.ready;
    total->unacknowledged += now.unacknowledged - before.unacknowledged;
    total->ready_bytes += now.ready_bytes - before.ready_bytes;
    total->unacknowledged_bytes += now.unacknowledged_bytes - before.unacknowledged_bytes;
    queue->tallied = now;
}

void queue_read(struct queue_handle *handle, struct queue_readings *readings)
{
    const struct queue *queue = CONTAINER_OF(handle, struct queue, handle);
    *readings = (struct queue_readings){.backlog = backlog_of(queue),
                                        .consumers = queue->consumers.count,
                                        .first_consumer = TAILQ_FIRST(&queue->consumers.all),
                                        .has_consumer_with_credit =
                                            !TAILQ_EMPTY(&queue->consumers.available),
                                        .traffic = &queue->traffic};
}

void queue_read_storage(struct queue_handle *handle, struct queue_storage *storage)
{
    const struct queue *queue = CONTAINER_OF(handle, struct queue, handle);
    *storage = (struct queue_storage){.memory_bytes =
                                          sizeof(*queue) + queue->lane_count * sizeof(struct lane)};
    for (size_t i = 0; i < queue->lane_count; i++)
        lane_add_storage(&queue->lanes[i], storage);
}

bool queue_watch_demand(struct queue *queue, struct task *on_change)
{
    queue->on_demand = on_change;
    if (queue_sum(queue, lane_ready_count) > 0)
        return false;
    const struct queue_consumer *consumer = consumers_next(&queue->consumers);
    return consumer && consumer->priority >= 0;
}
