/* spill.c: writes a spool's oldest messages that are only in memory to its last segment. */
#include "broker/store/internal.h"

#define SEGMENT_BYTES (8 * MIB)
#define SPILL_BYTES (2 * MIB)

struct spill {
    struct job job;
    struct spool *spool;
    struct disk *disk;
    struct segment_file file;
    struct buffer entries;
    bool succeeded;
    struct error error;
};

static void run_spill(struct job *job)
{
    struct spill *spill = CONTAINER_OF(job, struct spill, job);
    spill->succeeded = segment_append(spill->disk, &spill->file, &spill->entries, &spill->error);
}

static void note_spilled(struct spool *spool, struct segment *segment, const struct spill *spill)
{
    size_t count = BUFFER_COUNT(&spill->entries, struct segment_entry);
    struct range seqs = {spool->spooled_end,
                         BUFFER_ITEM(&spill->entries, struct segment_entry, count - 1)->seq + 1};
    residency_drop(spool, seqs);
    spool->spooled_end = segment->end_seq = seqs.end;
    segment->file.size = spill->file.size;
    segment->message_count += count;
    segment->takes_appends = segment->file.size < SEGMENT_BYTES;

    if (range_set_count(&spool->live, seqs) == count)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct segment_entry *entry = BUFFER_ITEM(&spill->entries, struct segment_entry, i);
        if (!spool_is_live(spool, entry->seq)) /* settled while it was being written */
            upkeep_note_settled(spool, range_of_one(entry->seq), entry->message->body_size);
    }
}

static void finish_spill(struct job *job)
{
    struct spill *spill = CONTAINER_OF(job, struct spill, job);
    struct spool *spool = spill->spool;
    struct segment *segment = segment_at(spool, segment_count(spool) - 1);
    if (spill->succeeded) {
        note_spilled(spool, segment, spill);
    } else {
        /* Whatever part was written stays past the recorded end, unread. */
        segment->takes_appends = false;
        upkeep_discard_if_unwritten(spool);
    }
    segment_entries_free(&spill->entries);
    paging_job_finished(spool, spill->succeeded ? NULL : &spill->error);
    g_free(spill);
}

static struct segment *segment_for_appending(struct spool *spool, uint64_t first_seq)
{
    size_t count = segment_count(spool);
    if (count > 0 && segment_at(spool, count - 1)->takes_appends)
        return segment_at(spool, count - 1);
    struct segment *segment = BUFFER_PUSH(&spool->segments, struct segment);
    uint64_t salt = spool->store->next_salt++;
    *segment = (struct segment){.file = {spool->key, first_seq, salt, 0, spool->durable},
                                .end_seq = first_seq};
    return segment;
}

/* False if there is nothing to write. */
bool spill_start(struct spool *spool)
{
    bool is_full = paging_wants_spill(spool);
    struct range rest = {spool->spooled_end, is_full ? spool->next_seq : spool->spill_end};
    struct buffer entries = {0};
    struct message *message;
    uint64_t seq;
    for (size_t bytes = 0;
         bytes < SPILL_BYTES && (message = message_map_next(&spool->resident, &rest, &seq));
         bytes += message_footprint(message)) {
        *BUFFER_PUSH(&entries, struct segment_entry) =
            (struct segment_entry){seq, message_ref(message)};
    }
    if (buffer_len(&entries) == 0) {
        spool->spill_end = 0;
        checkpoint_continue_spool(spool);
        return false;
    }

    uint64_t first_seq = BUFFER_ITEM(&entries, struct segment_entry, 0)->seq;
    struct spill *spill = g_new(struct spill, 1);
    *spill = (struct spill){.job = {run_spill, finish_spill},
                            .spool = spool,
                            .disk = spool->store->options.disk,
                            .file = segment_for_appending(spool, first_seq)->file,
                            .entries = entries};
    paging_job_started(spool, &spill->job, &spill->file);
    return true;
}
