/* publishers.c: clients that publish with confirms. Each lasts as long as its host's process. */
#include "world.h"

struct publisher {
    struct host *host;
    size_t number;
    struct confirms *confirms;
    struct task on_result;
    struct flag room;
    struct buffer ids; /* of size_t, by tag */
};

static void on_result(struct task *task)
{
    struct publisher *publisher = CONTAINER_OF(task, struct publisher, on_result);
    for (struct confirm_run run; confirms_take(publisher->confirms, &run);) {
        for (uint64_t i = run.last_tag - run.count; i < run.last_tag; i++)
            checker_on_result(publisher->host, *BUFFER_ITEM(&publisher->ids, size_t, i),
                              run.accepted);
    }
}

static struct publisher *any_publisher(struct host *host)
{
    struct publisher **slot = &host->publishers[below(host->world, PUBLISHERS_PER_HOST)];
    if (!*slot) {
        *slot = g_new(struct publisher, 1);
        **slot = (struct publisher){.host = host,
                                    .number = host->world->publisher_count++,
                                    .confirms =
                                        confirms_new(host->rig->options.loop, &(*slot)->on_result),
                                    .on_result.run = on_result,
                                    .room = flag_make()};
    }
    return *slot;
}

static void publish(struct publisher *publisher, size_t id)
{
    struct host *host = publisher->host;
    struct message *message = letter_to_message(host->world, id);
    world_trace(host, "publishes %zu to %s", id, target_names[letter_at(host->world, id)->target]);
    struct exchange *exchange = vhost_find_exchange(catalog_find_vhost(host->catalog, SLICE("/")),
                                                    message_exchange(message));
    *BUFFER_PUSH(&publisher->ids, size_t) = id;
    confirms_begin(publisher->confirms);
    dispatch_publish(host->dispatch, dispatch_route(host->dispatch, exchange, message), message,
                     publisher->confirms, &publisher->room.task);
    message_unref(message);
}

void publishers_send_one(struct host *host, enum target target)
{
    struct publisher *publisher = any_publisher(host);
    publish(publisher, letter_new(host->world, target, publisher->number));
}

static void repeat_one(struct publisher *publisher)
{
    struct world *world = publisher->host->world;
    size_t count = BUFFER_COUNT(&publisher->ids, size_t);
    if (count == 0)
        return;
    size_t id = *BUFFER_ITEM(&publisher->ids, size_t, below(world, count));
    struct letter_record *letter = letter_at(world, id);
    if (letter->target != TARGET_DEDUPLICATING)
        return;
    letter->was_published_again = true;
    publish(publisher, id);
}

void publishers_act(struct host *host)
{
    struct world *world = host->world;
    if (!world->is_publishing || !host->holds_lease || !one_in(world, 2 * world->host_count) ||
        letter_count(world) >= MOST_LETTERS)
        return;
    struct publisher *publisher = any_publisher(host);
    enum target target = any_target(world);
    for (size_t left = 1 + below(world, 4); left > 0 && !publisher->room.task.list; left--)
        publish(publisher, letter_new(world, target, publisher->number));
    repeat_one(publisher);
}

void publishers_end(struct host *host)
{
    for (size_t i = 0; i < PUBLISHERS_PER_HOST; i++) {
        struct publisher *publisher = g_steal_pointer(&host->publishers[i]);
        if (!publisher)
            continue;
        confirms_release(publisher->confirms);
        task_cancel(&publisher->on_result);
        task_cancel(&publisher->room.task);
        buffer_free(&publisher->ids);
        g_free(publisher);
    }
}

bool publishers_are_answered(const struct host *host)
{
    for (size_t i = 0; i < PUBLISHERS_PER_HOST; i++) {
        if (host->publishers[i] && confirms_outstanding(host->publishers[i]->confirms) > 0)
            return false;
    }
    return true;
}
