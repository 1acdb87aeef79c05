/* schedule.c: one history from start to end: traffic and faults, then recovery, then a drain. */
#include "world.h"

#include "broker/replica/operate.h"

enum {
    PATIENCE_MS = 30000,
    MOST_ROUNDS_PER_WAIT = 100000
};

static void choose_workload(struct world *world)
{
    world->climate = one_in(world, 5) ? CLIMATE_UNREST : CLIMATE_STORM;
    if (one_in(world, 6))
        world->climate = one_in(world, 8) ? CLIMATE_CALM : CLIMATE_OUTAGES;
    world->spared = g_rand_int(world->rand);
    world->largest_body = one_in(world, 32) ? 300 * KIB : KIB << below(world, 4);
    for (size_t left = 1 + below(world, 3); left > 0; left--)
        world->targets[below(world, TARGET_DEAD)].is_used = true;
    world->targets[TARGET_DEAD].is_used = world->targets[TARGET_REJECTING].is_used;
    world->targets[TARGET_DUE].is_used = world->targets[TARGET_DELAYS].is_used;
    EACH_TARGET (target, world) {
        size_t kind = target == TARGET_DELAYS ? 0 : below(world, 4);
        world->targets[target].has_one_reader = kind == 1;
        world->targets[target].has_readers = kind > 1;
    }
}

/* The operator's part: bringing back a queue whose only replica in sync has been wiped. */
static void promote_orphans(struct world *world)
{
    EACH_TARGET (target, world) {
        const struct placement *placement = &world->targets[target].stored.placement;
        bool has_survivor = false;
        EACH_HOST (host, world)
            has_survivor |= placement_is_in_sync(placement, host->member + 1);
        const struct home *home = has_survivor ? NULL : host_home(any_host(world), target);
        struct error error;
        if (home)
            replication_force_promote(home->replication, home->destination, &error);
    }
}

static void resume_copies(struct world *world)
{
    const struct home *home = host_home(any_host(world), any_target(world));
    if (home)
        replication_order_sync(home->replication, home->destination, true);
}

static void await(struct world *world, const char *(*why_not)(struct world *world))
{
    uint64_t deadline_ms = world->now_ms + PATIENCE_MS;
    uint64_t operator_ms = world->now_ms + 1000;
    const char *complaint;
    for (size_t rounds = 0; (complaint = why_not(world)); rounds++) {
        REQUIRE(world->now_ms < deadline_ms && rounds < MOST_ROUNDS_PER_WAIT,
                "even after a long wait, %s", complaint);
        if (world->is_healed && world->victim)
            promote_orphans(world);
        if (world->is_healed && world->now_ms > operator_ms) {
            operator_ms = world->now_ms + 200;
            resume_copies(world);
        }
        world_run_round(world);
    }
}

static void run_rounds(struct world *world, size_t count)
{
    for (; count > 0; count--)
        world_run_round(world);
}

static void run_traffic(struct world *world)
{
    world->is_publishing = true;
    run_rounds(world, below(world, 20));
    world->is_publishing = false;
}

static void run_outage(struct world *world)
{
    run_traffic(world);
    faults_begin_outage(world);
    run_traffic(world);
    EACH_TARGET (target, world)
        publishers_send_one(&world->hosts[(world->absentee->index + 1) % world->host_count],
                            target);
    await(world, inspection_why_unserved);
    faults_end_outage(world);
    run_traffic(world);
    await(world, inspection_why_unrecovered);
}

static void run_unseen_loss(struct world *world)
{
    await(world, inspection_why_unrecovered);
    run_traffic(world);
    faults_lose_tail_unseen(world);
    run_traffic(world);
    await(world, inspection_why_unrecovered);
}

static void run_faults(struct world *world)
{
    for (size_t left = 1 + below(world, 4); left > 0; left--) {
        run_traffic(world);
        faults_inject(world);
    }
    run_traffic(world);
    /* Clients come back for a moment now and then, to meet each stage of the recovery. */
    for (uint64_t end_ms = world->now_ms + below(world, one_in(world, 3) ? 4000 : 400);
         world->now_ms < end_ms;) {
        world->is_publishing = one_in(world, 12);
        if (one_in(world, 200))
            faults_inject(world);
        world_run_round(world);
    }
}

static const char *why_unsettled(struct world *world)
{
    return buffer_len(&world->swaps) > 0 ? "the placements keep changing"
                                         : inspection_why_unrecovered(world);
}

static void heal(struct world *world)
{
    world_trace(world->hosts, "the faults end");
    world->is_publishing = false;
    world->is_healed = true;
    EACH_HOST (host, world) {
        if (host->replication)
            host->rig->disk->operations_left = FAKE_DISK_UNLIMITED;
        readers_end(host);
    }
    await(world, why_unsettled);
    run_rounds(world, 20);
    await(world, why_unsettled);
}

/* One more message shows that each queue serves, from wherever it is asked. */
static void drain(struct world *world)
{
    world->is_draining = true;
    size_t next = below(world, world->host_count);
    EACH_TARGET (target, world) {
        if (target != TARGET_DELAYS)
            readers_subscribe(&world->hosts[next++ % world->host_count], target);
    }
    await(world, inspection_why_undrained);
    size_t first_id = letter_count(world);
    EACH_TARGET (target, world)
        publishers_send_one(any_host(world), target);
    await(world, inspection_why_undrained);
    for (size_t id = first_id; id < letter_count(world); id++)
        REQUIRE(letter_at(world, id)->is_confirmed, "%s no longer takes messages",
                target_names[letter_at(world, id)->target]);
}

struct tally schedule_run(guint32 seed)
{
    static void (*const episodes[])(struct world *) = {[CLIMATE_CALM] = run_traffic,
                                                       [CLIMATE_OUTAGES] = run_outage,
                                                       [CLIMATE_UNREST] = run_faults,
                                                       [CLIMATE_STORM] = run_faults};
    struct world *world = world_new(seed);
    choose_workload(world);
    await(world, inspection_why_unlinked);
    definitions_declare(any_host(world));
    if (world->climate < CLIMATE_UNREST)
        await(world, inspection_why_unrecovered);
    if (world->climate == CLIMATE_STORM && one_in(world, 5))
        run_unseen_loss(world);
    for (size_t left = 2 + below(world, 7); left > 0; left--)
        episodes[world->climate](world);
    heal(world);
    drain(world);
    checker_conclude(world);
    struct tally tally = world->tally;
    world_free(world);
    return tally;
}

static void note_answer(struct queue_request *request)
{
    request->done = NULL;
}

bool schedule_run_deletion(guint32 seed)
{
    struct world *world = world_new(seed);
    struct target_state *state = &world->targets[TARGET_PLAIN];
    world->climate = CLIMATE_UNREST;
    world->largest_body = KIB;
    state->is_used = true;
    await(world, inspection_why_unlinked);
    definitions_declare(any_host(world));
    await(world, inspection_why_unrecovered);

    struct queue_request request = {
        .kind = REQUEST_COUNT, .conditions = DELETE_IF_EMPTY, .done = note_answer};
    struct queue_handle *queue = host_home(any_host(world), TARGET_PLAIN)->destination->handle;
    queue->operations->request(queue, &request);
    run_rounds(world, below(world, 20));
    run_faults(world);
    heal(world);
    if (request.done) /* the next leader holds it until the queue has gone */
        queue->operations->withdraw(queue, &request);

    bool is_condemned = state->stored.placement.verdict == VERDICT_EMPTY;
    REQUIRE(is_condemned ||
                (!request.done && (request.status != REQUEST_OK || request.message_count > 0)),
            "a queue passed for empty, and was not condemned");
    REQUIRE(!is_condemned || (request.message_count == 0 && world->tally.confirms == 0),
            "a queue that has taken a message was condemned as empty");
    world_free(world);
    return is_condemned;
}
