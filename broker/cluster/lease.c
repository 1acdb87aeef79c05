#include "broker/cluster/lease.h"

struct unsettled {
    uint64_t revision, due_ms;
};

void lease_free(struct lease *lease)
{
    buffer_free(&lease->unsettled);
}

void lease_note_applied(struct lease *lease, uint64_t applied, uint64_t change, uint64_t now_ms)
{
    lease->applied = applied;
    if (change <= lease->newest_noted)
        return;
    lease->newest_noted = change;
    lease->known = MAX(lease->known, change);
    *BUFFER_PUSH(&lease->unsettled, struct unsettled) =
        (struct unsettled){change, now_ms + LEASE_LONGEST_WAIT_MS};
}

void lease_note_beat(struct lease *lease, struct member *member, const struct lease_beat *beat)
{
    member->applied = beat->applied;
    member->known = beat->known;
    lease->known = MAX(lease->known, beat->known);
    lease->settled = MAX(lease->settled, MIN(beat->settled, lease->applied));
    if (lease->applied >= lease->known)
        member->granted_at_ms = MAX(member->granted_at_ms, beat->echo_ms);
}

/* A member that reads that it is gone routes only once it has put that right, and read that too. */
static bool is_excused(const struct lease *lease, const struct member *member)
{
    return member->is_self || member->record.state == MEMBER_STOPPED ||
           (member->record.state == MEMBER_GONE && member->revision <= lease->settled);
}

static bool is_known_to_majority(const struct roster *roster, uint64_t revision)
{
    size_t count = 0;
    ROSTER_EACH (member, roster)
        count += member->is_self || !member_is_running(member) || member->known >= revision;
    return 2 * count > roster->count;
}

static bool is_applied_by_all(const struct lease *lease, const struct roster *roster,
                              uint64_t revision)
{
    ROSTER_EACH (member, roster) {
        if (member->applied < revision && !is_excused(lease, member))
            return false;
    }
    return true;
}

void lease_settle(struct lease *lease, const struct roster *roster, uint64_t now_ms)
{
    struct buffer *list = &lease->unsettled;
    while (buffer_len(list)) {
        const struct unsettled *first = BUFFER_ITEM(list, struct unsettled, 0);
        if (first->revision > lease->settled && now_ms < first->due_ms &&
            !is_applied_by_all(lease, roster, first->revision))
            break;
        lease->settled = MAX(lease->settled, first->revision);
        BUFFER_SHIFT(list, struct unsettled);
    }
    if (!buffer_len(list))
        lease->settled = MAX(lease->settled, lease->applied);

    for (size_t i = 0; i < BUFFER_COUNT(list, struct unsettled); i++) {
        struct unsettled *change = BUFFER_ITEM(list, struct unsettled, i);
        uint64_t lapsed_ms = now_ms + LEASE_MS + LEASE_MARGIN_MS;
        if (lapsed_ms < change->due_ms && is_known_to_majority(roster, change->revision))
            change->due_ms = lapsed_ms;
    }
}

uint64_t lease_end_ms(const struct roster *roster, uint64_t etcd_ms)
{
    if (roster->count == 1)
        return UINT64_MAX;
    uint64_t start_ms = etcd_ms;
    ROSTER_EACH (candidate, roster) {
        size_t grants = 0;
        ROSTER_EACH (member, roster)
            grants += member->is_self || member->granted_at_ms >= candidate->granted_at_ms;
        if (2 * grants > roster->count)
            start_ms = MAX(start_ms, candidate->granted_at_ms);
    }
    return start_ms ? start_ms + LEASE_MS : 0;
}
