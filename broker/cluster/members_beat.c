/* members_beat.c: the heartbeats, which carry leases, revisions and alarms. */
#include "broker/cluster/members.h"
#include "lib/base/clock.h"

enum {
    IS_FIT = 1,
    HAS_MEMORY_ALARM = 2,
    HAS_DISK_ALARM = 4,
    IS_BEHIND = 8
};

void members_send_beats(struct members *members)
{
    const struct member *self = members_self(members);
    unsigned flags =
        members_is_fit(members, self) * IS_FIT | members_is_behind(members, self) * IS_BEHIND |
        members->has_memory_alarm * HAS_MEMORY_ALARM | members->has_disk_alarm * HAS_DISK_ALARM;
    ROSTER_EACH (member, &members->roster) {
        struct buffer *out = mesh_urgent_output(members->options.mesh, member->id);
        if (!out)
            continue;
        size_t start = mesh_frame_begin(out, MESH_BEAT);
        buffer_append_u64(out, clock_monotonic_ms());
        buffer_append_u64(out, member->sent_at_ms);
        buffer_append_u64(out, members->lease.applied);
        buffer_append_u64(out, members->lease.known);
        buffer_append_u64(out, members->lease.settled);
        buffer_append_u8(out, (uint8_t)flags);
        mesh_frame_end(out, start);
    }
}

bool members_on_beat(void *context, uint64_t id, uint8_t type G_GNUC_UNUSED, struct slice payload)
{
    struct members *members = context;
    struct reader reader = reader_of(payload);
    struct lease_beat beat;
    uint64_t sent_at_ms = read_u64(&reader);
    beat.echo_ms = read_u64(&reader);
    beat.applied = read_u64(&reader);
    beat.known = read_u64(&reader);
    beat.settled = read_u64(&reader);
    uint8_t flags = read_u8(&reader);
    struct member *member = roster_find(&members->roster, id);
    if (reader.failed || !member)
        return false;

    lease_note_beat(&members->lease, member, &beat);
    member->sent_at_ms = sent_at_ms;
    member->is_fit = flags & IS_FIT;
    member->is_behind = flags & IS_BEHIND;
    member->has_memory_alarm = flags & HAS_MEMORY_ALARM;
    member->has_disk_alarm = flags & HAS_DISK_ALARM;
    loop_defer(members->options.loop, &members->review);
    return true;
}
