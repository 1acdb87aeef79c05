/* checkpoint.c: frees old journal files.
 *
 * Each spool with live messages moves those that only the old files protect: a few are written to
 * the journal again, more go to its segments, which are then synced. Then it writes a STATE record.
 * A checkpoint starts only when the newest file is half full, by which time a consumer that keeps
 * up has left nothing to move. */
#include "broker/store/internal.h"

#define MAX_FORWARDED_BYTES (64 * KIB)
#define BYTES_PER_TURN MIB
enum {
    MAX_UNFINISHED_SPOOLS = 32,
    SPOOLS_PER_TURN = 512,
    MAX_FILES_BEHIND = 3
};

struct segment_sync {
    struct job job;
    struct spool *spool;
    struct disk *disk;
    struct buffer paths; /* of struct file_path */
    uint64_t end_seq;
    bool succeeded;
    struct error error;
};

void checkpoint_track(struct spool *spool)
{
    if (spool->among_journaled.list)
        return;
    spool->checkpoint_number = spool->store->checkpoint.number;
    task_schedule(&spool->among_journaled, &spool->store->journaled);
}

static void write_state(struct spool *spool, struct range forwarded)
{
    struct store *store = spool->store;
    size_t before = journal_backlog(store->journal);
    struct record record = {.type = RECORD_ENQUEUE, .key = spool->key};
    while ((record.message = message_map_next(&spool->resident, &forwarded, &record.seqs.first)))
        journal_append(store->journal, &record);
    spool_write_state(spool);
    store->checkpoint.written_bytes += journal_backlog(store->journal) - before;
}

static void finish_spool(struct spool *spool)
{
    struct store *store = spool->store;
    spool->checkpoint_step = CHECKPOINT_NONE;
    store->checkpoint.unfinished_spools--;
    loop_defer(store->options.loop, &store->checkpoint.advance);
}

static void run_sync(struct job *job)
{
    struct segment_sync *sync = CONTAINER_OF(job, struct segment_sync, job);
    for (size_t i = 0; i < BUFFER_COUNT(&sync->paths, struct file_path); i++) {
        const char *path = BUFFER_ITEM(&sync->paths, struct file_path, i)->text;
        /* A file that has gone meanwhile held nothing live. */
        if (!sync->disk->sync(sync->disk, path, &sync->error) && sync->error.os_code != ENOENT)
            return;
    }
    sync->succeeded = sync->disk->sync(sync->disk, SEGMENT_DIRECTORY, &sync->error);
}

static void finish_sync(struct job *job)
{
    struct segment_sync *sync = CONTAINER_OF(job, struct segment_sync, job);
    struct spool *spool = sync->spool;
    bool is_wanted = !spool->deleted && !spool->store->stopped;
    if (sync->succeeded && is_wanted) {
        spool->synced_end = sync->end_seq;
        write_state(spool, (struct range){0});
    } else if (!sync->succeeded && !lacked_descriptor(&sync->error)) {
        journal_fail(spool->store->journal, &sync->error);
    } else if (is_wanted) {
        spool->checkpoint_step = CHECKPOINT_SPILLING; /* the review tries again */
        task_schedule(&spool->review, &spool->store->awaiting_tick);
    }
    buffer_free(&sync->paths);
    g_free(sync);
    if (spool->checkpoint_step == CHECKPOINT_SYNCING)
        finish_spool(spool);
    spool_free_if_done(spool);
}

static void start_sync(struct spool *spool)
{
    struct segment_sync *sync = g_new(struct segment_sync, 1);
    *sync = (struct segment_sync){.job = {run_sync, finish_sync},
                                  .spool = spool,
                                  .disk = spool->store->options.disk,
                                  .end_seq = spool->spooled_end};
    for (size_t i = segment_count(spool); i > 0; i--) {
        const struct segment *segment = segment_at(spool, i - 1);
        if (segment->end_seq <= spool->synced_end)
            break;
        *BUFFER_PUSH(&sync->paths, struct file_path) = segment_path(&segment->file);
    }
    spool->checkpoint_step = CHECKPOINT_SYNCING;
    worker_submit(spool->store->options.spool_worker, &sync->job);
}

/* Called whenever a spool that is spilling for the checkpoint may have got further. */
void checkpoint_continue_spool(struct spool *spool)
{
    if (spool->checkpoint_step != CHECKPOINT_SPILLING)
        return;
    if (spool->deleted || spool->store->stopped)
        finish_spool(spool);
    else if (!range_set_overlaps(&spool->live,
                                 (struct range){spool->spooled_end, spool->checkpoint_end}))
        start_sync(spool);
}

static bool is_small(struct spool *spool, struct range seqs)
{
    size_t bytes = 0;
    const struct message *message;
    uint64_t seq;
    while (bytes <= MAX_FORWARDED_BYTES &&
           (message = message_map_next(&spool->resident, &seqs, &seq)))
        bytes += message_footprint(message);
    return bytes <= MAX_FORWARDED_BYTES;
}

static void start_spool(struct spool *spool)
{
    struct checkpoint *checkpoint = &spool->store->checkpoint;
    task_cancel(&spool->among_journaled);
    if (spool->live.count == 0)
        return;
    checkpoint_track(spool);

    bool appended_lately = spool->append_generation >= checkpoint->generation;
    uint64_t end = appended_lately ? spool->generation_first_seq : spool->next_seq;
    struct range unsynced = {spool->synced_end, MIN(spool->spooled_end, end)};
    struct range unspooled = {spool->spooled_end, end};
    if (!range_set_overlaps(&spool->live, unsynced) && is_small(spool, unspooled)) {
        write_state(spool, unspooled);
        return;
    }
    checkpoint->unfinished_spools++;
    spool->checkpoint_step = CHECKPOINT_SPILLING;
    spool->checkpoint_end = end;
    spool->spill_end = MAX(spool->spill_end, end);
    checkpoint_continue_spool(spool);
    paging_schedule(spool);
}

/* Spools move to the end of the list as they are visited. */
static struct spool *next_unvisited(const struct store *store)
{
    struct task *place = TAILQ_FIRST(&store->journaled);
    struct spool *spool = place ? CONTAINER_OF(place, struct spool, among_journaled) : NULL;
    return spool && spool->checkpoint_number != store->checkpoint.number ? spool : NULL;
}

void checkpoint_advance(struct task *task)
{
    struct store *store = CONTAINER_OF(task, struct store, checkpoint.advance);
    struct checkpoint *checkpoint = &store->checkpoint;
    if (!checkpoint->running || store->stopped)
        return;

    uint64_t turn_limit = checkpoint->written_bytes + BYTES_PER_TURN;
    struct spool *spool;
    for (size_t visits = 0; (spool = next_unvisited(store)); visits++) {
        if (checkpoint->unfinished_spools >= MAX_UNFINISHED_SPOOLS)
            return;
        if (checkpoint->written_bytes > turn_limit) {
            /* Or what it writes would pile up in memory. */
            store_request_sync(store);
            store_await_sync(store, task);
            return;
        }
        if (visits == SPOOLS_PER_TURN) {
            loop_yield(store->options.loop, task);
            return;
        }
        start_spool(spool);
    }
    if (checkpoint->unfinished_spools > 0)
        return;
    checkpoint->running = false;
    checkpoint->last_written_bytes = checkpoint->written_bytes;
    journal_release_before(store->journal, checkpoint->generation);
}

/* Grows with what a checkpoint itself writes, so that this stays a fraction of all writes. */
static uint64_t bytes_between_checkpoints(const struct store *store)
{
    return store->options.journal_file_bytes / 2 * 3 + 3 * store->checkpoint.last_written_bytes;
}

void checkpoint_consider(struct store *store)
{
    struct checkpoint *checkpoint = &store->checkpoint;
    if (checkpoint->running || journal_has_failed(store->journal) ||
        !journal_has_old_files(store->journal) ||
        (!checkpoint->is_wanted &&
         journal_needed_bytes(store->journal) < bytes_between_checkpoints(store)))
        return;
    checkpoint->is_wanted = false;
    checkpoint->running = true;
    checkpoint->number++;
    checkpoint->generation = journal_generation(store->journal);
    checkpoint->written_bytes = 0;
    loop_defer(store->options.loop, &checkpoint->advance);
}

/* Publishers wait for a slow checkpoint, which bounds the journal and so the time to restart. */
bool checkpoint_is_behind(const struct store *store)
{
    const struct checkpoint *checkpoint = &store->checkpoint;
    return checkpoint->running && journal_needed_bytes(store->journal) >
                                      bytes_between_checkpoints(store) + checkpoint->written_bytes +
                                          MAX_FILES_BEHIND * store->options.journal_file_bytes;
}
