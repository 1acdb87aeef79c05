/* internal.h: the state that the queue's own files share. */
#pragma once

#include "broker/queue/consumers.h"
#include "broker/queue/lane.h"
#include "broker/queue/queue.h"
#include "broker/queue/recent_ids.h"
#include "broker/queue/unconfirmed.h"

/* A delivered message that is to become a dead letter, once its body is in memory. With a
 * confirmer, it is instead a sync that waits for those before it. */
struct doomed {
    struct receipt receipt;
    enum death_reason reason;
    struct confirmer *confirmer;
    uint64_t tag;
};

struct queue {
    struct queue_handle handle;
    struct queue_host *host;
    struct queue_observer *observer; /* NULL once the queue has ended */
    struct queue_settings settings;
    bool auto_delete, was_consumed, has_expired, is_condemned;

    struct lane_owner owner;
    struct unconfirmed unconfirmed;
    struct recent_ids *recent_ids;
    struct consumers consumers;
    TAILQ_HEAD(, queue_request) requests; /* that wait for the head to be in order */
    struct buffer doomed;

    struct task run, on_room, on_loaded;
    struct task *on_demand;
    struct timer wake;
    bool head_is_fresh; /* it has not expired, and the timer is set for when it will */
    unsigned high_priority_streak;
    size_t arrivals;                         /* publishes and rejections since it last ran */
    uint64_t serial_end, waiting_serial_end; /* of all arrivals; of those that have had to wait */
    uint64_t last_used_ms;
    uint64_t commit_overdue_ms; /* 0 unless a get has waited since the last commit */
    uint64_t unacknowledged_bytes;
    struct traffic traffic;
    struct backlog *total, tallied;
    struct task tally;

    size_t lane_count;
    struct lane lanes[]; /* by priority */
};

static inline bool queue_has_ended(const struct queue *queue)
{
    return !queue->observer;
}

static inline void queue_schedule(struct queue *queue)
{
    loop_defer(queue->host->loop, &queue->run);
}

/* Once a turn, however many messages have moved. */
static inline void queue_tally_later(struct queue *queue)
{
    loop_defer_output(queue->host->loop, &queue->tally);
}

static inline struct spool *queue_spool_of(const struct queue *queue, struct receipt receipt)
{
    return queue->lanes[receipt.lane].spools[receipt.durable];
}

static inline struct spool_receipt receipt_for_spool(struct receipt receipt)
{
    return (struct spool_receipt){receipt.seq, receipt.body_size};
}

uint64_t queue_sum(const struct queue *queue, uint64_t (*measure)(const struct lane *));

uint64_t queue_taken_count(const struct queue *queue);

/* delivery.c */
void queue_run(struct queue *queue);
void queue_acknowledge(struct queue *queue, struct receipt receipt);

/* requests.c */
void queue_note_use(struct queue *queue);
void queue_take_request(struct queue_handle *handle, struct queue_request *request);
void queue_withdraw_request(struct queue_handle *handle, struct queue_request *request);
void queue_answer(struct queue *queue, struct queue_request *request, enum request_status status);

/* readings.c */
void queue_read(struct queue_handle *handle, struct queue_readings *readings);
void queue_read_storage(struct queue_handle *handle, struct queue_storage *storage);
void queue_tally(struct task *task);
