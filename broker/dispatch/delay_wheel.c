#include "broker/dispatch/delay_wheel.h"

#include "broker/dispatch/forwarder.h"
#include "broker/queue/lane.h"
#include "broker/queue/unconfirmed.h"
#include "lib/base/order.h"

/* Buckets of level 0 are 8 ms wide, and those of each next level 32 times wider. */
enum {
    FINEST_BITS = 3,
    BITS_PER_LEVEL = 5,
    LEVELS = 8,
    LEVEL_SHIFT = 56
};
enum {
    MOVED_PER_TURN = 2048
};

struct bucket {
    uint64_t number; /* of its lane: its level, then its start divided by its width */
    struct lane lane;
    size_t under_way; /* with the forwarder, even if the store has lost them since */
};

struct delay_wheel {
    struct queue_handle handle;
    struct dispatch *dispatch;
    struct exchange *exchange; /* NULL once ended */
    struct lane_owner owner;
    GTree *buckets;      /* by number */
    uint64_t reached_ms; /* where the earliest bucket with messages started, as of the last turn */
    struct unconfirmed unconfirmed;
    struct forwarder *forwarder;
    struct task turn, on_room;
    struct timer wake;
};

static unsigned width_bits(unsigned level)
{
    return FINEST_BITS + level * BITS_PER_LEVEL;
}

static uint64_t bucket_number(unsigned level, uint64_t time_ms)
{
    return (uint64_t)level << LEVEL_SHIFT | time_ms >> width_bits(level);
}

static unsigned level_of(uint64_t number)
{
    return (unsigned)(number >> LEVEL_SHIFT);
}

static uint64_t start_of(uint64_t number)
{
    return (number & (((uint64_t)1 << LEVEL_SHIFT) - 1)) << width_bits(level_of(number));
}

/* When to start emptying it. A wide bucket gets as long to split as it could have had to fill. */
static uint64_t opening_time(uint64_t number)
{
    uint64_t width = (uint64_t)1 << width_bits(level_of(number));
    return level_of(number) == 0 ? start_of(number) + width : start_of(number) - width;
}

/* One more, since the time of arrival was rounded down. */
static uint64_t due_time(const struct message *message)
{
    return message->received_ms + message_delay_ms(message) + 1;
}

static uint64_t now_ms(const struct delay_wheel *wheel)
{
    return timetable_now_ms(wheel->dispatch->host.timetable);
}

/* A wheel that has fallen behind splits buckets as it gets to them, and not all that are overdue:
 * hours of those would make millions of narrow ones. */
static bool is_due_to_split(const struct delay_wheel *wheel, uint64_t number)
{
    return opening_time(number) <= MIN(now_ms(wheel), wheel->reached_ms);
}

static struct bucket *open_bucket(struct delay_wheel *wheel, uint64_t number)
{
    struct bucket *bucket = g_tree_lookup(wheel->buckets, &number);
    if (!bucket) {
        bucket = g_new0(struct bucket, 1);
        bucket->number = number;
        g_tree_insert(wheel->buckets, &bucket->number, bucket);
        timer_set_by(wheel->dispatch->host.timetable, &wheel->wake, opening_time(number));
    }
    return bucket;
}

/* Appends to the widest bucket under `above_level` that is not due to be split, or that is still
 * being split: a message must not overtake those that wait there. */
static struct spool *file_message(struct delay_wheel *wheel, struct message *message,
                                  unsigned above_level)
{
    uint64_t due_ms = due_time(message);
    unsigned level = above_level - 1;
    uint64_t number = bucket_number(level, due_ms);
    while (level > 0 && is_due_to_split(wheel, number) && !g_tree_lookup(wheel->buckets, &number))
        number = bucket_number(--level, due_ms);

    struct spool *spool =
        lane_spool_for(&open_bucket(wheel, number)->lane, &wheel->owner, number, message);
    spool_append(spool, message);
    return spool;
}

static void split_one(struct delay_wheel *wheel, const struct bucket *bucket, struct spool *spool,
                      struct message *message)
{
    struct spool_receipt receipt = spool_take(spool, message);
    /* A recovered message's serial is from before the restart; it is older than any since. */
    if (spool_was_recovered(spool, receipt.seq))
        message->serial = 0;
    message->may_repeat |= spool_was_taken_earlier(spool, receipt.seq);
    spool_await_room(file_message(wheel, message, level_of(bucket->number)), &wheel->on_room);
    spool_settle_moved(spool, receipt);
}

static void route_one(struct delay_wheel *wheel, struct bucket *bucket, struct spool *spool,
                      const struct message *held)
{
    struct message *copy = forwarder_copy(wheel->forwarder, held);
    struct queue_list queues = dispatch_route_due(wheel->dispatch, wheel->exchange, copy);
    forwarder_send(wheel->forwarder,
                   &(struct forwarding){spool, held, queues, copy, &bucket->under_way});
}

/* False if it has to wait with messages left. */
static bool empty_bucket(struct delay_wheel *wheel, struct bucket *bucket, size_t *budget)
{
    bool is_finest = level_of(bucket->number) == 0;
    for (; lane_ready_count(&bucket->lane) > 0; --*budget) {
        struct spool *spool;
        struct message *message;
        bool has_room = is_finest ? forwarder_has_room(wheel->forwarder) : !wheel->on_room.list;
        if (*budget == 0 || !has_room || !(message = lane_peek(&bucket->lane, &spool)))
            return false;
        if (is_finest)
            route_one(wheel, bucket, spool, message);
        else
            split_one(wheel, bucket, spool, message);
    }
    return true;
}

static struct bucket *first_bucket_from(const struct delay_wheel *wheel, uint64_t number)
{
    GTreeNode *node = g_tree_lower_bound(wheel->buckets, &number);
    struct bucket *bucket = node ? g_tree_node_value(node) : NULL;
    return bucket && level_of(bucket->number) == level_of(number) ? bucket : NULL;
}

static void turn_again(struct delay_wheel *wheel)
{
    loop_postpone(wheel->dispatch->host.loop, &wheel->turn);
}

/* Empties the level's due buckets that start before *horizon_ms. If it has to stop, it lowers the
 * horizon, so that narrower buckets wait for the earlier messages that are left here. */
static void turn_level(struct delay_wheel *wheel, unsigned level, uint64_t *horizon_ms)
{
    size_t budget = MOVED_PER_TURN;
    uint64_t number = bucket_number(level, 0);
    struct bucket *bucket;
    while ((bucket = first_bucket_from(wheel, number)) && start_of(bucket->number) < *horizon_ms) {
        number = bucket->number;
        if (opening_time(number) > now_ms(wheel)) {
            timer_set_by(wheel->dispatch->host.timetable, &wheel->wake, opening_time(number));
            break;
        }
        if ((level > 0 && !is_due_to_split(wheel, number)) ||
            !empty_bucket(wheel, bucket, &budget)) {
            *horizon_ms = start_of(number);
            break;
        }
        if (lane_live_count(&bucket->lane) == 0 && bucket->under_way == 0) {
            lane_delete(&bucket->lane);
            g_tree_remove(wheel->buckets, &number);
        }
        number++;
    }
    if (budget == 0)
        turn_again(wheel);
}

static uint64_t earliest_start(const struct delay_wheel *wheel)
{
    uint64_t earliest_ms = UINT64_MAX;
    for (unsigned level = 0; level < LEVELS; level++) {
        const struct bucket *bucket = first_bucket_from(wheel, bucket_number(level, 0));
        while (bucket && lane_ready_count(&bucket->lane) == 0)
            bucket = first_bucket_from(wheel, bucket->number + 1);
        if (bucket)
            earliest_ms = MIN(earliest_ms, start_of(bucket->number));
    }
    return earliest_ms;
}

static void turn(struct task *task)
{
    struct delay_wheel *wheel = CONTAINER_OF(task, struct delay_wheel, turn);
    forwarder_retry(wheel->forwarder);
    uint64_t horizon_ms = UINT64_MAX;
    uint64_t began_ms = wheel->reached_ms = earliest_start(wheel);
    for (unsigned level = LEVELS; level-- > 0;)
        turn_level(wheel, level, &horizon_ms);
    wheel->reached_ms = earliest_start(wheel);
    if (horizon_ms != UINT64_MAX && wheel->reached_ms != began_ms)
        turn_again(wheel); /* what held a bucket back may be gone */
}

static void on_wake(struct task *task)
{
    turn(&CONTAINER_OF(task, struct delay_wheel, wake.task)->turn);
}

static void on_room(struct task *task)
{
    turn(&CONTAINER_OF(task, struct delay_wheel, on_room)->turn);
}

static enum publish_outcome publish(struct queue_handle *handle,
                                    const struct publication *publication)
{
    struct delay_wheel *wheel = CONTAINER_OF(handle, struct delay_wheel, handle);
    if (!wheel->exchange)
        return PUBLISH_ACCEPTED;
    struct spool *spool = file_message(wheel, publication->message, LEVELS);
    if (publication->on_room)
        spool_await_room(spool, publication->on_room);
    if (!lane_owner_stores(&wheel->owner, publication->message))
        return PUBLISH_ACCEPTED;
    return unconfirmed_add(&wheel->unconfirmed, publication->confirmer, publication->tag,
                           UNCONFIRMED_NO_SEQ);
}

static enum publish_outcome sync_wheel(struct queue_handle *handle, struct confirmer *confirmer,
                                       uint64_t tag)
{
    struct delay_wheel *wheel = CONTAINER_OF(handle, struct delay_wheel, handle);
    return wheel->exchange
               ? unconfirmed_add(&wheel->unconfirmed, confirmer, tag, UNCONFIRMED_NO_SEQ)
               : PUBLISH_ACCEPTED;
}

static void free_wheel(struct queue_handle *handle)
{
    g_free(CONTAINER_OF(handle, struct delay_wheel, handle));
}

struct delay_wheel *delay_wheel_new(struct dispatch *dispatch, struct exchange *exchange,
                                    struct spool_group *group)
{
    static const struct queue_operations operations = {
        .publish = publish, .sync = sync_wheel, .free = free_wheel};
    struct delay_wheel *wheel = g_new(struct delay_wheel, 1);
    *wheel = (struct delay_wheel){.handle = {&operations, 1},
                                  .dispatch = dispatch,
                                  .exchange = exchange,
                                  .owner = {.store = dispatch->host.store,
                                            .group = group,
                                            .id = exchange->base.definition.id,
                                            .stored = exchange->base.definition.stored,
                                            .on_loaded = &wheel->turn},
                                  .buckets = g_tree_new_full(order_u64_keys, NULL, NULL, g_free),
                                  .reached_ms = UINT64_MAX,
                                  .forwarder = forwarder_new(dispatch, &wheel->turn, true),
                                  .turn.run = turn,
                                  .on_room.run = on_room,
                                  .wake.task.run = on_wake};
    unconfirmed_init(&wheel->unconfirmed, &wheel->owner);
    return wheel;
}

struct queue_handle *delay_wheel_handle(struct delay_wheel *wheel)
{
    return &wheel->handle;
}

bool delay_wheel_adopt(struct delay_wheel *wheel, struct spool *recovered)
{
    uint64_t number = lane_number_of(recovered);
    if (level_of(number) >= LEVELS)
        return false;
    lane_adopt(&open_bucket(wheel, number)->lane, &wheel->owner, recovered);
    return true;
}

static gboolean delete_bucket(gpointer number G_GNUC_UNUSED, gpointer bucket,
                              gpointer unused G_GNUC_UNUSED)
{
    lane_delete(&((struct bucket *)bucket)->lane);
    return FALSE;
}

void delay_wheel_end(struct delay_wheel *wheel, bool delete_messages)
{
    wheel->exchange = NULL;
    forwarder_release(wheel->forwarder);
    unconfirmed_free(&wheel->unconfirmed, delete_messages);
    if (delete_messages)
        g_tree_foreach(wheel->buckets, delete_bucket, NULL);
    g_tree_destroy(wheel->buckets);
    task_cancel(&wheel->turn);
    task_cancel(&wheel->on_room);
    timer_cancel(&wheel->wake);
    queue_handle_unref(&wheel->handle);
}
