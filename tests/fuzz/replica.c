/* replica.c: a member whose replication frames are wrong. It may do harm to messages, as any member
 * can, but none to another node's memory, and may neither stop nor hang that.
 *
 * The simulated cluster supplies real frames, with tokens that count. The first piece's kind picks
 * the schedule. Each other one waits for a frame of the type in its kind, and is: how many of them
 * to let pass, what to add to the type, what to add to the length, an offset, and bytes to
 * exclusive-or from there on. */
#include "fuzz.h"

#include "../unit/simulation/world.h"

enum {
    FRAME_TYPES = FRAME_DELIVER - FRAME_READY + 1,
    ROUNDS = 120
};

struct forgery {
    unsigned type, passing;
    struct reader rest;
};
static GArray *forgeries;

static void forge(struct buffer *frame, struct reader rest)
{
    uint8_t *type = buffer_at(frame, 0);
    *type = FRAME_READY + (*type - FRAME_READY + read_u8(&rest)) % FRAME_TYPES;
    ssize_t growth = (ssize_t)(int8_t)read_u8(&rest);
    if (growth > 0)
        memset(buffer_extend(frame, (size_t)growth), 0, (size_t)growth);
    else
        buffer_truncate(frame, (size_t)MAX(1, (ssize_t)buffer_len(frame) + growth));
    for (size_t at = 1 + read_u8(&rest); at < buffer_len(frame) && rest.rest.len > 0; at++)
        *buffer_at(frame, at) ^= read_u8(&rest);
}

static void tamper(struct buffer *frame)
{
    for (guint i = 0; i < forgeries->len; i++) {
        struct forgery *forgery = &g_array_index(forgeries, struct forgery, i);
        if (forgery->type == *buffer_at(frame, 0) && forgery->passing-- == 0)
            forge(frame, forgery->rest);
    }
}

static void make_forgeries(GPtrArray *seeds)
{
    definitions_prepare();
    for (unsigned type = 0; type < FRAME_TYPES; type++) {
        struct buffer input = {0};
        piece_add(&input, type, (struct slice){0});
        for (uint8_t i = 0; i < 4; i++)
            piece_add(&input, type, slice_of((uint8_t[]){i, 0, 0, 15 + i * 8, 1, 0, 0, 1}, 8));
        seed_take(seeds, &input);
    }
}

static void run_replica(struct slice input)
{
    struct reader reader = reader_of(input);
    struct piece_of_input piece;
    piece_next(&reader, &piece);
    struct world *world = world_new(piece.kind);
    world->targets[piece.kind % TARGET_DEAD].is_used = true;
    world->targets[TARGET_DEAD].is_used = world->targets[TARGET_REJECTING].is_used;
    world->targets[TARGET_DUE].is_used = world->targets[TARGET_DELAYS].is_used;
    EACH_TARGET (target, world)
        world->targets[target].has_readers = target != TARGET_DELAYS;
    world->largest_body = 64;
    world->tamper = tamper;
    forgeries = g_array_new(FALSE, FALSE, sizeof(struct forgery));
    while (piece_next(&reader, &piece)) {
        struct forgery forgery = {FRAME_READY + piece.kind % FRAME_TYPES, 0,
                                  reader_of(piece.bytes)};
        forgery.passing = read_u8(&forgery.rest) % 16;
        g_array_append_val(forgeries, forgery);
    }

    while (inspection_why_unlinked(world))
        world_run_round(world);
    definitions_declare(world->hosts);
    for (unsigned round = 0; round < ROUNDS; round++) {
        world->is_publishing = round % 30 > 5;
        if (round == ROUNDS / 2) /* for a change of leader, and a copy */
            host_end(any_host(world), ENDING_CRASH);
        world_run_round(world);
    }
    world_free(world);
    g_array_unref(forgeries);
}

const struct fuzz_target replica_target = {"replica", make_forgeries, run_replica, 60, true};
