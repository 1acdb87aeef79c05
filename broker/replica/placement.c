#include "broker/replica/placement.h"

void placement_encode(struct buffer *out, const struct placement *placement)
{
    buffer_append_u64(out, placement->epoch);
    buffer_append_u64(out, placement->version);
    buffer_append_u64(out, placement->leader);
    buffer_append_u64(out, placement->boot);
    buffer_append_u8(out, placement->count);
    for (size_t i = 0; i < placement->count; i++) {
        buffer_append_u64(out, placement->members[i]);
        buffer_append_u8(out, placement->states[i]);
    }
    buffer_append_u8(out, placement->ordered_count);
    buffer_append_u64(out, placement->leaving);
    if (placement->verdict)
        buffer_append_u8(out, placement->verdict);
}

bool placement_decode(struct slice bytes, struct placement *placement)
{
    struct reader reader = reader_of(bytes);
    *placement = (struct placement){.epoch = read_u64(&reader)};
    placement->version = read_u64(&reader);
    placement->leader = read_u64(&reader);
    placement->boot = read_u64(&reader);
    for (size_t count = read_u8(&reader); count > 0; count--) {
        uint64_t member = read_u64(&reader);
        uint8_t state = read_u8(&reader);
        placement_set(placement, member, MIN(state, REPLICA_IN_SYNC));
    }
    placement->ordered_count = read_u8(&reader);
    placement->leaving = read_u64(&reader);
    placement->verdict = reader.rest.len > 0 ? read_u8(&reader) : VERDICT_NONE;
    return reader_finished(&reader) && placement->epoch < EPOCH_LIMIT &&
           placement_is_in_sync(placement, placement->leader);
}

bool placement_is_newer(const struct placement *placement, const struct placement *than)
{
    return placement->epoch != than->epoch ? placement->epoch > than->epoch
                                           : placement->version > than->version;
}

bool placement_equal(const struct placement *a, const struct placement *b)
{
    return a->epoch == b->epoch && a->version == b->version && a->count == b->count &&
           memcmp(a->states, b->states, a->count) == 0 &&
           memcmp(a->members, b->members, a->count * sizeof(a->members[0])) == 0;
}

/* The count if it is absent. */
static size_t index_of(const struct placement *placement, uint64_t member)
{
    size_t index = 0;
    while (index < placement->count && placement->members[index] != member)
        index++;
    return index;
}

bool placement_has(const struct placement *placement, uint64_t member)
{
    return index_of(placement, member) < placement->count;
}

bool placement_is_in_sync(const struct placement *placement, uint64_t member)
{
    size_t index = index_of(placement, member);
    return index < placement->count && placement->states[index] == REPLICA_IN_SYNC;
}

void placement_set(struct placement *placement, uint64_t member, enum replica_state state)
{
    size_t index = index_of(placement, member);
    if (index == MOST_REPLICAS)
        return;
    placement->count += index == placement->count;
    placement->members[index] = member;
    placement->states[index] = (uint8_t)state;
}

void placement_remove(struct placement *placement, uint64_t member)
{
    size_t index = index_of(placement, member);
    if (index == placement->count)
        return;
    if (member == placement->leaving)
        placement->leaving = 0;
    for (placement->count--; index < placement->count; index++) {
        placement->members[index] = placement->members[index + 1];
        placement->states[index] = placement->states[index + 1];
    }
}

static size_t count_from(const struct placement *placement, enum replica_state lowest)
{
    size_t count = 0;
    for (size_t i = 0; i < placement->count; i++)
        count += placement->states[i] >= lowest;
    return count;
}

size_t placement_minimum(const struct placement *placement, bool needs_majority)
{
    size_t counted = count_from(placement, REPLICA_BEHIND);
    return needs_majority ? counted / 2 + 1 : (counted + 1) / 2;
}

bool placement_has_minimum(const struct placement *placement, bool needs_majority)
{
    return count_from(placement, REPLICA_IN_SYNC) >= placement_minimum(placement, needs_majority);
}

void placement_demote(struct placement *placement, uint64_t member, bool needs_majority)
{
    if (placement_is_in_sync(placement, member) &&
        count_from(placement, REPLICA_IN_SYNC) > placement_minimum(placement, needs_majority))
        placement_set(placement, member, REPLICA_BEHIND);
}

void placement_pass_lead(struct placement *placement, uint64_t leader, uint64_t boot)
{
    placement->epoch++;
    placement->leader = leader;
    placement->boot = boot;
}
