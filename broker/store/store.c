#include "broker/store/internal.h"

#include "lib/base/random.h"

static guint hash_spool_key(gconstpointer pointer)
{
    const struct spool_key *key = pointer;
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return (guint)(((key->owner * golden_ratio + key->lane) * golden_ratio) >> 32);
}

static gboolean spool_keys_equal(gconstpointer a, gconstpointer b)
{
    return spool_key_equal(*(const struct spool_key *)a, *(const struct spool_key *)b);
}

void store_wake(struct store *store, struct task_list *waiters)
{
    loop_defer_all(store->options.loop, waiters);
}

/* So that their owners can still cancel them once the list has been freed. */
void store_forget(struct task_list *waiters)
{
    while (!TAILQ_EMPTY(waiters))
        task_cancel(TAILQ_FIRST(waiters));
}

static void on_journal_progress(struct task *task)
{
    struct store *store = CONTAINER_OF(task, struct store, on_journal_progress);
    store_wake(store, &store->sync_waiters);
    store_wake(store, &store->congested);
    checkpoint_consider(store);
}

struct store *store_open(const struct store_options *options, struct error *error)
{
    struct store *store = g_new(struct store, 1);
    *store = (struct store){.options = *options,
                            .spools = g_hash_table_new(hash_spool_key, spool_keys_equal),
                            .copies = g_hash_table_new(NULL, NULL),
                            .next_salt = random_u64() / 2,
                            .relieve_memory.run = residency_relieve,
                            .checkpoint.advance.run = checkpoint_advance,
                            .on_journal_progress.run = on_journal_progress};
    TAILQ_INIT(&store->resident);
    TAILQ_INIT(&store->journaled);
    TAILQ_INIT(&store->sync_waiters);
    TAILQ_INIT(&store->congested);
    TAILQ_INIT(&store->awaiting_tick);
    if (!recovery_run(store, error)) {
        store_free(store);
        return NULL;
    }
    return store;
}

void store_each_recovered(struct store *store, store_recovered *claim, void *context)
{
    GList *spools = g_hash_table_get_values(store->spools);
    for (const GList *item = spools; item; item = item->next) {
        if (item->data == store->damage_mark)
            continue;
        if (spool_live_count(item->data) > 0)
            claim(context, item->data);
        else
            spool_delete(item->data);
    }
    g_list_free(spools);
}

struct spool *store_mark_damage(struct store *store, uint64_t owner)
{
    struct spool_key key = {owner, DAMAGE_LANE};
    struct spool *mark = spool_find(store, key);
    if (!mark)
        mark = spool_new(store, key, true);
    if (mark->live.count == 0) {
        struct message *empty = message_new(&(struct message_parts){0});
        spool_append(mark, empty);
        message_unref(empty);
    }
    return mark;
}

bool store_was_stopped_cleanly(const struct store *store)
{
    return store->was_stopped_cleanly;
}

bool store_was_damaged(const struct store *store)
{
    return store->damage_mark;
}

void store_assume_damage(struct store *store)
{
    store->damage_mark = store_mark_damage(store, 0);
}

void store_forget_damage(struct store *store)
{
    g_clear_pointer(&store->damage_mark, spool_delete);
}

void store_note_copy(struct store *store, uint64_t owner, uint16_t copy)
{
    gpointer key = GSIZE_TO_POINTER(owner);
    if (copy > GPOINTER_TO_UINT(g_hash_table_lookup(store->copies, key)))
        g_hash_table_insert(store->copies, key, GUINT_TO_POINTER(copy));
}

void store_tick(struct store *store)
{
    if (store->stopped)
        return;
    store->tick++;
    journal_tick(store->journal);
    checkpoint_consider(store);
    residency_check(store);
    verify_scrub_if_due(store);
    store_wake(store, &store->awaiting_tick);
    store_wake(store, &store->congested);
}

void store_stop(struct store *store)
{
    struct task *place;
    TAILQ_FOREACH (place, &store->journaled, link) {
        struct spool *spool = CONTAINER_OF(place, struct spool, among_journaled);
        if (spool->live.count > 0)
            spool_write_state(spool);
    }
    journal_append(store->journal, &(struct record){.type = RECORD_STOPPED});
    journal_finish(store->journal);
    store->stopped = true;
}

void store_free(struct store *store)
{
    GList *spools = g_hash_table_get_values(store->spools);
    g_list_free_full(spools, (GDestroyNotify)spool_free);
    g_hash_table_destroy(store->spools);
    g_hash_table_destroy(store->copies);
    /* What is left waits only to have its files removed, which the next start will do. */
    struct task *review;
    while ((review = TAILQ_FIRST(&store->awaiting_tick)))
        spool_free(CONTAINER_OF(review, struct spool, review));

    buffer_free(&store->scrub.keys);
    store_forget(&store->sync_waiters);
    task_cancel(&store->relieve_memory);
    task_cancel(&store->checkpoint.advance);
    task_cancel(&store->on_journal_progress);
    if (store->journal)
        journal_free(store->journal);
    g_free(store);
}

uint64_t store_request_sync(struct store *store)
{
    journal_flush(store->journal);
    return journal_latest(store->journal);
}

enum store_sync_state store_sync_state(const struct store *store, uint64_t ticket)
{
    if (ticket <= journal_synced(store->journal))
        return STORE_SYNC_DONE;
    return store_has_failed(store) ? STORE_SYNC_FAILED : STORE_SYNC_PENDING;
}

void store_await_sync(struct store *store, struct task *task)
{
    if (store_has_failed(store))
        loop_defer(store->options.loop, task);
    else
        task_schedule(task, &store->sync_waiters);
}

bool store_has_failed(const struct store *store)
{
    return journal_has_failed(store->journal);
}

uint64_t store_current_write(const struct store *store)
{
    return journal_writing(store->journal);
}

uint64_t store_resident_bytes(const struct store *store)
{
    return store->resident_bytes;
}

void store_set_memory_limit(struct store *store, uint64_t bytes)
{
    store->options.memory_bytes = bytes;
    residency_check(store);
}
