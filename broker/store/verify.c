/* verify.c: reads segments before anybody wants their messages. An offline check reads them all at
 * once. A node with replicas scrubs them, after each start and then daily: a mirror never reads its
 * own, and damage has to be found while another replica can still make up for it. */
#include "broker/store/internal.h"

#define CHUNK_BYTES MIB
enum {
    TICKS_PER_SEGMENT = 250 / STORE_TICK_MS,
    TICKS_PER_PASS = 24 * 3600 * (1000 / STORE_TICK_MS),
    FAILURES_BEFORE_GIVING_UP = 12
};

struct verification {
    struct job job;
    struct spool *spool;
    struct disk *disk;
    struct segment_file file; /* of size 0 if no file is left to hold them */
    struct range seqs;
    bool skips_bad_blocks, succeeded;
    struct range_set intact;
    struct error error;
};

static void run_verification(struct job *job)
{
    struct verification *work = CONTAINER_OF(job, struct verification, job);
    struct bad_blocks bad = {0};
    work->succeeded = true;
    for (struct segment_mark mark = {0}; work->succeeded && mark.offset < work->file.size;) {
        struct buffer entries = {0};
        work->succeeded =
            segment_read(work->disk, &work->file, &mark, work->seqs.first, CHUNK_BYTES, &entries,
                         work->skips_bad_blocks ? &bad : NULL, &work->error);
        for (size_t i = 0; i < BUFFER_COUNT(&entries, struct segment_entry); i++)
            range_set_add(&work->intact,
                          range_of_one(BUFFER_ITEM(&entries, struct segment_entry, i)->seq));
        segment_entries_free(&entries);
    }
}

/* Of the first segment with a live message from that number on. False if there is none. */
static bool prepare(struct verification *work, struct spool *spool, uint64_t from_seq)
{
    struct range run;
    if (!range_set_next(&spool->live, &(struct range){from_seq, spool->spooled_end}, &run))
        return false;
    const struct segment *segment = upkeep_find_segment(spool, run.first);
    *work =
        (struct verification){.spool = spool,
                              .disk = spool->store->options.disk,
                              .file = segment ? segment->file : (struct segment_file){.size = 0},
                              .seqs = {run.first, segment ? segment->end_seq : spool->spooled_end}};
    return true;
}

static void drop_what_is_lost(struct verification *work)
{
    struct spool *spool = work->spool;
    struct range rest = work->seqs;
    for (uint64_t seq; message_map_next(&spool->resident, &rest, &seq);)
        range_set_add(&work->intact, range_of_one(seq));
    rest = work->seqs;
    for (struct range run; range_set_next_not_in(&spool->live, &work->intact, &rest, &run);)
        spool_drop_lost(spool, run);
}

bool store_verify_segments(struct store *store, struct error *error)
{
    GHashTableIter spools;
    struct spool *spool;
    g_hash_table_iter_init(&spools, store->spools);
    while (g_hash_table_iter_next(&spools, NULL, (gpointer *)&spool)) {
        for (struct verification work = {0}; prepare(&work, spool, work.seqs.end);) {
            work.skips_bad_blocks = true;
            run_verification(&work.job);
            if (work.succeeded)
                drop_what_is_lost(&work);
            range_set_free(&work.intact);
            if (!work.succeeded) {
                *error = work.error;
                return false;
            }
        }
    }
    return true;
}

static void finish_scrubbing(struct job *job)
{
    struct verification *work = CONTAINER_OF(job, struct verification, job);
    struct spool *spool = work->spool;
    struct scrub *scrub = &spool->store->scrub;
    scrub->is_busy = false;
    scrub->failures = work->succeeded ? 0 : scrub->failures + 1;
    if (work->succeeded && !spool->deleted && !spool->store->stopped) {
        scrub->next_seq = work->seqs.end;
        drop_what_is_lost(work);
    }
    spool_tell_watcher(spool);
    range_set_free(&work->intact);
    paging_job_finished(spool, work->succeeded ? NULL : &work->error);
    g_free(work);
}

static void begin_pass(struct store *store)
{
    GHashTableIter spools;
    struct spool *spool;
    g_hash_table_iter_init(&spools, store->spools);
    while (g_hash_table_iter_next(&spools, NULL, (gpointer *)&spool)) {
        if (spool->durable &&
            range_set_overlaps(&spool->live, (struct range){0, spool->spooled_end}))
            *BUFFER_PUSH(&store->scrub.keys, struct spool_key) = spool->key;
    }
    store->scrub.next_pass_tick = store->tick + TICKS_PER_PASS;
}

void verify_scrub_if_due(struct store *store)
{
    struct scrub *scrub = &store->scrub;
    if (!store->options.holds_replicas || scrub->is_busy || store->tick % TICKS_PER_SEGMENT != 0)
        return;
    if (buffer_len(&scrub->keys) == 0 && store->tick >= scrub->next_pass_tick)
        begin_pass(store);
    while (buffer_len(&scrub->keys) > 0) {
        struct spool *spool = spool_find(store, *BUFFER_ITEM(&scrub->keys, struct spool_key, 0));
        struct verification work;
        if (spool && spool->busy)
            return;
        if (spool && prepare(&work, spool, scrub->next_seq)) {
            work.job = (struct job){run_verification, finish_scrubbing};
            work.skips_bad_blocks = scrub->failures >= FAILURES_BEFORE_GIVING_UP;
            scrub->is_busy = true;
            struct verification *started = g_memdup2(&work, sizeof(work));
            paging_job_started(spool, &started->job, &started->file);
            return;
        }
        BUFFER_SHIFT(&scrub->keys, struct spool_key);
        scrub->next_seq = scrub->failures = 0;
    }
}
