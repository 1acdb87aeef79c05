/* registers.c: etcd. A swap lands, or not, at one time and is answered at another, in either order;
 * each host's watch follows the history at its own pace. */
#include "world.h"

#include <inttypes.h>

#define NEVER UINT64_MAX
enum {
    TIMEOUT_MS = 1000
};

struct revision {
    enum target target;
    struct stored_placement stored;
};

struct swap {
    struct host *host;
    uint64_t boot;
    enum target target;
    uint64_t revision;
    struct placement placement;
    uint64_t land_ms, answer_ms; /* NEVER once that is over */
    bool times_out;
    struct host *lost_mirror; /* as it times out */
    struct stored_placement reply;
};

struct slice registers_read(struct fabric *fabric, uint64_t queue, uint64_t *revision)
{
    struct host *host = host_of_fabric(fabric);
    const struct stored_placement *known = &host->placements[target_of_id(host->world, queue)];
    buffer_truncate(&host->value, 0);
    *revision = known->revision;
    if (known->revision)
        placement_encode(&host->value, &known->placement);
    return buffer_slice(&host->value);
}

/* Chance alone would seldom leave a mirror's return in doubt, and then take that very mirror away
 * with a message in flight. Returns the mirror, if the swap is one to do that to. */
static struct host *choose_mirror_to_lose(struct world *world, const struct swap *swap)
{
    const struct placement *known = &swap->host->placements[swap->target].placement;
    if (world->is_healed || world->climate == CLIMATE_CALM || world->climate == CLIMATE_OUTAGES)
        return NULL;
    EACH_HOST (other, world) {
        if (other != swap->host && placement_is_in_sync(&swap->placement, other->member + 1) &&
            !placement_is_in_sync(known, other->member + 1) && world->now_ms % 16 == 0)
            return other;
    }
    return NULL;
}

static void choose_fate(struct world *world, struct swap *swap)
{
    bool is_cut = lasts(world, swap->host->cut_from_etcd_until_ms);
    bool is_flaky = lasts(world, world->etcd_flaky_until_ms) && !one_in(world, 4);
    swap->lost_mirror = choose_mirror_to_lose(world, swap);
    swap->times_out = is_cut || swap->lost_mirror || (is_flaky && !one_in(world, 3));
    swap->land_ms = world->now_ms + below(world, is_flaky ? TIMEOUT_MS : 4);
    swap->answer_ms = swap->land_ms + below(world, is_flaky ? TIMEOUT_MS : 4);
    if (!swap->times_out)
        return;
    /* A broken connection ends it sooner. */
    swap->answer_ms = world->now_ms + (one_in(world, 2) ? TIMEOUT_MS : below(world, 20));
    if (is_cut || one_in(world, 4))
        swap->land_ms = NEVER;
    else if (one_in(world, 2))
        swap->land_ms = swap->answer_ms + below(world, 5000);
}

void registers_swap(struct fabric *fabric, uint64_t queue, uint64_t revision, struct slice value)
{
    struct host *host = host_of_fabric(fabric);
    struct swap swap = {.host = host,
                        .boot = fabric->boot,
                        .target = target_of_id(host->world, queue),
                        .revision = revision};
    REQUIRE(placement_decode(value, &swap.placement), "a placement is malformed");
    if (host->rig->disk->operations_left == 0)
        return; /* the process is dead */
    choose_fate(host->world, &swap);
    world_trace(host, "asks to replace revision %" PRIu64 " of %s%s", revision,
                target_names[swap.target], swap.times_out ? ", which will time out" : "");
    *BUFFER_PUSH(&host->world->swaps, struct swap) = swap;
}

static void trace_placement(const struct swap *swap, uint64_t revision)
{
    static const char *const states[] = {"joining", "behind", "in sync"};
    const struct placement *placement = &swap->placement;
    g_autoptr(GString) replicas = g_string_new("");
    for (size_t i = 0; i < placement->count; i++)
        g_string_append_printf(replicas, ", %" PRIu64 " %s", placement->members[i],
                               states[placement->states[i]]);
    world_trace(
        swap->host, "writes revision %" PRIu64 " of %s: epoch %" PRIu64 ", leader %" PRIu64 "%s",
        revision, target_names[swap->target], placement->epoch, placement->leader, replicas->str);
}

static void land(struct world *world, struct swap *swap)
{
    struct stored_placement *stored = &world->targets[swap->target].stored;
    if (stored->revision == swap->revision) {
        uint64_t revision = BUFFER_COUNT(&world->history, struct revision) + 1;
        if (world->is_traced)
            trace_placement(swap, revision);
        if (!world->tamper)
            checker_on_placement(world, swap->target, &swap->placement);
        *stored = (struct stored_placement){revision, swap->placement};
        *BUFFER_PUSH(&world->history, struct revision) = (struct revision){swap->target, *stored};
    }
    swap->reply = *stored;
    swap->land_ms = NEVER;
}

void registers_land(struct world *world)
{
    for (size_t left = BUFFER_COUNT(&world->swaps, struct swap); left > 0; left--) {
        struct swap swap = *BUFFER_ITEM(&world->swaps, struct swap, 0);
        BUFFER_SHIFT(&world->swaps, struct swap);
        if (swap.land_ms <= world->now_ms)
            land(world, &swap);
        if (swap.host->fabric.boot != swap.boot)
            swap.answer_ms = NEVER;
        world->was_active |= swap.answer_ms < world->now_ms + 4 && host_is_awake(swap.host);
        if (swap.land_ms != NEVER || swap.answer_ms != NEVER)
            *BUFFER_PUSH(&world->swaps, struct swap) = swap;
    }
}

static void learn(struct host *host, enum target target, const struct stored_placement *stored)
{
    if (stored->revision <= host->placements[target].revision)
        return;
    host->placements[target] = *stored;
    replication_on_placement(host->replication, host->world->targets[target].id);
}

void registers_answer(struct host *host)
{
    struct world *world = host->world;
    for (size_t i = 0; i < BUFFER_COUNT(&world->swaps, struct swap); i++) {
        struct swap *swap = BUFFER_ITEM(&world->swaps, struct swap, i);
        if (swap->host != host || swap->boot != host->fabric.boot ||
            swap->answer_ms > world->now_ms || (!swap->times_out && swap->land_ms != NEVER))
            continue;
        swap->answer_ms = NEVER;
        if (!swap->times_out)
            learn(host, swap->target, &swap->reply);
        if (swap->lost_mirror && !world->is_healed && host_home(host, swap->target)) {
            wires_close(host, swap->lost_mirror);
            publishers_send_one(host, swap->target);
        }
        replication_on_swap_ended(host->replication, world->targets[swap->target].id);
    }
}

void registers_load(struct host *host)
{
    for (enum target target = 0; target < TARGETS; target++)
        host->placements[target] = host->world->targets[target].stored;
    host->watched = BUFFER_COUNT(&host->world->history, struct revision);
}

bool registers_watch(struct host *host)
{
    struct world *world = host->world;
    if (lasts(world, host->cut_from_etcd_until_ms) || lasts(world, host->watch_lags_until_ms) ||
        one_in(world, 2))
        return false;
    while (host->watched < BUFFER_COUNT(&world->history, struct revision) && !one_in(world, 4)) {
        const struct revision *next =
            BUFFER_ITEM(&world->history, struct revision, host->watched++);
        learn(host, next->target, &next->stored);
    }
    return true;
}
