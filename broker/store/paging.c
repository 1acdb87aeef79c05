/* paging.c: decides what a spool's one disk job should be next. */
#include "broker/store/internal.h"

#include "lib/base/log.h"

/* A consumer that keeps up never makes its queue touch a segment. Once a backlog is on disk, new
 * messages have a long wait ahead, and are held only to be written in large pieces. */
#define FLOWING_TAIL_BYTES (12 * MIB)
#define BACKLOG_TAIL_BYTES MIB
#define LAZY_TAIL_BYTES (256 * KIB)
#define SPILL_LAG_BYTES (4 * MIB)
enum {
    /* However large, so few may only be on their way through. The limit on memory still holds. */
    FLOWING_MESSAGES = 4,
    TICKS_BETWEEN_COMPLAINTS = 10000 / STORE_TICK_MS
};

bool paging_wants_spill(const struct spool *spool)
{
    if (G_LIKELY(spool->unspooled_bytes <= LAZY_TAIL_BYTES))
        return false;
    if (spool->lazy)
        return true;
    if (spool->live.count <= FLOWING_MESSAGES)
        return false;
    bool has_backlog = spool->ready.count > 0 && spool_head(spool) < spool->spooled_end;
    return spool->unspooled_bytes > (has_backlog ? BACKLOG_TAIL_BYTES : FLOWING_TAIL_BYTES);
}

bool paging_is_behind(const struct spool *spool)
{
    return spool->unspooled_bytes > FLOWING_TAIL_BYTES + SPILL_LAG_BYTES &&
           paging_wants_spill(spool);
}

void paging_schedule(struct spool *spool)
{
    /* As output: consumers may yet take what would be spilled. */
    if (!spool->busy)
        loop_defer_output(spool->store->options.loop, &spool->page);
}

static bool needs_loading(struct spool *spool, uint64_t seq)
{
    return seq < spool->spooled_end && spool_is_live(spool, seq) &&
           !message_map_get(&spool->resident, seq);
}

static bool start_wanted_load(struct spool *spool)
{
    uint64_t seq = spool->wanted_seq;
    if (seq == NO_SEQ)
        return false;
    spool->wanted_seq = NO_SEQ;
    if (needs_loading(spool, seq)) {
        load_start(spool, seq);
        return true;
    }
    spool_tell_watcher(spool);
    return false;
}

static bool start_load_for_copy(struct spool *spool)
{
    uint64_t seq = spool->copied_seq;
    spool->copied_seq = NO_SEQ;
    if (needs_loading(spool, seq))
        load_start(spool, seq);
    if (!spool->busy)
        store_wake(spool->store, &spool->copy_waiters);
    return spool->busy;
}

static void start_read_ahead(struct spool *spool)
{
    struct range rest = {spool->loaded.end, spool->spooled_end};
    struct range next;
    if (spool->reads_ahead && range_set_next(&spool->ready, &rest, &next) &&
        needs_loading(spool, next.first))
        load_start(spool, next.first);
}

void paging_run(struct task *task)
{
    struct spool *spool = CONTAINER_OF(task, struct spool, page);
    if (spool->busy || spool->deleted || spool->store->stopped || start_wanted_load(spool))
        return;
    /* After a failure, only a load that someone waits for goes ahead of the next tick. */
    if (spool->failing && !spool->may_retry)
        return;
    bool spill_is_urgent = paging_is_behind(spool) || spool->spill_end > spool->spooled_end;
    if (spill_is_urgent && spill_start(spool))
        return;
    if (spool->copied_seq != NO_SEQ && start_load_for_copy(spool))
        return;
    /* Otherwise reads go first, so that a flood slows its publisher rather than the consumers. */
    start_read_ahead(spool);
    if (!spool->busy && paging_wants_spill(spool))
        spill_start(spool);
}

void paging_job_started(struct spool *spool, struct job *job, const struct segment_file *file)
{
    spool->busy_segment = file->first_seq;
    spool->busy = true;
    spool->store->busy_spools++;
    worker_submit(spool->store->options.spool_worker, job);
}

/* Call it last: it may free a deleted spool. */
void paging_job_finished(struct spool *spool, const struct error *failure)
{
    struct store *store = spool->store;
    spool->busy = false;
    store->busy_spools--;
    if (failure) {
        if (store->tick >= store->next_complaint_tick) {
            log_error("%s; will keep trying", failure->text);
            store->next_complaint_tick = store->tick + TICKS_BETWEEN_COMPLAINTS;
        }
        task_schedule(&spool->review, &store->awaiting_tick);
    }
    spool->failing = failure != NULL;
    spool->may_retry = false;

    if (!spool->deleted)
        paging_schedule(spool);
    checkpoint_continue_spool(spool);
    residency_check(store);
    store_wake(store, &store->congested);
    store_wake(store, &spool->copy_waiters);
    spool_free_if_done(spool);
}
