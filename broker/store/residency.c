/* residency.c: accounts for the messages in memory, and keeps them under the store's limit. */
#include "broker/store/internal.h"

/* A shared message counts once, but its slot in each spool's map counts too. */
enum {
    ALLOCATOR_BYTES = 16,
    SLOT_BYTES = 8
};
enum {
    MAX_BUSY_SPOOLS = 16,
    VISITS_PER_TURN = 1024
};

static size_t cost_of(const struct message *message)
{
    return message_footprint(message) + ALLOCATOR_BYTES + SLOT_BYTES;
}

static size_t *account_of(struct spool *spool, uint64_t seq)
{
    return seq < spool->spooled_end ? &spool->cached_bytes : &spool->unspooled_bytes;
}

void residency_hold(struct spool *spool, uint64_t seq, struct message *message)
{
    struct store *store = spool->store;
    message_map_put(&spool->resident, seq, message_ref(message));
    *account_of(spool, seq) += cost_of(message);
    store->resident_bytes += message->holders++ == 0 ? cost_of(message) : SLOT_BYTES;
    if (!spool->among_resident.list) {
        task_schedule(&spool->among_resident, &store->resident);
        store->resident_spools++;
    }
}

static void release(struct spool *spool, uint64_t seq)
{
    struct message *message = message_map_remove(&spool->resident, seq);
    if (!message)
        return;
    *account_of(spool, seq) -= cost_of(message);
    spool->store->resident_bytes -= --message->holders == 0 ? cost_of(message) : SLOT_BYTES;
    message_unref(message);
}

void residency_drop(struct spool *spool, struct range seqs)
{
    uint64_t seq;
    if (seqs.end - seqs.first == 1) {
        release(spool, seqs.first);
    } else {
        while (message_map_next(&spool->resident, &seqs, &seq))
            release(spool, seq);
    }
    if (spool->unspooled_bytes + spool->cached_bytes == 0 && spool->among_resident.list) {
        task_cancel(&spool->among_resident);
        spool->store->resident_spools--;
    }
}

struct spool_usage spool_get_usage(struct spool *spool)
{
    return (struct spool_usage){
        .live_bytes = spool_live_bytes(spool),
        .resident_count = message_map_count(&spool->resident),
        .resident_bytes = spool->unspooled_bytes + spool->cached_bytes,
        .head = spool->ready.count ? message_map_get(&spool->resident, spool_head(spool)) : NULL};
}

/* Paging out starts before the limit, so that publishers seldom have to wait for it. */
static bool is_under_pressure(const struct store *store)
{
    return store->resident_bytes > store->options.memory_bytes / 4 * 3;
}

void residency_check(struct store *store)
{
    /* As output: by then consumers have had their chance at what was just read in. */
    if (G_UNLIKELY(is_under_pressure(store)))
        loop_defer_output(store->options.loop, &store->relieve_memory);
}

/* Goes round the spools, and empties those that hold more than a small share. */
void residency_relieve(struct task *task)
{
    struct store *store = CONTAINER_OF(task, struct store, relieve_memory);
    for (size_t visits = MIN(store->resident_spools, VISITS_PER_TURN);
         visits > 0 && is_under_pressure(store) && store->busy_spools < MAX_BUSY_SPOOLS; visits--) {
        struct task *place = TAILQ_FIRST(&store->resident);
        struct spool *spool = CONTAINER_OF(place, struct spool, among_resident);
        task_cancel(place);
        task_schedule(place, &store->resident);

        size_t small_share = store->resident_bytes / store->resident_spools / 2;
        if (spool->unspooled_bytes + spool->cached_bytes < small_share)
            continue;
        residency_drop(spool, (struct range){0, spool->spooled_end});
        spool->spill_end = spool->next_seq;
        paging_run(&spool->page);
    }
    store_wake(store, &store->congested);
}
