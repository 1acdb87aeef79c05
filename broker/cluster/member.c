#include "broker/cluster/member.h"

enum {
    IS_DISC = 1,
    IS_DRAINING = 2,
    IS_DOUBTED = 4
};

void member_record_append(struct buffer *out, const struct member_record *record)
{
    buffer_append_u64(out, record->boot);
    buffer_append_u8(out, (uint8_t)record->state);
    buffer_append_u8(out, (uint8_t)(record->is_disc * IS_DISC | record->is_draining * IS_DRAINING |
                                    record->is_doubted * IS_DOUBTED));
    buffer_append_short_string(out, slice_of_string(record->name));
    buffer_append_short_string(out, slice_of_string(record->host));
    buffer_append_u16(out, record->port);
    buffer_append_u16(out, record->management_port);
    buffer_append_u32(out, record->clients);
    buffer_append_u8(out, record->lost_count);
    for (size_t i = 0; i < record->lost_count; i++)
        buffer_append_u64(out, record->lost[i]);
    buffer_append_u64(out, record->seal);
    buffer_append_u64(out, record->run);
}

/* A later release may add to the end. */
bool member_record_parse(struct slice bytes, struct member_record *record)
{
    struct reader reader = reader_of(bytes);
    *record = (struct member_record){.boot = read_u64(&reader)};
    record->state = read_u8(&reader);
    uint8_t flags = read_u8(&reader);
    record->is_disc = flags & IS_DISC;
    record->is_draining = flags & IS_DRAINING;
    record->is_doubted = flags & IS_DOUBTED;
    slice_put((uint8_t *)record->name, read_short_string(&reader));
    slice_put((uint8_t *)record->host, read_short_string(&reader));
    record->port = read_u16(&reader);
    record->management_port = read_u16(&reader);
    record->clients = read_u32(&reader);
    record->lost_count = read_u8(&reader);
    if (record->lost_count > MOST_MEMBERS)
        return false;
    for (size_t i = 0; i < record->lost_count; i++)
        record->lost[i] = read_u64(&reader);
    record->seal = read_u64(&reader);
    record->run = reader.rest.len > 0 ? read_u64(&reader) : 0;
    return !reader.failed && record->state <= MEMBER_GONE;
}

bool member_has_lost(const struct member *witness, const struct member *absent)
{
    for (size_t i = 0; i < witness->record.lost_count; i++) {
        if (witness->record.lost[i] == absent->record.boot)
            return member_is_running(witness) && member_is_running(absent);
    }
    return false;
}

struct member *roster_find(struct roster *roster, uint64_t id)
{
    ROSTER_EACH (member, roster) {
        if (member->id == id)
            return member;
    }
    return NULL;
}

struct member *roster_add(struct roster *roster, uint64_t id)
{
    if (roster->count == MOST_MEMBERS)
        return NULL;
    struct member *place = &roster->items[roster->count++];
    for (; place > roster->items && place[-1].id > id; place--)
        *place = place[-1];
    *place = (struct member){.id = id};
    return place;
}

void roster_remove(struct roster *roster, struct member *member)
{
    roster->count--;
    memmove(member, member + 1, (size_t)(roster->items + roster->count - member) * sizeof(*member));
}

struct member *roster_find_namesake(struct roster *roster, uint64_t id, const char *name)
{
    ROSTER_EACH (member, roster) {
        if (member->id != id && g_str_equal(member->record.name, name))
            return member;
    }
    return NULL;
}

bool roster_has_other_disc(const struct roster *roster, uint64_t id)
{
    ROSTER_EACH (member, roster) {
        if (member->id != id && member->record.is_disc)
            return true;
    }
    return false;
}
