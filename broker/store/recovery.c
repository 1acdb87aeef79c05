/* recovery.c: rebuilds the spools at start-up, from the journal and the names of the segment files.
 * Segments are not read, unless the journal is damaged and has lost a spool's STATE record. */
#include "broker/store/internal.h"

#include "broker/store/journal_replay.h"
#include "broker/store/removal.h"
#include "lib/base/log.h"
#include "lib/base/order.h"

#include <stdlib.h>

#define SALVAGE_CHUNK_BYTES MIB

struct recovery {
    struct store *store;
    struct buffer files; /* of struct segment_file */
    bool stopped_cleanly, refused;
    size_t damages, noticed_damages;
    GHashTable *unbroken; /* the spools that have had a new message since the latest damage */
    GHashTable *settled;  /* from each spool that has no STATE yet to its struct range_set */
    struct spool *recent;
    struct error *error;
};

static void free_range_set(gpointer set)
{
    range_set_free(set);
    g_free(set);
}

static struct spool *spool_for(struct recovery *recovery, struct spool_key key)
{
    if (recovery->recent && spool_key_equal(recovery->recent->key, key))
        return recovery->recent;
    struct spool *spool = spool_find(recovery->store, key);
    if (!spool) {
        spool = spool_new(recovery->store, key, true);
        g_hash_table_insert(recovery->settled, spool, g_new0(struct range_set, 1));
    }
    return recovery->recent = spool;
}

/* A lone node numbers a spool's messages without gaps, so the next record shows how many fell into
 * the damage. They count as live, and are reported unless a later record settles them. */
static void note_gap(struct recovery *recovery, struct spool *spool, const struct record *record)
{
    if (recovery->noticed_damages != recovery->damages)
        g_hash_table_remove_all(recovery->unbroken);
    recovery->noticed_damages = recovery->damages;
    struct range gap = {spool->next_seq, record->seqs.first};
    if (record->type == RECORD_STATE || gap.first > gap.end ||
        g_hash_table_contains(recovery->unbroken, spool))
        return;
    if (record->type == RECORD_ENQUEUE)
        g_hash_table_add(recovery->unbroken, spool);
    if (spool->live.count == 0) /* it may have been deleted and made anew, with higher numbers */
        return;
    range_set_add(&spool->live, gap);
    range_set_add(&spool->ready, gap);
    spool->next_seq = gap.end;
}

static void replay_record(void *context, const struct record *record)
{
    struct recovery *recovery = context;
    recovery->stopped_cleanly = record->type == RECORD_STOPPED;
    if (record->type == RECORD_STARTED || record->type == RECORD_STOPPED)
        return;

    struct spool *spool = spool_for(recovery, record->key);
    if (G_UNLIKELY(recovery->damages > 0) && !recovery->store->options.holds_replicas)
        note_gap(recovery, spool, record);
    spool_apply(spool, record);
    if (record->type == RECORD_STATE) {
        g_hash_table_remove(recovery->settled, spool);
    } else if (record->type == RECORD_SETTLE) {
        struct range_set *settled = g_hash_table_lookup(recovery->settled, spool);
        if (settled)
            range_set_add(settled, record->seqs);
    }
}

static void note_file(void *context, const char *name, uint64_t size)
{
    struct recovery *recovery = context;
    struct segment_file file;
    if (segment_parse_name(name, size, &file))
        *BUFFER_PUSH(&recovery->files, struct segment_file) = file;
    else if (!file_name_check_version(name, recovery->error))
        recovery->refused = true;
}

/* A file whose first write failed may outlive its removal. It sorts before the one that replaced
 * it, and so is left with no sequence numbers. */
static int compare_segments(const void *a, const void *b)
{
    const struct segment_file *left = a;
    const struct segment_file *right = b;
    if (left->first_seq != right->first_seq)
        return order_u64(left->first_seq, right->first_seq);
    return order_u64(left->salt, right->salt);
}

/* Takes as live whatever the file holds that the journal does not show as settled. Some of that may
 * have been acknowledged, but a repeat is better than a loss. Without `settled`, an older STATE
 * record says what is live, and the file only supplies the contents. */
static bool salvage(struct recovery *recovery, struct spool *spool, const struct segment_file *file,
                    const struct range_set *settled)
{
    struct disk *disk = recovery->store->options.disk;
    struct buffer entries = {0};
    struct segment_mark mark = {0};
    bool readable = disk->sync(disk, segment_path(file).text, recovery->error);
    while (readable && mark.offset < file->size)
        readable = segment_read(disk, file, &mark, 0, SALVAGE_CHUNK_BYTES, &entries,
                                &(struct bad_blocks){0}, recovery->error);

    for (size_t i = 0; i < BUFFER_COUNT(&entries, struct segment_entry); i++) {
        const struct segment_entry *entry = BUFFER_ITEM(&entries, struct segment_entry, i);
        struct range seqs = range_of_one(entry->seq);
        /* The file may be torn, so it is trusted only up to the journal's first message. */
        struct range before = {0, seqs.end};
        uint64_t seq;
        if (message_map_next(&spool->resident, &before, &seq))
            break;
        if (settled && !range_set_overlaps(settled, seqs) && range_set_add(&spool->live, seqs)) {
            range_set_add(&spool->ready, seqs);
            spool->ready_bytes += entry->message->body_size;
        }
        spool->spooled_end = spool->synced_end = MAX(spool->spooled_end, seqs.end);
        spool->next_seq = MAX(spool->next_seq, seqs.end);
    }
    segment_entries_free(&entries);
    return readable;
}

/* The total in a SETTLE record includes the messages that salvage() is about to count. */
static void count_resident_only(gpointer key, gpointer settled G_GNUC_UNUSED,
                                gpointer unused G_GNUC_UNUSED)
{
    struct spool *spool = key;
    struct range rest = RANGE_ALL;
    const struct message *message;
    uint64_t seq;
    spool->ready_bytes = 0;
    while ((message = message_map_next(&spool->resident, &rest, &seq)))
        spool->ready_bytes += message->body_size;
}

static bool lacks_contents(struct spool *spool)
{
    struct range rest = {spool->spooled_end, spool->next_seq};
    struct range run;
    return range_set_next(&spool->live, &rest, &run) &&
           !message_map_get(&spool->resident, run.first);
}

static bool salvage_spools(struct recovery *recovery)
{
    g_hash_table_foreach(recovery->settled, count_resident_only, NULL);
    for (size_t i = 0; i < BUFFER_COUNT(&recovery->files, struct segment_file); i++) {
        const struct segment_file *file = BUFFER_ITEM(&recovery->files, struct segment_file, i);
        if (!file->durable)
            continue;
        struct spool *spool = spool_for(recovery, file->key);
        const struct range_set *settled = g_hash_table_lookup(recovery->settled, spool);
        if ((settled || lacks_contents(spool)) && !salvage(recovery, spool, file, settled))
            return false;
    }
    return true;
}

/* A file that starts past the STATE record holds nothing that the journal lacks. It must be gone
 * for good before its sequence numbers are spilled again. */
static bool attach_segments(struct recovery *recovery)
{
    const struct store_options *options = &recovery->store->options;
    struct disk *disk = options->disk;
    for (size_t i = 0; i < BUFFER_COUNT(&recovery->files, struct segment_file); i++) {
        const struct segment_file *file = BUFFER_ITEM(&recovery->files, struct segment_file, i);
        struct spool *spool = spool_find(recovery->store, file->key);
        if (!file->durable) {
            remove_in_background(options->spool_worker, disk, segment_path(file));
        } else if (spool && file->first_seq < spool->spooled_end) {
            if (segment_count(spool) > 0)
                segment_at(spool, segment_count(spool) - 1)->end_seq = file->first_seq;
            *BUFFER_PUSH(&spool->segments, struct segment) =
                (struct segment){.file = *file, .end_seq = spool->spooled_end};
        } else if (!disk->remove(disk, segment_path(file).text, recovery->error)) {
            return false;
        }
    }
    return disk->sync(disk, SEGMENT_DIRECTORY, recovery->error);
}

static void drop_messages_without_contents(struct spool *spool)
{
    struct range rest = {spool->spooled_end, spool->next_seq};
    uint64_t expected = rest.first;
    uint64_t seq;
    while (message_map_next(&spool->resident, &rest, &seq)) {
        if (seq > expected)
            spool_drop_lost(spool, (struct range){expected, seq});
        expected = seq + 1;
    }
    spool_drop_lost(spool, (struct range){expected, spool->next_seq});
}

static void resume_spool(const struct recovery *recovery, struct spool *spool)
{
    spool->store->seq_floor = MAX(spool->store->seq_floor, spool->next_seq);
    store_note_copy(spool->store, spool->key.owner, (uint16_t)(spool->key.lane >> COPY_SHIFT));
    spool->recovered_end = spool->next_seq;
    if (!recovery->stopped_cleanly || recovery->damages > 0)
        spool->delivered_end = spool->next_seq;
    spool->inherited_end = spool->delivered_end;
    drop_messages_without_contents(spool);
    spool_doubt_bytes(spool);

    for (size_t i = 0; i < segment_count(spool); i++) {
        struct segment *segment = segment_at(spool, i);
        segment->message_count = segment->end_seq - segment->file.first_seq;
        segment->needs_review = true;
    }
    if (segment_count(spool) > 0)
        upkeep_note_settled(spool, (struct range){0, spool->spooled_end}, 0);
    checkpoint_track(spool);
    if (recovery->damages > 0 && spool->live.count > 0)
        spool_write_state(spool);
    paging_schedule(spool);
}

static bool recover(struct recovery *recovery, struct journal_layout *layout)
{
    struct store *store = recovery->store;
    struct disk *disk = store->options.disk;
    if (!disk->list(disk, SEGMENT_DIRECTORY, note_file, recovery, recovery->error) ||
        recovery->refused ||
        !journal_replay(disk, replay_record, recovery, layout, &recovery->damages, recovery->error))
        return false;

    size_t file_count = BUFFER_COUNT(&recovery->files, struct segment_file);
    if (file_count > 0) {
        qsort(buffer_at(&recovery->files, 0), file_count, sizeof(struct segment_file),
              compare_segments);
        if (layout->last.synced.offset == 0) {
            log_error("the journal is missing or empty; keeping all that the spool files hold");
            recovery->damages++;
            /* Vouch for a byte that is not there, so that later starts see the damage too, until a
             * checkpoint has made up for it. */
            layout->last.synced.offset = 1;
        }
    }
    if ((recovery->damages > 0 && !salvage_spools(recovery)) || !attach_segments(recovery))
        return false;

    const struct journal_options options = {.loop = store->options.loop,
                                            .disk = disk,
                                            .writer = store->options.journal_worker,
                                            .cleaner = store->options.spool_worker,
                                            .file_bytes = store->options.journal_file_bytes,
                                            .reserve_bytes = store->options.reserve_bytes,
                                            .on_progress = &store->on_journal_progress};
    bool is_new = layout->last.synced.offset == 0 && buffer_len(&layout->files) == 0;
    store->journal = journal_open(&options, layout, recovery->error);
    if (!store->journal)
        return false;

    store->was_stopped_cleanly = recovery->stopped_cleanly;
    store->checkpoint.is_wanted = recovery->damages > 0;
    const struct spool *mark = spool_find(store, (struct spool_key){0, DAMAGE_LANE});
    if (store->options.holds_replicas &&
        (recovery->damages > 0 || is_new || (mark && mark->live.count > 0)))
        store_assume_damage(store);

    GHashTableIter spools;
    gpointer spool;
    g_hash_table_iter_init(&spools, store->spools);
    while (g_hash_table_iter_next(&spools, NULL, &spool))
        resume_spool(recovery, spool);
    journal_flush(store->journal);
    return true;
}

bool recovery_run(struct store *store, struct error *error)
{
    struct recovery recovery = {.store = store,
                                .settled = g_hash_table_new_full(NULL, NULL, NULL, free_range_set),
                                .unbroken = g_hash_table_new(NULL, NULL),
                                .error = error};
    struct journal_layout layout = {0};
    bool recovered = recover(&recovery, &layout);
    buffer_free(&layout.files);
    buffer_free(&recovery.files);
    g_hash_table_destroy(recovery.settled);
    g_hash_table_destroy(recovery.unbroken);
    return recovered;
}
