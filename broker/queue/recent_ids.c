#include "broker/queue/recent_ids.h"

#include "lib/base/hash.h"

/* Two ids with the same 128 keyed bits are too unlikely to matter; with 64, a busy queue would drop
 * an innocent message about once a year. */
struct fingerprint {
    uint64_t low, high;
};

/* A ring of entries, oldest first, chained into buckets. Its size is fixed, so it never pauses to
 * grow, and its pages cost nothing until they are used. */
struct entry {
    struct fingerprint fingerprint;
    uint64_t seq; /* in the spool, if stored */
    uint32_t next;
    uint8_t id_size;
    bool stored;
};

struct recent_ids {
    struct lane_owner owner;
    struct lane lane;
    struct task load;
    size_t window;
    uint64_t added;
    struct entry *entries;
    uint32_t *buckets; /* like `next`, an entry's index plus one, or 0 */
};

static struct fingerprint fingerprint_of(struct slice id)
{
    uint64_t low = hash_keyed(id, 0);
    uint8_t salted[1 + UINT8_MAX] = {1};
    slice_put(salted + 1, id);
    return (struct fingerprint){low, hash_keyed(slice_of(salted, 1 + id.len), 0)};
}

static uint32_t *bucket_of(const struct recent_ids *ids, struct fingerprint fingerprint)
{
    return &ids->buckets[fingerprint.low % ids->window];
}

static void forget(struct recent_ids *ids, const struct entry *entry)
{
    uint32_t *link = bucket_of(ids, entry->fingerprint);
    while (&ids->entries[*link - 1] != entry)
        link = &ids->entries[*link - 1].next;
    *link = entry->next;
    if (entry->stored)
        spool_settle(ids->lane.spools[true], (struct spool_receipt){entry->seq, entry->id_size});
}

static struct entry *remember(struct recent_ids *ids, struct slice id)
{
    size_t index = ids->added % ids->window;
    struct entry *entry = &ids->entries[index];
    if (ids->added++ >= ids->window)
        forget(ids, entry);
    *entry = (struct entry){.fingerprint = fingerprint_of(id), .id_size = (uint8_t)id.len};
    uint32_t *bucket = bucket_of(ids, entry->fingerprint);
    entry->next = *bucket;
    *bucket = (uint32_t)index + 1;
    return entry;
}

/* Stored ids are messages that stay taken until they leave the window. */
static void load(struct task *task)
{
    struct recent_ids *ids = CONTAINER_OF(task, struct recent_ids, load);
    struct spool *spool;
    const struct message *stored;
    while (recent_ids_is_loading(ids) && (stored = lane_peek(&ids->lane, &spool))) {
        uint64_t seq = spool_take(spool, stored).seq;
        struct entry *entry = remember(ids, message_body(stored));
        entry->seq = seq;
        entry->stored = true;
    }
}

struct recent_ids *recent_ids_new(const struct lane_owner *queue, size_t window)
{
    struct recent_ids *ids = g_new(struct recent_ids, 1);
    *ids = (struct recent_ids){.owner = *queue,
                               .load.run = load,
                               .window = window,
                               .entries = g_new(struct entry, window),
                               .buckets = g_new0(uint32_t, window)};
    ids->owner.stores_all = ids->owner.lazy = ids->owner.is_private = true;
    ids->owner.on_loaded = &ids->load;
    return ids;
}

void recent_ids_free(struct recent_ids *ids, bool delete_stored)
{
    if (delete_stored)
        lane_delete(&ids->lane);
    task_cancel(&ids->load);
    g_free(ids->entries);
    g_free(ids->buckets);
    g_free(ids);
}

void recent_ids_adopt(struct recent_ids *ids, struct spool *recovered)
{
    lane_adopt(&ids->lane, &ids->owner, recovered);
    load(&ids->load);
}

bool recent_ids_is_loading(const struct recent_ids *ids)
{
    return lane_ready_count(&ids->lane) > 0;
}

bool recent_ids_contains(const struct recent_ids *ids, struct slice id)
{
    struct fingerprint wanted = fingerprint_of(id);
    for (uint32_t link = *bucket_of(ids, wanted); link; link = ids->entries[link - 1].next) {
        struct fingerprint held = ids->entries[link - 1].fingerprint;
        if (held.low == wanted.low && held.high == wanted.high)
            return true;
    }
    return false;
}

void recent_ids_add(struct recent_ids *ids, struct slice id, bool stored)
{
    if (!stored) {
        remember(ids, id);
        return;
    }
    struct message *message = message_new(&(struct message_parts){.body = id});
    spool_append(lane_spool_for(&ids->lane, &ids->owner, LANE_MESSAGE_IDS, message), message);
    message_unref(message);
    load(&ids->load);
}
