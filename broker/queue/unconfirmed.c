#include "broker/queue/unconfirmed.h"

struct entry {
    struct confirmer *confirmer; /* NULL once resolved */
    uint64_t tag, ticket;
    uint64_t seq; /* an entry without one repeats the one before, to keep the order */
    bool has_seq;
};

static size_t entry_count(const struct unconfirmed *unconfirmed)
{
    return BUFFER_COUNT(&unconfirmed->entries, struct entry);
}

static struct entry *entry_at(const struct unconfirmed *unconfirmed, size_t index)
{
    return BUFFER_ITEM(&unconfirmed->entries, struct entry, index);
}

static void resolve_first(struct unconfirmed *unconfirmed, bool accepted)
{
    struct entry entry = *entry_at(unconfirmed, 0);
    BUFFER_SHIFT(&unconfirmed->entries, struct entry);
    if (entry.confirmer)
        entry.confirmer->resolve(entry.confirmer, entry.tag, accepted);
}

static enum store_sync_state state_of(const struct unconfirmed *unconfirmed, uint64_t ticket)
{
    if (!unconfirmed->group)
        return store_sync_state(unconfirmed->store, ticket);
    return ticket <= group_committed(unconfirmed->group) ? STORE_SYNC_DONE : STORE_SYNC_PENDING;
}

static void await(struct unconfirmed *unconfirmed)
{
    if (unconfirmed->group)
        group_await_commit(unconfirmed->group, &unconfirmed->on_sync);
    else
        store_await_sync(unconfirmed->store, &unconfirmed->on_sync);
}

static void on_sync(struct task *task)
{
    struct unconfirmed *unconfirmed = CONTAINER_OF(task, struct unconfirmed, on_sync);
    while (entry_count(unconfirmed) > 0) {
        enum store_sync_state state = state_of(unconfirmed, entry_at(unconfirmed, 0)->ticket);
        if (state == STORE_SYNC_PENDING) {
            await(unconfirmed);
            return;
        }
        resolve_first(unconfirmed, state == STORE_SYNC_DONE);
    }
    buffer_free(&unconfirmed->entries);
}

void unconfirmed_init(struct unconfirmed *unconfirmed, const struct lane_owner *owner)
{
    *unconfirmed =
        (struct unconfirmed){.store = owner->store, .group = owner->group, .on_sync.run = on_sync};
}

void unconfirmed_free(struct unconfirmed *unconfirmed, bool deleted)
{
    task_cancel(&unconfirmed->on_sync);
    while (entry_count(unconfirmed) > 0)
        resolve_first(unconfirmed, deleted);
    buffer_free(&unconfirmed->entries);
}

enum publish_outcome unconfirmed_add(struct unconfirmed *unconfirmed, struct confirmer *confirmer,
                                     uint64_t tag, uint64_t seq)
{
    if (!confirmer)
        return PUBLISH_ACCEPTED;
    uint64_t ticket = unconfirmed->group ? group_request_commit(unconfirmed->group)
                                         : store_request_sync(unconfirmed->store);
    enum store_sync_state state = state_of(unconfirmed, ticket);
    if (state != STORE_SYNC_PENDING)
        return state == STORE_SYNC_DONE ? PUBLISH_ACCEPTED : PUBLISH_REFUSED;

    size_t count = entry_count(unconfirmed);
    bool has_seq = seq != UNCONFIRMED_NO_SEQ;
    if (!has_seq)
        seq = count > 0 ? entry_at(unconfirmed, count - 1)->seq : 0;
    *BUFFER_PUSH(&unconfirmed->entries, struct entry) =
        (struct entry){confirmer, tag, ticket, seq, has_seq};
    await(unconfirmed);
    return PUBLISH_PENDING;
}

void unconfirmed_release(struct unconfirmed *unconfirmed, uint64_t seq)
{
    size_t count = entry_count(unconfirmed);
    if (count == 0 || seq < entry_at(unconfirmed, 0)->seq || store_has_failed(unconfirmed->store))
        return;
    size_t low = 0;
    for (size_t high = count; low < high && entry_at(unconfirmed, low)->seq < seq;) {
        size_t middle = low + (high - low) / 2;
        if (entry_at(unconfirmed, middle)->seq < seq)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == count)
        return;
    struct entry *entry = entry_at(unconfirmed, low);
    if (entry->seq != seq || !entry->has_seq || !entry->confirmer)
        return;
    struct confirmer *confirmer = entry->confirmer;
    entry->confirmer = NULL;
    confirmer->resolve(confirmer, entry->tag, true);
    if (low == 0)
        BUFFER_SHIFT(&unconfirmed->entries, struct entry);
}
