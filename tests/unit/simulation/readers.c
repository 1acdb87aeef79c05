/* readers.c: clients that consume with a prefetch limit or get, and then acknowledge, requeue or
 * reject, in any order. */
#include "world.h"

#include "broker/replica/proxy.h"

struct held {
    size_t id;
    struct receipt receipt;
};

struct reader_client {
    struct queue_consumer consumer;
    struct queue_request request;
    struct host *host;
    enum target target;
    struct queue_handle *queue;
    size_t prefetch;
    uint64_t blocked_until_ms; /* as when its socket is full; 0 if it is not */
    bool is_answered, has_ended;
    struct buffer held, order;
};

static size_t held_count(const struct reader_client *reader)
{
    return BUFFER_COUNT(&reader->held, struct held);
}

static size_t count_credit(struct queue_consumer *consumer)
{
    const struct reader_client *reader = CONTAINER_OF(consumer, struct reader_client, consumer);
    return reader->blocked_until_ms ? 0 : reader->prefetch - held_count(reader);
}

static bool has_credit(struct queue_consumer *consumer)
{
    return count_credit(consumer) > 0;
}

static void deliver(struct queue_consumer *consumer, const struct delivery *delivery)
{
    struct reader_client *reader = CONTAINER_OF(consumer, struct reader_client, consumer);
    struct sighting sighting = {.target = reader->target,
                                .epoch = host_home(reader->host, reader->target)->proxy->epoch,
                                .redelivered = delivery->redelivered,
                                .order = &reader->order};
    REQUIRE(has_credit(consumer), "a consumer got more than its prefetch limit");
    if (!reader->host->world->tamper) {
        REQUIRE(letter_identify(reader->host->world, delivery->message, &sighting.id),
                "%s delivered a message that nobody published", target_names[reader->target]);
        checker_on_delivery(reader->host, &sighting);
    }
    if (consumer->no_ack)
        checker_on_settlement(reader->host->world, reader->target, sighting.id, SETTLE_ACK);
    else
        *BUFFER_PUSH(&reader->held, struct held) = (struct held){sighting.id, delivery->receipt};
}

static void on_ended(struct queue_consumer *consumer)
{
    CONTAINER_OF(consumer, struct reader_client, consumer)->has_ended = true;
}

static void on_answer(struct queue_request *request)
{
    struct reader_client *reader = CONTAINER_OF(request, struct reader_client, request);
    reader->is_answered = true;
    reader->has_ended = request->status != REQUEST_OK || request->kind == REQUEST_GET;
}

/* Does nothing if the host has all the readers that it can. */
static void start(struct host *host, enum target target, enum request_kind kind, bool no_ack)
{
    struct world *world = host->world;
    size_t slot = 0;
    while (slot < READERS_PER_HOST && host->readers[slot])
        slot++;
    if (slot == READERS_PER_HOST)
        return;
    world_trace(host, "reads from %s", target_names[target]);
    world->targets[target].subscriptions++;
    struct reader_client *reader = host->readers[slot] = g_new(struct reader_client, 1);
    *reader = (struct reader_client){
        .consumer = {.has_credit = has_credit,
                     .count_credit = count_credit,
                     .deliver = deliver,
                     .on_ended = on_ended,
                     .no_ack = no_ack,
                     .ends_on_failover = !world->is_draining && one_in(world, 8)},
        .request = {.kind = kind, .consumer = &reader->consumer, .done = on_answer},
        .host = host,
        .target = target,
        .queue = queue_handle_ref(host_home(host, target)->destination->handle),
        .prefetch = world->is_draining ? 64 : 1 + below(world, 8)};
    reader->queue->operations->request(reader->queue, &reader->request);
}

void readers_subscribe(struct host *host, enum target target)
{
    start(host, target, REQUEST_CONSUME, false);
}

static void settle(struct reader_client *reader, size_t index, enum settlement settlement)
{
    struct held held = *BUFFER_ITEM(&reader->held, struct held, index);
    *BUFFER_ITEM(&reader->held, struct held, index) = *BUFFER_ITEM(&reader->held, struct held, 0);
    BUFFER_SHIFT(&reader->held, struct held);
    world_trace(reader->host, "settles %zu as %d", held.id, settlement);
    checker_on_settlement(reader->host->world, reader->target, held.id, settlement);
    reader->queue->operations->settle(reader->queue, held.receipt, settlement);
    reader->queue->operations->resume(reader->queue, &reader->consumer);
    reader->host->world->was_active = true;
}

static void leave(struct reader_client *reader)
{
    if (!reader->is_answered)
        reader->queue->operations->withdraw(reader->queue, &reader->request);
    reader->queue->operations->cancel(reader->queue, &reader->consumer);
    while (held_count(reader) > 0)
        settle(reader, 0, SETTLE_REQUEUE);
    queue_handle_unref(reader->queue);
    buffer_free(&reader->held);
    buffer_free(&reader->order);
    g_free(reader);
}

static enum settlement choose_settlement(const struct reader_client *reader)
{
    const struct world *world = reader->host->world;
    if (one_in(world, 8))
        return SETTLE_REQUEUE;
    return one_in(world, reader->target == TARGET_REJECTING ? 2 : 10) ? SETTLE_REJECT : SETTLE_ACK;
}

/* False once it wants to leave. */
static bool act(struct reader_client *reader)
{
    const struct world *world = reader->host->world;
    if (world->is_publishing && reader->request.kind == REQUEST_CONSUME && one_in(world, 30))
        reader->blocked_until_ms = world->now_ms + below(world, one_in(world, 4) ? 400 : 10);
    if (reader->blocked_until_ms && world->now_ms > reader->blocked_until_ms) {
        reader->blocked_until_ms = 0;
        reader->queue->operations->resume(reader->queue, &reader->consumer);
    }
    while (world->is_draining && held_count(reader) > 0)
        settle(reader, 0, SETTLE_ACK);
    while (world->is_publishing && held_count(reader) > 0 && one_in(world, 3))
        settle(reader, one_in(world, 4) ? below(world, held_count(reader)) : 0,
               choose_settlement(reader));
    if (reader->has_ended)
        return held_count(reader) > 0;
    return !world->is_publishing || world->targets[reader->target].has_one_reader ||
           !one_in(world, 100);
}

void readers_act(struct host *host)
{
    struct world *world = host->world;
    for (size_t i = 0; i < READERS_PER_HOST; i++) {
        if (host->readers[i] && !act(host->readers[i]))
            g_clear_pointer(&host->readers[i], leave);
    }
    if (!world->is_publishing || !one_in(world, 30))
        return;
    enum target target = any_target(world);
    const struct target_state *state = &world->targets[target];
    if (state->has_one_reader && state->subscriptions == 0)
        readers_subscribe(host, target);
    else if (state->has_readers)
        start(host, target, one_in(world, 4) ? REQUEST_GET : REQUEST_CONSUME, one_in(world, 8));
}

void readers_end(struct host *host)
{
    for (size_t i = 0; i < READERS_PER_HOST; i++)
        g_clear_pointer(&host->readers[i], leave);
}
