/* host.c: one simulated node: how it starts and ends, and a turn of its loop. */
#include "world.h"

#include "broker/catalog/sharing.h"

static bool (*write_to_fake)(struct disk *disk, const char *path, uint64_t offset,
                             struct slice bytes, struct error *error);

/* Only the journal writes this way. A write that fails may yet be recovered, so it counts. */
static bool write_through(struct disk *disk, const char *path, uint64_t offset, struct slice bytes,
                          struct error *error)
{
    const struct fake_disk *fake = CONTAINER_OF(disk, struct fake_disk, disk);
    struct host *host = fake->context;
    if (fake->operations_left > 0 && !host->world->tamper)
        checker_on_write(host, bytes);
    if (!write_to_fake(disk, path, offset, bytes, error))
        return false;
    g_strlcpy(host->last_write.path, path, sizeof(host->last_write.path));
    host->last_write.offset = offset;
    return true;
}

static void install_disk(struct host *host)
{
    struct fake_disk *fake = host->rig->disk;
    write_to_fake = fake->disk.write_through;
    fake->disk.write_through = write_through;
    fake->context = host;
    host->rig->options.disk = &fake->disk;
}

void host_init(struct host *host, struct world *world, size_t index)
{
    *host = (struct host){.world = world,
                          .index = index,
                          .member = index,
                          .rig = rig_new(g_rand_int(world->rand)),
                          .fabric = {.members = views_members,
                                     .holds_lease = views_holds_lease,
                                     .output = wires_output,
                                     .read = registers_read,
                                     .swap = registers_swap},
                          .silence_ms = 400 + below(world, one_in(world, 4) ? 6000 : 1000)};
    g_snprintf(host->name, sizeof(host->name), "node%zu", index + 1);
    struct store_options *options = &host->rig->options;
    options->holds_replicas = true;
    options->journal_file_bytes = 32 * KIB << below(world, 4);
    options->memory_bytes = 4 * KIB << below(world, 7);
    host->timetable = timetable_new(options->loop);
    host->timetable->fake_now_ms = &world->now_ms;
    install_disk(host);
}

void host_free(struct host *host)
{
    host_end(host, ENDING_CRASH);
    for (size_t i = 0; i < MOST_HOSTS; i++) {
        buffer_free(&host->wires[i].output);
        buffer_free(&host->wires[i].in_flight);
    }
    buffer_free(&host->value);
    timetable_free(host->timetable);
    rig_free(host->rig);
}

void host_start(struct host *host)
{
    struct world *world = host->world;
    struct rig *rig = host->rig;
    world_trace(host, "starts");
    host->fabric.self = host->member + 1;
    host->fabric.boot = (uint64_t)g_rand_int(world->rand) << 32 | 1;
    host->frozen_until_ms = 0;
    rig->disk->capacity_bytes = FAKE_DISK_UNLIMITED;
    rig->store = store_open(&rig->options, &rig->error);
    REQUIRE(rig->store, "a node cannot start: %s", rig->error.text);
    definitions_open(host);
    registers_load(host);
    views_refresh(host, true);

    const struct queue_host queue_host = {
        .loop = rig->options.loop, .store = rig->store, .timetable = host->timetable};
    host->replication = replication_new(
        &(struct replication_options){&host->fabric, host->catalog, &queue_host, "balanced"});
    host->dispatch = dispatch_new(host->catalog, &queue_host, replication_homes(host->replication));
}

/* A dead process is taken apart like a live one, but its disk and wires take nothing from it. */
void host_end(struct host *host, enum ending ending)
{
    static const char *const verbs[] = {"stops", "crashes", "loses power"};
    struct rig *rig = host->rig;
    if (!host->replication)
        return;
    world_trace(host, "%s", verbs[ending]);
    if (ending != ENDING_STOP)
        rig->disk->operations_left = 0;
    publishers_end(host);
    readers_end(host);
    dispatch_stop(host->dispatch);
    g_clear_pointer(&host->replication, replication_free);
    wires_end(host, ending);
    rig_stop(rig);
    if (ending == ENDING_POWER_LOSS)
        fake_disk_cut_power(rig->disk);
    dispatch_free(host->dispatch);
    catalog_stop_sharing(host->catalog);
    catalog_free(host->catalog);
    rig->disk->write_error = rig->disk->sync_error = 0;
    host->stopped_ms = host->world->now_ms;
}

void host_wipe(struct host *host)
{
    host_end(host, ENDING_CRASH);
    world_trace(host, "is wiped");
    fake_disk_free(host->rig->disk);
    host->rig->disk = fake_disk_new(host->rig->rand);
    install_disk(host);
    host->member = MOST_MEMBERS - 1;
    EACH_HOST (other, host->world)
        buffer_free(&host->wires[other->index].in_flight);
}

static bool has_work(const struct manual_worker *manual)
{
    return manual->submitted.length > 0 || manual->ran.length > 0;
}

static void run_disk(struct host *host)
{
    struct world *world = host->world;
    struct rig *rig = host->rig;
    if (!lasts(world, host->full_until_ms))
        rig->disk->capacity_bytes = FAKE_DISK_UNLIMITED;
    struct manual_worker *const workers[] = {&rig->journal_worker, &rig->spool_worker};
    for (size_t i = 0; i < G_N_ELEMENTS(workers); i++) {
        if (!has_work(workers[i]) || lasts(world, host->stalled_until_ms))
            continue;
        world->was_active = true;
        for (size_t steps = below(world, 4); steps > 0 && rig->disk->operations_left > 0; steps--)
            manual_worker_step(workers[i]);
    }
}

void host_take_turn(struct host *host)
{
    struct world *world = host->world;
    struct rig *rig = host->rig;
    run_disk(host);
    bool has_failed = rig->disk->write_error || rig->disk->sync_error;
    if (rig->disk->operations_left == 0 || (has_failed && !lasts(world, host->down_until_ms))) {
        host_end(host, host->loses_power ? ENDING_POWER_LOSS : ENDING_CRASH);
        return;
    }
    if (world->now_ms >= host->next_tick_ms) {
        host->next_tick_ms = world->now_ms + STORE_TICK_MS;
        store_tick(rig->store);
    }
    timetable_fire(host->timetable);

    bool hears_from_etcd = registers_watch(host);
    if (hears_from_etcd)
        definitions_follow(host);
    views_refresh(host, hears_from_etcd);
    registers_answer(host);
    wires_receive(host);
    if (host->has_queues) {
        publishers_act(host);
        readers_act(host);
    }

    struct loop *loop = rig->options.loop;
    loop_finish_turn(loop);
    world->was_active |= !TAILQ_EMPTY(&loop->deferred) || !TAILQ_EMPTY(&loop->output);
    wires_send(host);
    if (!world->tamper)
        inspection_on_turn(host);
}
