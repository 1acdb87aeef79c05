#include "broker/queue/consumers.h"

void consumers_init(struct consumers *consumers, bool single_active, bool priority_takes_over)
{
    *consumers = (struct consumers){.single_active = single_active,
                                    .priority_takes_over = priority_takes_over};
    TAILQ_INIT(&consumers->all);
    TAILQ_INIT(&consumers->available);
}

static void park(struct consumers *consumers, struct queue_consumer *consumer)
{
    if (consumer->is_available)
        TAILQ_REMOVE(&consumers->available, consumer, among_available);
    consumer->is_available = false;
}

void consumers_resume(struct consumers *consumers, struct queue_consumer *consumer)
{
    bool is_standing_by =
        consumers->single_active && (consumer != consumers->active || consumers->successor);
    if (consumer->is_available || is_standing_by)
        return;
    consumer->is_available = true;
    struct queue_consumer *ahead;
    TAILQ_FOREACH_REVERSE (ahead, &consumers->available, consumer_list, among_available) {
        if (ahead->priority >= consumer->priority) {
            TAILQ_INSERT_AFTER(&consumers->available, ahead, consumer, among_available);
            return;
        }
    }
    TAILQ_INSERT_HEAD(&consumers->available, consumer, among_available);
}

static void set_activity(struct queue_consumer *consumer, enum activity activity)
{
    if (!consumer || consumer->activity == activity)
        return;
    consumer->activity = activity;
    if (consumer->on_activity)
        consumer->on_activity(consumer);
}

/* Decides who should be the single active consumer. */
static void elect(struct consumers *consumers)
{
    struct queue_consumer *best =
        consumers->active ? consumers->active : TAILQ_FIRST(&consumers->all);
    if (consumers->priority_takes_over) {
        struct queue_consumer *candidate;
        TAILQ_FOREACH (candidate, &consumers->all, among_all) {
            if (candidate->priority > best->priority)
                best = candidate;
        }
    }
    if (!consumers->active)
        consumers->active = best;
    set_activity(consumers->active, ACTIVITY_SINGLE);
    consumers->successor = best == consumers->active ? NULL : best;
    if (consumers->successor)
        park(consumers, consumers->active);
    else if (best)
        consumers_resume(consumers, best);
}

bool consumers_add(struct consumers *consumers, struct queue_consumer *consumer)
{
    const struct queue_consumer *first = TAILQ_FIRST(&consumers->all);
    if ((first && first->exclusive) || (consumer->exclusive && (first || consumers->single_active)))
        return false;
    TAILQ_INSERT_TAIL(&consumers->all, consumer, among_all);
    consumer->is_attached = true;
    consumers->count++;
    set_activity(consumer, consumers->single_active ? ACTIVITY_WAITING : ACTIVITY_UP);
    if (consumers->single_active)
        elect(consumers);
    else
        consumers_resume(consumers, consumer);
    return true;
}

void consumers_remove(struct consumers *consumers, struct queue_consumer *consumer)
{
    park(consumers, consumer);
    TAILQ_REMOVE(&consumers->all, consumer, among_all);
    consumer->is_attached = false;
    consumers->count--;
    if (consumers->active == consumer)
        consumers->active = NULL;
    if (consumers->single_active)
        elect(consumers);
}

struct queue_consumer *consumers_next(struct consumers *consumers)
{
    struct queue_consumer *consumer;
    while ((consumer = TAILQ_FIRST(&consumers->available)) && !consumer->has_credit(consumer))
        park(consumers, consumer);
    return consumer;
}

void consumers_end_turn(struct consumers *consumers, struct queue_consumer *consumer)
{
    const struct queue_consumer *behind = TAILQ_NEXT(consumer, among_available);
    if (!behind || behind->priority < consumer->priority)
        return;
    park(consumers, consumer);
    consumers_resume(consumers, consumer);
}

void consumers_hand_over(struct consumers *consumers)
{
    set_activity(consumers->active, ACTIVITY_WAITING);
    consumers->active = consumers->successor;
    elect(consumers);
}
