/* wires.c: the links. Like TCP, one delivers in order for as long as it lasts, and each end finds
 * out in its own time that it has ended. A cut holds frames back, until silence closes the link. */
#include "world.h"

struct buffer *wires_output(struct fabric *fabric, uint64_t member)
{
    struct host *host = host_of_fabric(fabric);
    for (size_t i = 0; i < host->world->host_count; i++) {
        if (host->wires[i].end == END_OPEN && host->wires[i].member == member)
            return &host->wires[i].output;
    }
    return NULL;
}

void wires_close(struct host *host, struct host *other)
{
    struct wire *wire = &host->wires[other->index];
    bool was_open = wire->end == END_OPEN;
    wire->end = END_CLOSED;
    wire->is_reset = true;
    buffer_truncate(&wire->output, 0);
    if (!was_open || !host->replication)
        return;
    world_trace(host, "loses its link to %s", other->name);
    views_refresh(host, false);
    replication_on_link_lost(host->replication, wire->member);
    replication_on_members(host->replication);
}

static size_t frame_size_at(const struct buffer *frames, size_t offset)
{
    return sizeof(uint32_t) + load_u32(buffer_at(frames, offset));
}

static void lose_tail(const struct world *world, struct buffer *frames)
{
    size_t kept = 0;
    while (kept < buffer_len(frames) && !one_in(world, 4))
        kept += frame_size_at(frames, kept);
    buffer_truncate(frames, kept);
}

void wires_end(struct host *host, enum ending ending)
{
    if (ending == ENDING_STOP)
        wires_send(host);
    EACH_HOST (other, host->world) {
        struct wire *wire = &host->wires[other->index];
        if (wire->end == END_CLOSED)
            continue;
        wires_close(host, other);
        wire->is_reset = ending != ENDING_POWER_LOSS;
        if (ending != ENDING_STOP)
            lose_tail(host->world, &wire->in_flight);
    }
}

void wires_send(struct host *host)
{
    EACH_HOST (other, host->world) {
        struct wire *wire = &host->wires[other->index];
        if (wire->end != END_CLOSED && !lasts(host->world, wire->cut_until_ms))
            wire->heard_ms = host->world->now_ms;
        if (buffer_len(&wire->output) == 0)
            continue;
        buffer_append(&wire->in_flight, buffer_slice(&wire->output));
        buffer_truncate(&wire->output, 0);
        host->world->was_active = true;
    }
}

static void begin_opening(struct host *from, const struct host *to)
{
    struct wire *wire = &from->wires[to->index];
    wire->end = END_OPENING;
    wire->member = to->fabric.self;
    wire->boot = to->fabric.boot;
    wire->is_reset = false;
    wire->heard_ms = from->world->now_ms;
    buffer_truncate(&wire->in_flight, 0);
}

static void deliver_one(struct host *host, uint64_t member, struct buffer *frames)
{
    size_t size = frame_size_at(frames, 0);
    const uint8_t *frame = buffer_at(frames, sizeof(uint32_t));
    struct slice payload = slice_of(frame + 1, size - sizeof(uint32_t) - 1);
    world_trace(host, "gets frame %d of %zu bytes for %llx from member %d",
                frame[0] - FRAME_FIRST_OF_REPLICATION, size,
                (unsigned long long)load_u64(payload.data), (int)member);
    if (frame[0] == FRAME_BATCH)
        inspection_on_batch(host, reader_of(payload));
    REQUIRE(replication_on_frame(host->replication, member, frame[0], payload),
            "a frame of type %d was taken for malformed", frame[0] - FRAME_FIRST_OF_REPLICATION);
    buffer_consume(frames, size);
}

static void deliver_tampered(struct host *host, struct host *other, uint64_t member,
                             struct buffer *frames)
{
    struct buffer frame = {0};
    buffer_append(&frame,
                  slice_of(buffer_at(frames, sizeof(uint32_t)), load_u32(buffer_at(frames, 0))));
    buffer_consume(frames, frame_size_at(frames, 0));
    host->world->tamper(&frame);
    struct slice exact = unit_prefix(buffer_slice(&frame), buffer_len(&frame));
    if (!replication_on_frame(host->replication, member, exact.data[0], slice_from(exact, 1))) {
        buffer_truncate(frames, 0);
        wires_close(host, other);
    }
    slice_free(&exact);
    buffer_free(&frame);
}

static void receive_from(struct host *host, struct host *other)
{
    struct world *world = host->world;
    struct wire *out = &host->wires[other->index];
    struct wire *in = &other->wires[host->index];
    bool is_cut = lasts(world, in->cut_until_ms);
    if (out->end == END_CLOSED) {
        if (in->end == END_CLOSED && host_is_awake(other) && !is_cut &&
            !lasts(world, out->cut_until_ms) && one_in(world, 4)) {
            begin_opening(host, other);
            begin_opening(other, host);
        }
        return;
    }
    if (world->now_ms > in->heard_ms + host->silence_ms && one_in(world, 2)) {
        wires_close(host, other);
        return;
    }
    if (is_cut || (lasts(world, in->slow_until_ms) && !one_in(world, 24)))
        return;
    if (out->end == END_OPENING) {
        world_trace(host, "is linked to %s", other->name);
        out->end = END_OPEN;
        views_refresh(host, false);
        replication_on_members(host->replication);
    }
    world->was_active |= buffer_len(&in->in_flight) > 0;
    while (buffer_len(&in->in_flight) > 0 && !one_in(world, 8)) {
        if (world->tamper)
            deliver_tampered(host, other, out->member, &in->in_flight);
        else
            deliver_one(host, out->member, &in->in_flight);
    }
    if (in->is_reset && buffer_len(&in->in_flight) == 0)
        wires_close(host, other);
}

void wires_receive(struct host *host)
{
    EACH_HOST (other, host->world) {
        if (other != host)
            receive_from(host, other);
    }
}
