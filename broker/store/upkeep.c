/* upkeep.c: keeps disk use in proportion to live data. A segment with nothing live is removed, and
 * one that a few stragglers keep alive is rewritten with only them. */
#include "broker/store/internal.h"

#include "broker/store/removal.h"

#define SMALLEST_COMPACTED_BYTES (64 * KIB)

/* A segment that consumers are still working through will be gone soon anyway. */
enum {
    QUIET_TICKS = 1000 / STORE_TICK_MS
};

struct compaction {
    struct job job;
    struct spool *spool;
    struct disk *disk;
    struct segment_file file;
    struct range_set keep;
    bool succeeded;
    struct error error;
};

/* The segment that holds seq, or else the next one. */
struct segment *upkeep_find_segment(const struct spool *spool, uint64_t seq)
{
    size_t low = 0;
    size_t high = segment_count(spool);
    if (high > 0 && seq < segment_at(spool, 0)->end_seq)
        return segment_at(spool, 0);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (segment_at(spool, middle)->end_seq <= seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low < segment_count(spool) ? segment_at(spool, low) : NULL;
}

void upkeep_note_settled(struct spool *spool, struct range seqs, uint64_t body_bytes)
{
    struct store *store = spool->store;
    struct segment *segment;
    while (seqs.first < seqs.end && (segment = upkeep_find_segment(spool, seqs.first)) &&
           segment->file.first_seq < seqs.end) {
        segment->settled_bytes += body_bytes;
        segment->needs_review = true;
        segment->changed_batch = spool->durable ? journal_latest(store->journal) : 0;
        segment->changed_tick = store->tick;
        seqs.first = segment->end_seq;
    }
    task_schedule(&spool->review, &store->awaiting_tick);
}

static void run_compaction(struct job *job)
{
    struct compaction *compaction = CONTAINER_OF(job, struct compaction, job);
    compaction->succeeded =
        segment_compact(compaction->disk, &compaction->file, &compaction->keep, &compaction->error);
}

static void finish_compaction(struct job *job)
{
    struct compaction *compaction = CONTAINER_OF(job, struct compaction, job);
    struct segment *segment = upkeep_find_segment(compaction->spool, compaction->file.first_seq);
    if (compaction->succeeded) {
        segment->file = compaction->file;
        segment->message_count = compaction->keep.count;
        segment->settled_bytes = 0;
        buffer_free(&segment->marks);
    } else if (compaction->error.os_code != ENOENT) {
        segment->needs_review = true;
        segment->changed_tick = compaction->spool->store->tick;
    }
    range_set_free(&compaction->keep);
    paging_job_finished(compaction->spool, compaction->succeeded ? NULL : &compaction->error);
    g_free(compaction);
}

static void start_compaction(struct spool *spool, struct segment *segment)
{
    struct compaction *compaction = g_new(struct compaction, 1);
    *compaction = (struct compaction){.job = {run_compaction, finish_compaction},
                                      .spool = spool,
                                      .disk = spool->store->options.disk,
                                      .file = segment->file};
    for (struct range rest = segment_seqs(segment), run; range_set_next(&spool->live, &rest, &run);)
        range_set_add(&compaction->keep, run);
    segment->takes_appends = false;
    paging_job_started(spool, &compaction->job, &compaction->file);
}

static bool is_mostly_dead(const struct spool *spool, const struct segment *segment)
{
    return segment->file.size >= SMALLEST_COMPACTED_BYTES &&
           (segment->settled_bytes * 2 >= segment->file.size ||
            range_set_count(&spool->live, segment_seqs(segment)) * 2 <= segment->message_count);
}

static void remove_segment_file(const struct spool *spool, struct segment *segment)
{
    const struct store_options *options = &spool->store->options;
    remove_in_background(options->spool_worker, options->disk, segment_path(&segment->file));
    buffer_free(&segment->marks);
}

void upkeep_discard_if_unwritten(struct spool *spool)
{
    struct segment *last = segment_at(spool, segment_count(spool) - 1);
    if (last->message_count > 0)
        return;
    remove_segment_file(spool, last);
    buffer_truncate(&spool->segments, buffer_len(&spool->segments) - sizeof(*last));
}

/* Returns whether the segment stays. Nothing leaves a file until the journal has recorded it as
 * settled; otherwise a crash would make it look lost. */
static bool review_segment(struct spool *spool, struct segment *segment)
{
    struct store *store = spool->store;
    if (!segment->needs_review)
        return true;
    bool is_dead = !range_set_overlaps(&spool->live, segment_seqs(segment));
    if (segment->changed_batch > journal_synced(store->journal)) {
        if (is_dead)
            journal_urge(store->journal, segment->changed_batch);
        return true;
    }
    if (is_dead) {
        /* Jobs find their segment again when they finish, so none may vanish under them. */
        if (spool->busy && segment->file.first_seq == spool->busy_segment)
            return true;
        remove_segment_file(spool, segment);
        return false;
    }
    if (!spool->busy && store->tick >= segment->changed_tick + QUIET_TICKS) {
        segment->needs_review = false;
        if (is_mostly_dead(spool, segment))
            start_compaction(spool, segment);
    }
    return true;
}

void upkeep_review(struct task *task)
{
    struct spool *spool = CONTAINER_OF(task, struct spool, review);
    size_t kept = 0;
    for (size_t i = 0; i < segment_count(spool); i++) {
        struct segment *segment = segment_at(spool, i);
        if (spool->store->stopped || review_segment(spool, segment)) {
            if (segment->needs_review)
                task_schedule(task, &spool->store->awaiting_tick);
            *segment_at(spool, kept++) = *segment;
        }
    }
    buffer_truncate(&spool->segments, kept * sizeof(struct segment));

    if (spool->failing) {
        spool->may_retry = true;
        spool_tell_watcher(spool);
        paging_run(&spool->page);
    }
    checkpoint_continue_spool(spool);
    spool_free_if_done(spool);
}
