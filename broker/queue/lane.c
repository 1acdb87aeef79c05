#include "broker/queue/lane.h"

static void attach(struct lane *lane, const struct lane_owner *owner, struct spool *spool,
                   bool durable)
{
    lane->spools[durable] = spool;
    spool_watch(spool, owner->on_loaded);
    spool_set_lazy(spool, owner->lazy);
    if (!owner->is_private)
        spool_hide_until_committed(spool);
}

struct spool *lane_spool_for(struct lane *lane, const struct lane_owner *owner, uint64_t number,
                             const struct message *message)
{
    bool durable = lane_owner_stores(owner, message);
    if (G_UNLIKELY(!lane->spools[durable])) {
        struct spool_key key = {owner->id, number << 1 | durable};
        attach(lane, owner,
               owner->group ? group_open_spool(owner->group, key.lane)
                            : spool_new(owner->store, key, durable),
               durable);
    }
    return lane->spools[durable];
}

uint64_t lane_number_of(const struct spool *recovered)
{
    return spool_lane(recovered) >> 1;
}

void lane_adopt(struct lane *lane, const struct lane_owner *owner, struct spool *recovered)
{
    attach(lane, owner, recovered, true);
}

void lane_follow_owner(struct lane *lane, const struct lane_owner *owner)
{
    for (size_t i = 0; i < G_N_ELEMENTS(lane->spools); i++) {
        if (lane->spools[i])
            spool_set_lazy(lane->spools[i], owner->lazy);
    }
}

void lane_delete(struct lane *lane)
{
    for (size_t i = 0; i < G_N_ELEMENTS(lane->spools); i++)
        g_clear_pointer(&lane->spools[i], spool_delete);
}

static uint64_t sum(const struct lane *lane, uint64_t (*measure)(const struct spool *))
{
    return (lane->spools[false] ? measure(lane->spools[false]) : 0) +
           (lane->spools[true] ? measure(lane->spools[true]) : 0);
}

uint64_t lane_ready_count(const struct lane *lane)
{
    return sum(lane, spool_ready_count);
}

uint64_t lane_ready_bytes(const struct lane *lane)
{
    return sum(lane, spool_ready_bytes);
}

uint64_t lane_live_count(const struct lane *lane)
{
    return sum(lane, spool_live_count);
}

uint64_t lane_hidden_count(const struct lane *lane)
{
    return sum(lane, spool_hidden_count);
}

uint64_t lane_hidden_bytes(const struct lane *lane)
{
    return sum(lane, spool_hidden_bytes);
}

void lane_add_storage(const struct lane *lane, struct queue_storage *storage)
{
    bool has_head = false;
    for (size_t durable = 0; durable < G_N_ELEMENTS(lane->spools); durable++) {
        struct spool *spool = lane->spools[durable];
        if (!spool)
            continue;
        const struct spool_usage usage = spool_get_usage(spool);
        storage->persistent += durable ? spool_live_count(spool) : 0;
        storage->persistent_bytes += durable ? usage.live_bytes : 0;
        storage->resident += usage.resident_count;
        storage->memory_bytes += usage.resident_bytes;
        if (spool_ready_count(spool) == 0)
            continue;
        if (!has_head || !usage.head ||
            (storage->head && usage.head->received_ms < storage->head->received_ms))
            storage->head = usage.head;
        has_head = true;
    }
}

uint64_t lane_purge(struct lane *lane)
{
    uint64_t count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(lane->spools); i++)
        count += lane->spools[i] ? spool_purge(lane->spools[i]) : 0;
    return count;
}

static struct message *peek_spool(struct spool *spool, struct spool **chosen)
{
    *chosen = spool;
    return spool_get(spool, spool_head(spool));
}

/* False while it is being read from disk. */
static bool know_head(struct lane *lane, bool durable)
{
    uint64_t seq = spool_head(lane->spools[durable]);
    if (lane->heads[durable].end_seq == seq + 1)
        return true;
    const struct message *message = spool_get(lane->spools[durable], seq);
    if (message)
        lane->heads[durable] = (struct lane_head){seq + 1, message->serial};
    return message != NULL;
}

struct message *lane_peek(struct lane *lane, struct spool **spool)
{
    struct spool *transient = lane->spools[false];
    struct spool *durable = lane->spools[true];
    if (!durable || spool_ready_count(durable) == 0)
        return peek_spool(transient, spool);
    /* Serial numbers start again with the node, but then so do transient messages. */
    if (!transient || spool_ready_count(transient) == 0 ||
        spool_was_recovered(durable, spool_head(durable)))
        return peek_spool(durable, spool);

    bool knows_transient = know_head(lane, false);
    if (!know_head(lane, true) || !knows_transient)
        return NULL;
    return peek_spool(lane->spools[lane->heads[true].serial < lane->heads[false].serial], spool);
}
