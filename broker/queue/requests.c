/* requests.c: the questions that a queue answers. */
#include "broker/queue/internal.h"

void queue_note_use(struct queue *queue)
{
    queue->has_expired = false;
    if (queue->settings.expires_ms == QUEUE_UNLIMITED)
        return;
    struct timetable *timetable = queue->host->timetable;
    queue->last_used_ms = timetable_now_ms(timetable);
    timer_set_by(timetable, &queue->wake, queue->last_used_ms + queue->settings.expires_ms + 1);
}

/* With those that await their commit, as far as they will fit. */
static uint64_t count_waiting(const struct queue *queue)
{
    uint64_t ready = queue_sum(queue, lane_ready_count);
    return MAX(ready, MIN(ready + queue_sum(queue, lane_hidden_count), queue->settings.max_length));
}

void queue_answer(struct queue *queue, struct queue_request *request, enum request_status status)
{
    queue->traffic.counts[TRAFFIC_GET_EMPTY] += status == REQUEST_EMPTY;
    request->status = status;
    request->consumer_count = queue->consumers.count;
    if (request->kind != REQUEST_PURGE)
        request->message_count = count_waiting(queue);
    request->done(request);
}

static void purge(struct queue *queue, struct queue_request *request)
{
    for (size_t i = 0; i < queue->lane_count; i++)
        request->message_count += lane_purge(&queue->lanes[i]);
    if (queue->owner.stored)
        store_request_sync(queue->host->store);
    queue_schedule(queue);
    queue_answer(queue, request, REQUEST_OK);
}

static void consume(struct queue *queue, struct queue_request *request)
{
    bool added = consumers_add(&queue->consumers, request->consumer);
    queue_schedule(queue);
    queue_answer(queue, request, added ? REQUEST_OK : REQUEST_IN_EXCLUSIVE_USE);
}

void queue_take_request(struct queue_handle *handle, struct queue_request *request)
{
    struct queue *queue = CONTAINER_OF(handle, struct queue, handle);
    request->message_count = 0;
    if (queue_has_ended(queue) || queue->is_condemned) {
        queue_answer(queue, request,
                     queue_has_ended(queue) ? REQUEST_QUEUE_GONE : REQUEST_QUEUE_CONDEMNED);
        return;
    }
    if (request->kind == REQUEST_DECLARE || request->kind == REQUEST_GET) {
        queue_note_use(queue);
        TAILQ_INSERT_TAIL(&queue->requests, request, link);
        queue_run(queue);
        return;
    }

    queue_run(queue); /* what was published or settled before the request comes first */
    if (request->kind == REQUEST_PURGE)
        purge(queue, request);
    else if (request->kind == REQUEST_CONSUME)
        consume(queue, request);
    else
        queue_answer(queue, request, REQUEST_OK);
}

void queue_withdraw_request(struct queue_handle *handle, struct queue_request *request)
{
    TAILQ_REMOVE(&CONTAINER_OF(handle, struct queue, handle)->requests, request, link);
}
