/* world.c: the simulation's life, its clock and its trace. */
#include "world.h"

#include "lib/base/log.h"

#include <inttypes.h>

static const struct host *logging_host;

void world_trace(const struct host *host, const char *format, ...)
{
    if (!host->world->is_traced)
        return;
    logging_host = host;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_message("%6" PRIu64 " ms, member %zu: %s\n", host->world->now_ms - host->world->began_ms,
                  host->member + 1, text);
}

static void trace_log_line(const struct log_line *line)
{
    if (logging_host)
        world_trace(logging_host, "logs: %s", line->text);
}

struct world *world_new(guint32 seed)
{
    struct world *world = g_new0(struct world, 1);
    entropy_reset(seed);
    world->rand = g_rand_new_with_seed(seed);
    world->now_ms = world->began_ms = 1800000000000 + below(world, 100000);
    world->is_traced = g_getenv("WARREN_TEST_TRACE");
    log_set_sink(trace_log_line);
    log_set_level(world->is_traced ? LOG_LEVEL_DEBUG : LOG_LEVEL_NONE);
    world->host_count = one_in(world, 3) ? 4 + below(world, 2) : 3;
    for (size_t i = 0; i < world->host_count; i++)
        host_init(&world->hosts[i], world, i);
    return world;
}

void world_free(struct world *world)
{
    logging_host = NULL;
    for (size_t i = world->host_count; i-- > 0;)
        host_free(&world->hosts[i]);
    for (enum target target = 0; target < TARGETS; target++)
        buffer_free(&world->targets[target].record);
    buffer_free(&world->queue_records);
    buffer_free(&world->history);
    buffer_free(&world->swaps);
    buffer_free(&world->letters);
    g_rand_free(world->rand);
    g_free(world);
}

struct host *world_find_host(struct world *world, uint64_t member_id)
{
    EACH_HOST (host, world) {
        if (host->member + 1 == member_id)
            return host;
    }
    return NULL;
}

void world_run_round(struct world *world)
{
    world->was_active = false;
    for (size_t i = 0, first = below(world, world->host_count); i < world->host_count; i++) {
        struct host *host = &world->hosts[(first + i) % world->host_count];
        logging_host = host;
        if (!host->replication && !lasts(world, host->down_until_ms))
            host_start(host);
        else if (host_is_awake(host) && !one_in(world, 8))
            host_take_turn(host);
    }
    registers_land(world);
    world->now_ms += world->was_active || world->is_publishing ? below(world, 3) : below(world, 80);
}
