/* checker.c: what must hold of messages, judged from what clients, disks and etcd have seen. */
#include "world.h"

#include "broker/store/envelope.h"

#include <inttypes.h>

void checker_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_error("The simulation found that %s.\n", text);
    abort();
}

static void note_record(void *context, const struct record *record)
{
    const struct host *host = context;
    size_t id;
    if (record->type != RECORD_ENQUEUE || !letter_identify(host->world, record->message, &id))
        return;
    struct stay *stay =
        letter_stay(letter_at(host->world, id), target_of_id(host->world, record->key.owner));
    REQUIRE(stay, "message %zu was stored for the wrong queue", id);
    world_trace(host, "writes %zu as %" PRIx64 " of lane %" PRIx64, id, record->seqs.first,
                record->key.lane);
    stay->disks |= 1U << host->member;
}

void checker_on_write(struct host *host, struct slice batch)
{
    while (batch.len > ENVELOPE_HEADER_BYTES && load_u32(batch.data) > 0) {
        struct slice payload = slice_of(batch.data + ENVELOPE_HEADER_BYTES, load_u32(batch.data));
        if (payload.data[0] == RECORD_ENQUEUE)
            record_decode(payload, note_record, host);
        batch = slice_from(batch, ENVELOPE_HEADER_BYTES + payload.len);
    }
}

/* C1 and C2. It is etcd's placement that counts, whatever a node believes. Only journals are
 * watched, which says too little of a damaged node: it salvages messages from other files. */
static void check_disks(const struct world *world, size_t id, enum target target,
                        const struct placement *placement, const char *what)
{
    struct letter_record *letter = letter_at(world, id);
    const struct stay *stay = letter_stay(letter, target);
    if (stay->is_released || world->targets[target].may_lose ||
        (target == TARGET_DELAYS && world->now_ms >= letter->due_ms))
        return;
    for (size_t i = 0; i < placement->count; i++) {
        REQUIRE(placement->states[i] != REPLICA_IN_SYNC || placement->members[i] == world->victim ||
                    stay->disks & 1U << (placement->members[i] - 1),
                "message %zu of %s is %s, but not on the disk of member %" PRIu64
                ", which is in sync",
                id, target_names[target], what, placement->members[i]);
    }
}

static void note_exposure(struct world *world, enum target target,
                          const struct placement *placement)
{
    const struct placement *last = &world->targets[target].stored.placement;
    bool has_other = false;
    for (size_t i = 0; i < placement->count; i++) {
        uint64_t member = placement->members[i];
        bool is_victims_copy =
            placement->leader == world->victim && !placement_is_in_sync(last, member);
        has_other |=
            placement->states[i] == REPLICA_IN_SYNC && member != world->victim && !is_victims_copy;
    }
    world->targets[target].may_lose |= !has_other;
}

void checker_on_harm(struct host *host)
{
    struct world *world = host->world;
    world->victim = host->member + 1;
    EACH_TARGET (target, world)
        note_exposure(world, target, &world->targets[target].stored.placement);
}

/* C1. */
static void check_minimum(enum target target, const struct placement *last,
                          const struct placement *next)
{
    size_t counted = 0;
    size_t in_sync = 0;
    bool demotes = false;
    for (size_t i = 0; i < next->count; i++) {
        counted += next->states[i] != REPLICA_JOINING;
        in_sync += next->states[i] == REPLICA_IN_SYNC;
        demotes |=
            next->states[i] == REPLICA_BEHIND && placement_is_in_sync(last, next->members[i]);
    }
    REQUIRE(!demotes || 2 * in_sync >= counted + (target == TARGET_QUORUM),
            "%s was left with %zu of %zu replicas in sync", target_names[target], in_sync, counted);
}

void checker_on_placement(struct world *world, enum target target, const struct placement *next)
{
    const struct target_state *state = &world->targets[target];
    const struct placement *last = &state->stored.placement;
    note_exposure(world, target, next);
    check_minimum(target, last, next);
    world->tally.epochs += next->epoch != last->epoch;
    REQUIRE(next->epoch > last->epoch || (next->epoch == last->epoch &&
                                          next->leader == last->leader && next->boot == last->boot),
            "a leadership of %s began without a new epoch", target_names[target]);
    for (size_t id = 0; id < letter_count(world); id++) {
        if (letter_at(world, id)->target == target && letter_at(world, id)->is_confirmed)
            check_disks(world, id, target, next, "confirmed");
    }
}

static void add_to_fingerprint(struct world *world, uint64_t event)
{
    const uint64_t parts[] = {world->tally.fingerprint, world->now_ms, event};
    world->tally.fingerprint = hash_checksum(slice_of(parts, sizeof(parts)));
}

void checker_on_result(struct host *host, size_t id, bool accepted)
{
    struct world *world = host->world;
    struct letter_record *letter = letter_at(world, id);
    if (world->tamper)
        return;
    world_trace(host, "hears that %zu is %s", id, accepted ? "confirmed" : "refused");
    add_to_fingerprint(world, id << 1 | accepted);
    if (!accepted) {
        REQUIRE(letter->target == TARGET_LIMITED || world->climate >= CLIMATE_UNREST,
                "message %zu was refused for no reason", id);
        letter->is_refused = true;
        return;
    }
    world->tally.confirms++;
    letter->is_confirmed = true;
    check_disks(world, id, letter->target, &world->targets[letter->target].stored.placement,
                "confirmed");
}

/* A message that the broker passes on, as a dead letter or when it is due, is published anew by
 * each leader of its source that still holds it: its target cannot drop the repeat. Nor can a
 * queue drop a client's own repeat, if a failure has parted the first from its id. */
static bool may_be_published_twice(const struct world *world, const struct letter_record *letter,
                                   enum target target)
{
    return (target != letter->target && world->climate != CLIMATE_CALM) ||
           (letter->was_published_again && world->climate == CLIMATE_STORM);
}

/* A delivery without the flag is the first that any leader has sent. It may still arrive after a
 * flagged one: if it was slow on its link, or if its leader had been replaced without knowing. */
static void check_flag(const struct world *world, const struct sighting *sighting,
                       const struct stay *stay)
{
    const struct letter_record *letter = letter_at(world, sighting->id);
    if (sighting->redelivered || world->targets[sighting->target].may_lose ||
        world->targets[letter->target].may_lose ||
        (letter->was_published_again && world->climate == CLIMATE_STORM))
        return;
    REQUIRE(!stay->was_fresh && (stay->deliveries == 0 || sighting->epoch <= stay->first_epoch ||
                                 may_be_published_twice(world, letter, sighting->target)),
            "message %zu was delivered again without being marked", sighting->id);
}

/* A queue's order shows only where no message can have been on its way to another consumer. */
static void check_order(const struct world *world, const struct sighting *sighting,
                        const struct stay *stay)
{
    const struct letter_record *letter = letter_at(world, sighting->id);
    const struct target_state *state = &world->targets[sighting->target];
    bool is_alone = world->is_draining || state->subscriptions == 1;
    /* What was refused may be accepted when it is sent again, behind those that followed it. */
    bool may_be_late = sighting->target == TARGET_LIMITED || state->may_lose;
    if (!is_alone || stay->deliveries > 0 || sighting->target != letter->target ||
        letter->was_published_again || (sighting->redelivered && may_be_late))
        return;
    size_t index = letter->publisher * PRIORITIES + letter->priority;
    while (BUFFER_COUNT(sighting->order, size_t) <= index)
        *BUFFER_PUSH(sighting->order, size_t) = 0;
    size_t *latest = BUFFER_ITEM(sighting->order, size_t, index);
    REQUIRE(sighting->id >= *latest, "message %zu overtook message %zu of the same publisher",
            *latest, sighting->id);
    *latest = sighting->id;
}

void checker_on_delivery(struct host *host, const struct sighting *sighting)
{
    struct world *world = host->world;
    size_t id = sighting->id;
    struct letter_record *letter = letter_at(world, id);
    struct stay *stay = letter_stay(letter, sighting->target);
    world_trace(host, "is given %zu by %s in epoch %" PRIu64 "%s", id,
                target_names[sighting->target], sighting->epoch,
                sighting->redelivered ? ", redelivered" : "");
    add_to_fingerprint(world, id << 1 | sighting->redelivered);
    world->tally.deliveries++;
    REQUIRE(stay, "message %zu reached the wrong queue", id);
    REQUIRE(world->now_ms >= letter->due_ms, "message %zu was not delayed for long enough", id);
    REQUIRE(sighting->target != TARGET_DEAD || letter->target == TARGET_DEAD ||
                letter->stays[0].is_released,
            "message %zu became a dead letter without being rejected", id);
    check_disks(world, id, sighting->target, &world->targets[sighting->target].stored.placement,
                "delivered");
    check_flag(world, sighting, stay);
    check_order(world, sighting, stay);

    /* C7. Nothing fails or is requeued during the drain, so a repeat there is a second copy. */
    REQUIRE(!stay->was_drained || world->climate == CLIMATE_STORM ||
                world->targets[sighting->target].may_repeat ||
                may_be_published_twice(world, letter, sighting->target),
            "message %zu is in %s twice", id, target_names[sighting->target]);
    stay->was_drained = world->is_draining;
    stay->was_fresh |= !sighting->redelivered;
    if (stay->deliveries++ == 0 || sighting->epoch < stay->first_epoch)
        stay->first_epoch = sighting->epoch;
}

void checker_on_settlement(struct world *world, enum target target, size_t id,
                           enum settlement settlement)
{
    if (settlement == SETTLE_REQUEUE || world->tamper)
        return;
    struct letter_record *letter = letter_at(world, id);
    letter_stay(letter, target)->is_released = true;
    letter->is_consumed |= settlement == SETTLE_ACK || target != TARGET_REJECTING;
}

void checker_conclude(struct world *world)
{
    for (size_t id = 0; id < letter_count(world); id++) {
        struct letter_record *letter = letter_at(world, id);
        bool may_be_lost = false;
        for (enum target target = 0; target < TARGETS; target++)
            may_be_lost |= world->targets[target].may_lose && letter_stay(letter, target);
        REQUIRE(!letter->is_confirmed || letter->is_consumed || may_be_lost,
                "message %zu of %s was confirmed, and is lost", id, target_names[letter->target]);
        REQUIRE(!letter->is_refused || !letter->is_consumed || world->climate != CLIMATE_CALM,
                "message %zu was refused, and then delivered", id);
    }
}
