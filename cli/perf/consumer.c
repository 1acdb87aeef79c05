#include "cli/perf/consumer.h"

#include "cli/perf/stamp.h"
#include "lib/base/clock.h"
#include "lib/base/macros.h"

#include <inttypes.h>

/* Chosen here so that every broker's deliveries are the same size. */
#define CONSUMER_TAG SLICE("perf")

/* Flattened, which reduces the general encoder to this one method. */
FLATTEN static void acknowledge(struct consumer *consumer)
{
    /* Not an initialiser, which would clear the whole large struct for every message. */
    struct amqp_method ack;
    ack.id = AMQP_BASIC_ACK;
    ack.delivery_tag = consumer->last_tag;
    ack.multiple = consumer->unacked > 1;
    client_send(consumer->line.client, consumer->line.channel, &ack);
    consumer->unacked = 0;
}

static bool check(const struct consumer *consumer, struct slice body)
{
    const struct consumer_plan *plan = &consumer->plan;
    struct driver *driver = consumer->line.driver;
    if (plan->shape->body_bytes ? body.len != plan->shape->body_bytes : body.len < STAMP_BYTES)
        return driver_fail(driver, "queue %s delivered a foreign or damaged body of %zu bytes",
                           plan->queue, body.len);

    uint64_t sequence = stamp_load(body.data).sequence;
    uint64_t expected = plan->first_sequence + consumer->consumed * plan->sequence_step;
    if (plan->variant_counts) {
        uint64_t variant = sequence % plan->shape->variants;
        expected = variant + plan->variant_counts[variant]++ * plan->shape->variants;
    }
    return sequence == expected ||
           driver_fail(driver,
                       "messages were %s or reordered: queue %s delivered number %" PRIu64
                       " instead of %" PRIu64,
                       sequence > expected ? "lost" : "duplicated", plan->queue, sequence,
                       expected);
}

static void record_latency(struct consumer *consumer, struct stamp stamp)
{
    const struct shape *shape = consumer->plan.shape;
    uint64_t variant = shape->delay_step_ms ? stamp.sequence % shape->variants : 0;
    uint64_t due_ns = stamp.sent_ns + shape_delay_ms(shape, variant) * 1000000;
    if (consumer->batch_ns < due_ns) /* it may have been read later than the turn's first */
        consumer->batch_ns = clock_monotonic_ns();
    int64_t latency_ns = (int64_t)(consumer->batch_ns - due_ns);
    consumer->least_latency_ns = MIN(consumer->least_latency_ns, latency_ns);
    histogram_add(consumer->plan.latency_ns, (uint64_t)MAX(latency_ns, 0));
}

static void on_delivery(struct line *line, uint16_t channel G_GNUC_UNUSED,
                        const struct client_message *message)
{
    struct consumer *consumer = CONTAINER_OF(line, struct consumer, line);
    if (line->driver->failed || !check(consumer, message->body))
        return;
    consumer->consumed++;
    line->driver->progress++;

    if (!consumer->batch_end.list) {
        consumer->batch_ns = clock_monotonic_ns();
        loop_defer(line->driver->loop, &consumer->batch_end);
    }
    if (consumer->plan.latency_ns)
        record_latency(consumer, stamp_load(message->body.data));

    consumer->last_tag = message->method.delivery_tag;
    if (consumer->ack_every && ++consumer->unacked == consumer->ack_every)
        acknowledge(consumer);
}

static void end_batch(struct task *task)
{
    struct consumer *consumer = CONTAINER_OF(task, struct consumer, batch_end);
    if (consumer->plan.on_batch)
        consumer->plan.on_batch(consumer->plan.context, consumer);
}

bool consumer_open(struct consumer *consumer, struct driver *driver,
                   const struct consumer_plan *plan)
{
    const struct shape *shape = plan->shape;
    *consumer = (struct consumer){
        .line.on_delivery = on_delivery,
        .plan = *plan,
        /* Waiting for more than the prefetch lets through would stall. */
        .ack_every = shape->prefetch ? MIN(shape->ack_every, shape->prefetch) : shape->ack_every,
        .least_latency_ns = INT64_MAX,
        .batch_end.run = end_batch};

    const struct amqp_method qos = {.id = AMQP_BASIC_QOS,
                                    .prefetch_count = (uint16_t)shape->prefetch};
    const struct amqp_method consume = {.id = AMQP_BASIC_CONSUME,
                                        .queue = slice_of_string(plan->queue),
                                        .consumer_tag = CONSUMER_TAG,
                                        .no_ack = shape->ack_every == 0};
    return line_open(&consumer->line, driver) &&
           (!shape->prefetch || line_call(&consumer->line, &qos)) &&
           line_call(&consumer->line, &consume);
}

bool consumer_finish(struct consumer *consumer)
{
    if (consumer->unacked > 0)
        acknowledge(consumer);
    return line_call(&consumer->line,
                     &(struct amqp_method){.id = AMQP_BASIC_CANCEL, .consumer_tag = CONSUMER_TAG});
}

void consumer_close(struct consumer *consumer)
{
    task_cancel(&consumer->batch_end);
    line_close(&consumer->line);
}
