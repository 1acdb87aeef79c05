/* faults.c: what can go wrong, and what operators do meanwhile. Each ends by itself. */
#include "world.h"

#include "broker/replica/operate.h"
#include "broker/store/sync_mark.h"

#include <errno.h>
#include <inttypes.h>

static uint64_t some_end_ms(const struct world *world)
{
    static const size_t longest_ms[] = {20, 300, 2000, 8000};
    return world->now_ms + below(world, longest_ms[below(world, G_N_ELEMENTS(longest_ms))]);
}

static struct host *another_host(struct host *host)
{
    struct world *world = host->world;
    return &world->hosts[(host->index + 1 + below(world, world->host_count - 1)) %
                         world->host_count];
}

static void end(struct host *host)
{
    host->down_until_ms = some_end_ms(host->world);
    host_end(host, (enum ending)below(host->world, ENDING_POWER_LOSS + 1));
}

static void end_within_a_job(struct host *host)
{
    host->down_until_ms = some_end_ms(host->world);
    host->loses_power = one_in(host->world, 2);
    host->rig->disk->operations_left = 1 + below(host->world, 6);
}

static void black_out(struct host *host)
{
    EACH_HOST (each, host->world) {
        each->down_until_ms = some_end_ms(host->world);
        host_end(each, ENDING_POWER_LOSS);
    }
}

static void wipe(struct host *host)
{
    if (host->world->victim)
        return;
    checker_on_harm(host);
    host->down_until_ms = some_end_ms(host->world);
    host_wipe(host);
}

static void overwrite(struct fake_disk *fake, const char *path, size_t offset, struct slice bytes)
{
    struct error error;
    if (fake->disk.write(&fake->disk, path, offset, bytes, &error))
        fake->disk.sync(&fake->disk, path, &error);
}

/* Spares the journal's last batch, which is faults_lose_tail_unseen()'s. */
static void flip_bit(struct host *host)
{
    struct world *world = host->world;
    struct fake_disk *fake = host->rig->disk;
    g_auto(GStrv) paths = fake_disk_paths(fake, "");
    const char *path = paths[below(world, g_strv_length(paths))];
    const GByteArray *contents = fake_disk_contents(fake, path);
    size_t len = g_str_equal(path, host->last_write.path) ? host->last_write.offset : contents->len;
    if (len == 0)
        return;
    size_t offset = below(world, len);
    while (offset > 0 && contents->data[offset] == 0) /* most of a journal is padding */
        offset--;
    uint8_t byte = contents->data[offset] ^ 1 << below(world, 8);
    world_trace(host, "has a flipped bit at %zu of %s", offset, path);
    overwrite(fake, path, offset, slice_of(&byte, 1));
}

static void damage(struct host *host)
{
    struct world *world = host->world;
    if (world->victim && world->victim != host->member + 1)
        return;
    checker_on_harm(host);
    for (size_t left = 1 + below(world, 4); left > 0; left--)
        flip_bit(host);
    if (one_in(world, 2))
        end(host);
}

/* Wipes out a journal file from up to four blocks before the given place. */
static void cut_journal(struct host *host, const char *prefix, size_t end)
{
    struct fake_disk *fake = host->rig->disk;
    g_auto(GStrv) paths = fake_disk_paths(fake, prefix);
    if (!paths[0])
        return;
    size_t blocks = end / DISK_BLOCK_BYTES;
    size_t offset = (blocks - below(host->world, MIN(blocks, 4) + 1)) * DISK_BLOCK_BYTES;
    size_t len = fake_disk_contents(fake, paths[0])->len;
    g_autofree uint8_t *zeros = g_malloc0(len);
    world_trace(host, "loses %s from %zu on", paths[0], offset);
    overwrite(fake, paths[0], offset, slice_of(zeros, len - MIN(len, offset)));
}

/* So much of it that the sync mark tells. */
static void lose_tail(struct host *host)
{
    struct fake_disk *fake = host->rig->disk;
    if (host->world->victim)
        return;
    end(host);
    struct journal_position marked = sync_mark_read(&fake->disk);
    g_autofree char *prefix = g_strdup_printf(JOURNAL_DIRECTORY "/%016" PRIx64, marked.generation);
    if (marked.offset == 0 || !fake->disk.sync(&fake->disk, SYNC_MARK_FILE, &(struct error){0}))
        return;
    checker_on_harm(host);
    cut_journal(host, prefix, marked.offset - 1);
}

static void freeze(struct host *host)
{
    host->frozen_until_ms = some_end_ms(host->world);
}

static void stall_disk(struct host *host)
{
    host->stalled_until_ms = some_end_ms(host->world);
}

static void fill_disk(struct host *host)
{
    host->full_until_ms = some_end_ms(host->world);
    host->rig->disk->capacity_bytes = fake_disk_used_bytes(host->rig->disk, "");
}

/* Until somebody restarts it. */
static void fail_disk(struct host *host)
{
    struct fake_disk *fake = host->rig->disk;
    *(one_in(host->world, 2) ? &fake->write_error : &fake->sync_error) = EIO;
    host->down_until_ms = some_end_ms(host->world);
    host->loses_power = true;
}

static void reset_link(struct host *host)
{
    if (host_is_awake(host))
        wires_close(host, another_host(host));
}

static void slow_link(struct host *host)
{
    host->wires[another_host(host)->index].slow_until_ms = some_end_ms(host->world);
}

static void cut_one_way(struct host *host)
{
    struct host *other = another_host(host);
    struct wire *wire =
        one_in(host->world, 2) ? &host->wires[other->index] : &other->wires[host->index];
    wire->cut_until_ms = some_end_ms(host->world);
}

static void cut_both_ways(struct host *host)
{
    struct host *other = another_host(host);
    host->wires[other->index].cut_until_ms = other->wires[host->index].cut_until_ms =
        some_end_ms(host->world);
}

static void cut_off(struct host *host, uint64_t end_ms)
{
    EACH_HOST (other, host->world)
        host->wires[other->index].cut_until_ms = other->wires[host->index].cut_until_ms = end_ms;
}

static void isolate(struct host *host)
{
    uint64_t end_ms = some_end_ms(host->world);
    cut_off(host, end_ms);
    if (one_in(host->world, 2))
        host->cut_from_etcd_until_ms = end_ms;
}

static void cut_from_etcd(struct host *host)
{
    host->cut_from_etcd_until_ms = some_end_ms(host->world);
}

static void delay_watch(struct host *host)
{
    host->watch_lags_until_ms = some_end_ms(host->world);
}

static void upset_etcd(struct host *host)
{
    host->world->etcd_flaky_until_ms = host->world->now_ms + below(host->world, 15000);
}

static void drain(struct host *host)
{
    host->draining_until_ms = some_end_ms(host->world);
}

static void rebalance(struct host *host)
{
    struct destination *queues[TARGETS];
    size_t count = 0;
    if (!host_is_awake(host) || !host->has_queues)
        return;
    EACH_TARGET (target, host->world)
        queues[count++] = host_home(host, target)->destination;
    replication_rebalance(host->replication, queues, count, NULL);
}

static void order_sync(struct host *host)
{
    const struct home *home = host_home(host, any_target(host->world));
    if (home && host_is_awake(host))
        replication_order_sync(host->replication, home->destination, one_in(host->world, 2));
}

static void order_member(struct host *host)
{
    struct world *world = host->world;
    const struct home *home = host_home(host, TARGET_QUORUM);
    if (!home || !host_is_awake(host))
        return;
    const struct peers *peers = &host->replication->peers;
    const char *node = peers_at(peers, below(world, peers->all->len))->name;
    bool is_wanted = one_in(world, 2);
    world_trace(host, "orders %s %s", node, is_wanted ? "in" : "out");
    replication_order_member(host->replication, home->destination, slice_of_string(node), is_wanted,
                             &(struct error){0});
}

static void change_policy(struct host *host)
{
    host->world->policy = (unsigned)below(host->world, POLICIES);
    world_trace(host, "chooses policy %u", host->world->policy);
}

static void delete_target(struct host *host)
{
    struct world *world = host->world;
    struct target_state *state = &world->targets[any_target(world)];
    if (state == &world->targets[any_target(world)]) /* so it spares the last */
        return;
    state->is_used = false;
    state->is_deleted = state->may_lose = true;
}

static const struct fault {
    const char *name;
    void (*inject)(struct host *host);
    size_t weight; /* out of 8 */
    bool restarts;
} faults[] = {
    {"a reset link", reset_link, 6, false},
    {"a slow link", slow_link, 4, false},
    {"a one-way cut", cut_one_way, 4, false},
    {"a two-way cut", cut_both_ways, 3, false},
    {"isolation", isolate, 3, false},
    {"a freeze", freeze, 3, false},
    {"a stalled disk", stall_disk, 4, false},
    {"a full disk", fill_disk, 1, false},
    {"a cut from etcd", cut_from_etcd, 2, false},
    {"a lagging watch", delay_watch, 4, false},
    {"an unreliable etcd", upset_etcd, 4, false},
    {"a drain", drain, 3, false},
    {"a rebalancing", rebalance, 2, false},
    {"an order about syncing", order_sync, 1, false},
    {"an order about a member", order_member, 4, false},
    {"a change of policy", change_policy, 4, false},
    {"a deletion", delete_target, 2, false},
    {"an end", end, 8, true},
    {"an end within a job", end_within_a_job, 8, true},
    {"a blackout", black_out, 2, true},
    {"a failed disk", fail_disk, 3, true},
    {"damage", damage, 5, true},
    {"a lost tail", lose_tail, 4, true},
    {"a wipe", wipe, 2, true},
};

static struct host *choose_host(struct world *world)
{
    struct host *leading =
        world_find_host(world, world->targets[any_target(world)].stored.placement.leader);
    return leading && one_in(world, 2) ? leading : any_host(world);
}

/* A schedule leaves out some kinds, never the first, so that the others meet more often. */
static bool is_spared(const struct world *world, size_t index)
{
    return (index > 0 && world->spared >> index & 1) ||
           (faults[index].restarts && world->climate != CLIMATE_STORM);
}

void faults_inject(struct world *world)
{
    struct host *host = choose_host(world);
    if (!host->replication)
        return;
    size_t index;
    do
        index = below(world, G_N_ELEMENTS(faults));
    while (below(world, 8) >= faults[index].weight || is_spared(world, index));
    world_trace(host, "suffers %s", faults[index].name);
    world->tally.faults++;
    faults[index].inject(host);
}

void faults_lose_tail_unseen(struct world *world)
{
    struct host *host = choose_host(world);
    bool is_blackout = one_in(world, 2);
    world_trace(host, "suffers a lost tail that passes for a torn write");
    world->tally.faults++;
    checker_on_harm(host);
    EACH_HOST (each, world) {
        if (each != host && !is_blackout)
            continue;
        each->down_until_ms = world->now_ms + below(world, 20);
        host_end(each, ENDING_POWER_LOSS);
    }
    cut_journal(host, host->last_write.path, host->last_write.offset);
    overwrite(host->rig->disk, SYNC_MARK_FILE, 0, SLICE("behind"));
}

void faults_begin_outage(struct world *world)
{
    struct host *host = world->absentee = choose_host(world);
    size_t kind = below(world, 6);
    world_trace(host, "suffers an outage of kind %zu", kind);
    world->tally.faults++;
    if (kind == 0) {
        host->frozen_until_ms = UINT64_MAX;
    } else if (kind == 1) {
        host->stalled_until_ms = UINT64_MAX;
    } else if (kind == 2) {
        host->cut_from_etcd_until_ms = UINT64_MAX;
        cut_off(host, UINT64_MAX);
    } else {
        host->down_until_ms = UINT64_MAX;
        host_end(host, (enum ending)(kind - 3));
    }
}

void faults_end_outage(struct world *world)
{
    struct host *host = g_steal_pointer(&world->absentee);
    world_trace(host, "is over its outage");
    host->frozen_until_ms = host->stalled_until_ms = host->down_until_ms = 0;
    host->cut_from_etcd_until_ms = 0;
    cut_off(host, 0);
}
