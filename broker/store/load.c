/* load.c: reads a chunk of a spool's messages back from a segment. */
#include "broker/store/internal.h"

#define LARGEST_CHUNK_BYTES (512 * KIB)
#define SMALLEST_CHUNK_BYTES (16 * KIB)
#define MAX_CACHED_BYTES (4 * MIB)

/* Giving up costs messages, so a disk gets this long to come back. */
enum {
    UNREADABLE_TICKS = 3000 / STORE_TICK_MS
};

struct load {
    struct job job;
    struct spool *spool;
    struct disk *disk;
    struct segment_file file;
    struct range seqs; /* from the wanted message; afterwards, all that the job has looked at */
    struct segment_mark mark;
    size_t chunk_bytes;
    bool skips_bad_blocks;
    struct buffer marks, entries;
    bool succeeded;
    struct error error;
};

static void run_load(struct job *job)
{
    struct load *load = CONTAINER_OF(job, struct load, job);
    struct segment_mark *mark = &load->mark;
    struct bad_blocks bad = {0};
    load->succeeded = true;
    while (load->succeeded && mark->offset < load->file.size && mark->seq <= load->seqs.first) {
        load->succeeded =
            segment_read(load->disk, &load->file, mark, load->seqs.first, load->chunk_bytes,
                         &load->entries, load->skips_bad_blocks ? &bad : NULL, &load->error);
        *BUFFER_PUSH(&load->marks, struct segment_mark) = *mark;
    }
    if (mark->offset < load->file.size)
        load->seqs.end = MIN(load->seqs.end, mark->seq);
}

/* The last place known to be at or before seq. */
static struct segment_mark mark_before(const struct segment *segment, uint64_t seq)
{
    for (size_t i = BUFFER_COUNT(&segment->marks, struct segment_mark); i > 0; i--) {
        const struct segment_mark *mark = BUFFER_ITEM(&segment->marks, struct segment_mark, i - 1);
        if (mark->seq <= seq)
            return *mark;
    }
    return (struct segment_mark){0};
}

static void keep_new_marks(struct segment *segment, const struct buffer *marks)
{
    for (size_t i = 0; i < BUFFER_COUNT(marks, struct segment_mark); i++) {
        const struct segment_mark *mark = BUFFER_ITEM(marks, struct segment_mark, i);
        if (mark->offset > mark_before(segment, NO_SEQ).offset)
            *BUFFER_PUSH(&segment->marks, struct segment_mark) = *mark;
    }
}

/* Messages that consumers hold go first: they are seldom needed again. */
static void trim_cache(struct spool *spool)
{
    if (spool->cached_bytes > MAX_CACHED_BYTES && spool->ready.count > 0)
        residency_drop(spool, (struct range){0, MIN(spool_head(spool), spool->spooled_end)});
    if (spool->cached_bytes > MAX_CACHED_BYTES)
        residency_drop(spool, (struct range){0, spool->spooled_end});
}

static void note_loaded(struct spool *spool, const struct load *load)
{
    trim_cache(spool);
    uint64_t expected = load->seqs.first;
    for (size_t i = 0; i < BUFFER_COUNT(&load->entries, struct segment_entry); i++) {
        const struct segment_entry *entry = BUFFER_ITEM(&load->entries, struct segment_entry, i);
        if (entry->seq >= load->seqs.end)
            break;
        if (entry->seq > expected)
            spool_drop_lost(spool, (struct range){expected, entry->seq});
        expected = entry->seq + 1;
        if (spool_is_live(spool, entry->seq) && !message_map_get(&spool->resident, entry->seq))
            residency_hold(spool, entry->seq, entry->message);
    }
    spool_drop_lost(spool, (struct range){expected, load->seqs.end});
    spool->loaded = load->seqs;
    spool->reads_ahead = false;
}

static void count_unreadable_ticks(struct spool *spool, const struct load *load)
{
    if (load->succeeded) {
        spool->unreadable_ticks = 0;
    } else if (load->error.os_code == EIO && spool->last_unreadable_tick != spool->store->tick) {
        spool->unreadable_ticks++;
        spool->last_unreadable_tick = spool->store->tick;
    }
}

static void finish_load(struct job *job)
{
    struct load *load = CONTAINER_OF(job, struct load, job);
    struct spool *spool = load->spool;
    if (load->succeeded && !spool->deleted && !spool->store->stopped) {
        keep_new_marks(upkeep_find_segment(spool, load->seqs.first), &load->marks);
        note_loaded(spool, load);
        spool_tell_watcher(spool);
    }
    count_unreadable_ticks(spool, load);
    buffer_free(&load->marks);
    segment_entries_free(&load->entries);
    paging_job_finished(spool, load->succeeded ? NULL : &load->error);
    g_free(load);
}

/* Smaller when many spools share the memory. */
static size_t chunk_size(const struct spool *spool)
{
    const struct store *store = spool->store;
    size_t share = store->options.memory_bytes / (store->resident_spools + store->busy_spools + 1);
    size_t largest = spool->lazy ? LARGEST_CHUNK_BYTES / 4 : LARGEST_CHUNK_BYTES;
    return CLAMP(share / 8, SMALLEST_CHUNK_BYTES, largest);
}

void load_start(struct spool *spool, uint64_t seq)
{
    const struct segment *segment = upkeep_find_segment(spool, seq);
    if (!segment || segment->file.first_seq > seq) {
        uint64_t end = segment ? segment->file.first_seq : spool->spooled_end;
        spool_drop_lost(spool, (struct range){seq, end});
        spool_tell_watcher(spool);
        return;
    }
    struct load *load = g_new(struct load, 1);
    *load = (struct load){.job = {run_load, finish_load},
                          .spool = spool,
                          .disk = spool->store->options.disk,
                          .file = segment->file,
                          .seqs = {seq, segment->end_seq},
                          .mark = mark_before(segment, seq),
                          .chunk_bytes = chunk_size(spool),
                          .skips_bad_blocks = spool->unreadable_ticks >= UNREADABLE_TICKS};
    paging_job_started(spool, &load->job, &load->file);
}
