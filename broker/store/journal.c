#include "broker/store/journal.h"

#include "broker/store/envelope.h"
#include "broker/store/removal.h"
#include "broker/store/reserve.h"
#include "broker/store/sync_mark.h"
#include "lib/base/log.h"
#include "lib/base/random.h"

/* A sync after an overwrite is several times faster than one after an append, so a new file is
 * grown in steps of zeros, and files are reused. */
#define GROWTH_BYTES MIB
#define UNHURRIED_BATCH_BYTES MIB
enum {
    SPARE_FILES = 2,
    TICKS_BETWEEN_REFILLS = 10
};

struct batch {
    struct buffer bytes;
    uint64_t number;
    struct journal_file file;
    uint64_t offset;
    size_t len; /* without the zeros that grow the file */
    bool has_records, hurried, reported_delay;
    uint64_t released_before; /* what this batch's records make obsolete */
    uint64_t oldest_needed;   /* what its header says */
    bool is_urgent, drew_on_reserve;
    bool reuses_file;
    struct journal_file reused;
};

struct journal {
    struct journal_options options;
    struct buffer files; /* of struct journal_file, oldest first; the last is being written */
    uint64_t offset;     /* where the next batch goes in the last file */

    struct batch filling; /* open if it has bytes */
    struct record last;   /* its envelope is not sealed yet, so that the next may merge with it */
    size_t last_offset;
    struct task submit;

    struct job job;
    /* The job's, while is_writing. Its flag is apart from the loop's, which are read as a word. */
    bool write_succeeded;
    struct batch writing;
    struct error write_error;

    bool is_writing, awaits_retry, failed, finishing, needs_voucher;

    uint64_t latest_batch, synced_batch;
    struct batch_header synced;
    uint64_t released_before, reusable_before;
    uint64_t needed_bytes;
    struct sync_marker marker;

    bool refill_succeeded; /* the jobs', as is the reserve */
    struct reserve reserve;
    struct job refill;
    bool needs_refill, is_refilling;
    uint64_t ticks, urgent_batch;
};

static size_t file_count(const struct journal *journal)
{
    return BUFFER_COUNT(&journal->files, struct journal_file);
}

static struct journal_file *file_at(const struct journal *journal, size_t index)
{
    return BUFFER_ITEM(&journal->files, struct journal_file, index);
}

static struct journal_file *current_file(const struct journal *journal)
{
    return file_at(journal, file_count(journal) - 1);
}

static bool is_reusable(const struct journal *journal, size_t index)
{
    return index < file_count(journal) &&
           file_at(journal, index)->generation < journal->reusable_before;
}

static void start_next_file(struct journal *journal)
{
    struct journal_file file = {.salt = random_u64()};
    if (file_count(journal) > 0)
        file.generation = current_file(journal)->generation + 1;
    if (journal->synced.synced.offset > 0) /* that file may be missing */
        file.generation = MAX(file.generation, journal->synced.synced.generation + 1);
    if (is_reusable(journal, 0)) {
        journal->filling.reuses_file = true;
        journal->filling.reused = *file_at(journal, 0);
        file.size = journal->filling.reused.size;
        BUFFER_SHIFT(&journal->files, struct journal_file);
    }
    *BUFFER_PUSH(&journal->files, struct journal_file) = file;
    journal->offset = 0;
}

static void remove_surplus_files(struct journal *journal)
{
    /* Also any that one huge batch has stretched. */
    uint64_t largest_kept = 2 * journal->options.file_bytes + GROWTH_BYTES;
    while (is_reusable(journal, SPARE_FILES) ||
           (is_reusable(journal, 0) && file_at(journal, 0)->size > largest_kept)) {
        remove_in_background(journal->options.cleaner, journal->options.disk,
                             journal_file_path(file_at(journal, 0)));
        BUFFER_SHIFT(&journal->files, struct journal_file);
    }
}

static void open_batch(struct journal *journal)
{
    struct batch *batch = &journal->filling;
    if (journal->offset >= journal->options.file_bytes)
        start_next_file(journal);
    batch->number = journal->synced_batch + 1 + journal->is_writing;
    batch->file = *current_file(journal);
    batch->offset = journal->offset;
    buffer_extend(&batch->bytes, ENVELOPE_HEADER_BYTES + BATCH_HEADER_BYTES);
}

static void seal_last_record(struct journal *journal)
{
    if (!journal->last.type)
        return;
    envelope_seal(&journal->filling.bytes, journal->last_offset, journal->filling.file.salt);
    if (journal->last.message)
        message_unref(journal->last.message);
    journal->last.type = 0;
}

static void append_zeros(struct buffer *bytes, size_t len)
{
    memset(buffer_extend(bytes, len), 0, len);
}

static void close_batch(struct journal *journal)
{
    struct batch *batch = &journal->filling;
    struct buffer *bytes = &batch->bytes;
    seal_last_record(journal);

    size_t padding = envelope_begin(bytes);
    buffer_append_u8(bytes, RECORD_PADDING);
    append_zeros(bytes, -buffer_len(bytes) % DISK_BLOCK_BYTES);
    envelope_seal(bytes, padding, batch->file.salt);
    batch->len = buffer_len(bytes);

    /* The header goes in last, as only now is the batch before this one known to be synced. */
    buffer_truncate(bytes, ENVELOPE_HEADER_BYTES);
    batch_header_encode(bytes, &journal->synced);
    envelope_seal(bytes, 0, batch->file.salt);
    buffer_extend(bytes, batch->len - buffer_len(bytes));
    batch->oldest_needed = journal->synced.oldest_needed;
    batch->released_before = journal->released_before;

    journal->offset += batch->len;
    journal->needed_bytes += batch->len;
    struct journal_file *file = current_file(journal);
    if (journal->offset > file->size) {
        bool is_small = batch->len < GROWTH_BYTES / 4;
        if (is_small && journal->offset + GROWTH_BYTES <= journal->options.file_bytes)
            append_zeros(bytes, GROWTH_BYTES);
        file->size = batch->offset + buffer_len(bytes);
    }
    file->stale_bytes = file->size - journal->offset;

    struct buffer spare = journal->writing.bytes;
    buffer_truncate(&spare, 0);
    journal->writing = *batch;
    *batch = (struct batch){.bytes = spare};
    journal->is_writing = true;
}

static bool write_batch(struct disk *disk, struct batch *batch, struct error *error)
{
    struct file_path path = journal_file_path(&batch->file);
    if (batch->reuses_file) {
        /* Under its old name, an obsolete file is never read, whatever it then holds. */
        if (!disk->rename(disk, journal_file_path(&batch->reused).text, path.text, error))
            return false;
        batch->reuses_file = false;
    }
    if (!disk->write_through(disk, path.text, batch->offset, buffer_slice(&batch->bytes), error))
        return false;
    if (batch->offset > 0 || disk->sync(disk, JOURNAL_DIRECTORY, error))
        return true;
    if (!lacked_descriptor(error))
        error->os_code = EIO;
    return false;
}

static bool lacked_space(const struct error *error)
{
    return error->os_code == ENOSPC || error->os_code == EDQUOT;
}

/* A piece at a time, so that little of the reserve is left for other writers to take. */
static bool write_with_reserve(struct journal *journal, struct error *error)
{
    struct batch *batch = &journal->writing;
    while (!write_batch(journal->options.disk, batch, error)) {
        if (!lacked_space(error) || !reserve_give_up(&journal->reserve, batch->is_urgent))
            return false;
        batch->drew_on_reserve = true;
    }
    return true;
}

static void run_refill(struct job *job)
{
    struct journal *journal = CONTAINER_OF(job, struct journal, refill);
    journal->refill_succeeded = reserve_fill(&journal->reserve);
}

static void finish_refill(struct job *job)
{
    struct journal *journal = CONTAINER_OF(job, struct journal, refill);
    journal->is_refilling = false;
    journal->needs_refill |= !journal->refill_succeeded;
}

static void refill_if_due(struct journal *journal)
{
    if (!journal->needs_refill || journal->is_refilling || journal->finishing ||
        journal->ticks++ % TICKS_BETWEEN_REFILLS != 0)
        return;
    journal->needs_refill = false;
    journal->is_refilling = true;
    worker_submit(journal->options.writer, &journal->refill);
}

static void submit_write(struct journal *journal)
{
    journal->writing.is_urgent =
        journal->finishing || journal->writing.number <= journal->urgent_batch;
    worker_submit(journal->options.writer, &journal->job);
}

static void run_write(struct job *job)
{
    struct journal *journal = CONTAINER_OF(job, struct journal, job);
    journal->write_succeeded = write_with_reserve(journal, &journal->write_error);
}

static void note_synced(struct journal *journal)
{
    const struct batch *batch = &journal->writing;
    journal->is_writing = false;
    if (journal->failed)
        return;
    journal->synced_batch = batch->number;
    journal->synced = (struct batch_header){{batch->file.generation, batch->offset + batch->len},
                                            batch->released_before};
    journal->reusable_before = batch->oldest_needed;
    journal->needs_voucher = batch->has_records || batch->released_before > batch->oldest_needed;
    remove_surplus_files(journal);
}

static bool is_shortage(const struct error *error)
{
    return lacked_space(error) || lacked_descriptor(error);
}

static void finish_write(struct job *job)
{
    struct journal *journal = CONTAINER_OF(job, struct journal, job);
    const struct error *error = &journal->write_error;
    journal->needs_refill |= journal->writing.drew_on_reserve;
    if (journal->write_succeeded) {
        if (journal->writing.reported_delay)
            log_info("the journal is being written again");
        note_synced(journal);
        if (journal->finishing)
            journal_tick(journal);
        loop_defer_output(journal->options.loop, &journal->submit);
        loop_defer(journal->options.loop, journal->options.on_progress);
    } else if (is_shortage(error) && !journal->finishing) {
        if (!journal->writing.reported_delay)
            log_error("%s; confirms wait until it can be written", error->text);
        journal->writing.reported_delay = true;
        journal->awaits_retry = true;
    } else {
        journal->is_writing = false;
        journal_fail(journal, error);
    }
}

static void submit_if_due(struct task *task)
{
    struct journal *journal = CONTAINER_OF(task, struct journal, submit);
    if (journal->is_writing || journal->failed || !journal->filling.hurried)
        return;
    close_batch(journal);
    submit_write(journal);
}

void journal_append(struct journal *journal, const struct record *record)
{
    struct batch *batch = &journal->filling;
    if (G_UNLIKELY(journal->failed)) {
        journal->latest_batch = UINT64_MAX;
        return;
    }
    if (record_merge(&batch->bytes, &journal->last, record))
        return;
    if (buffer_len(&batch->bytes) == 0)
        open_batch(journal);
    seal_last_record(journal);

    journal->last_offset = envelope_begin(&batch->bytes);
    record_encode(&batch->bytes, record);
    journal->last = *record;
    if (record->message)
        message_ref(record->message); /* so that no other message gets its address */
    journal->latest_batch = batch->number;
    batch->has_records = true;
    if (buffer_len(&batch->bytes) >= UNHURRIED_BATCH_BYTES)
        journal_flush(journal);
}

void journal_flush(struct journal *journal)
{
    if (buffer_len(&journal->filling.bytes) == 0)
        return;
    journal->filling.hurried = true;
    loop_defer_output(journal->options.loop, &journal->submit);
}

void journal_tick(struct journal *journal)
{
    if (journal->failed)
        return;
    refill_if_due(journal);
    sync_marker_move(&journal->marker, journal->synced.synced,
                     journal->finishing && !journal->needs_voucher);
    if (journal->awaits_retry) {
        journal->awaits_retry = false;
        submit_write(journal);
    } else if (!journal->is_writing && buffer_len(&journal->filling.bytes) == 0) {
        buffer_free(&journal->filling.bytes);
        buffer_free(&journal->writing.bytes);
        if (journal->needs_voucher)
            open_batch(journal);
    }
    journal_flush(journal);
}

void journal_finish(struct journal *journal)
{
    journal->finishing = true;
    journal_tick(journal);
}

void journal_urge(struct journal *journal, uint64_t batch)
{
    journal->urgent_batch = MAX(journal->urgent_batch, batch);
}

void journal_fail(struct journal *journal, const struct error *error)
{
    if (journal->failed)
        return;
    log_error("%s; no persistent message will be confirmed until the node is restarted",
              error->text);
    journal->failed = true;
    seal_last_record(journal);
    buffer_free(&journal->filling.bytes);
    loop_defer(journal->options.loop, journal->options.on_progress);
}

void journal_release_before(struct journal *journal, uint64_t generation)
{
    journal->released_before = generation;
    journal->needs_voucher = true;
    journal->needed_bytes = journal->offset;
    for (size_t i = 0; i + 1 < file_count(journal); i++) {
        const struct journal_file *file = file_at(journal, i);
        if (file->generation >= generation)
            journal->needed_bytes += file->size - file->stale_bytes;
    }
    if (!journal->failed && buffer_len(&journal->filling.bytes) == 0)
        open_batch(journal);
    journal_flush(journal);
}

struct journal *journal_open(const struct journal_options *options, struct journal_layout *layout,
                             struct error *error)
{
    struct journal *journal = g_new(struct journal, 1);
    *journal = (struct journal){.options = *options,
                                .files = layout->files,
                                .submit.run = submit_if_due,
                                .job = {run_write, finish_write},
                                .reserve = reserve_make(options->disk, options->reserve_bytes),
                                .refill = {run_refill, finish_refill},
                                .needs_refill = options->reserve_bytes > 0,
                                .synced = layout->last,
                                .reusable_before = layout->last.oldest_needed};
    layout->files = (struct buffer){0};
    start_next_file(journal);
    journal_release_before(journal, layout->last.oldest_needed);
    journal_append(journal, &(struct record){.type = RECORD_STARTED});
    close_batch(journal);
    journal->writing.is_urgent = true;
    /* First, the names that replay saw: they say that the file about to be reused is obsolete. */
    if (!options->disk->sync(options->disk, JOURNAL_DIRECTORY, error) ||
        !write_with_reserve(journal, error)) {
        journal_free(journal);
        return NULL;
    }
    note_synced(journal);
    sync_marker_start(&journal->marker, options->disk, options->cleaner, journal->synced.synced);
    return journal;
}

void journal_free(struct journal *journal)
{
    seal_last_record(journal);
    task_cancel(&journal->submit);
    buffer_free(&journal->files);
    buffer_free(&journal->filling.bytes);
    buffer_free(&journal->writing.bytes);
    g_free(journal);
}

uint64_t journal_latest(const struct journal *journal)
{
    return journal->latest_batch;
}

uint64_t journal_synced(const struct journal *journal)
{
    return journal->synced_batch;
}

bool journal_has_failed(const struct journal *journal)
{
    return journal->failed;
}

uint64_t journal_writing(const struct journal *journal)
{
    return journal->is_writing && !journal->writing.reported_delay ? journal->writing.number : 0;
}

size_t journal_backlog(const struct journal *journal)
{
    return buffer_len(&journal->filling.bytes);
}

uint64_t journal_generation(const struct journal *journal)
{
    return current_file(journal)->generation;
}

uint64_t journal_needed_bytes(const struct journal *journal)
{
    return journal->needed_bytes;
}

bool journal_has_old_files(const struct journal *journal)
{
    return journal->released_before < journal_generation(journal);
}
