#include "broker/store/journal_replay.h"

#include "broker/store/bad_blocks.h"
#include "broker/store/envelope.h"
#include "broker/store/sync_mark.h"
#include "lib/base/log.h"
#include "lib/base/order.h"

#include <inttypes.h>
#include <stdlib.h>

struct loaded_file {
    struct journal_file file;
    struct buffer bytes;
    uint64_t synced_end; /* as far as the mark or any later batch vouches for */
};

struct replay {
    struct disk *disk;
    record_visitor *visit;
    void *context;
    struct journal_layout *layout;
    struct loaded_file *files;
    size_t file_count;
    struct journal_position marked;
    size_t *damages;
    bool refused;
    struct error *error;
};

static void note_file(void *context, const char *name, uint64_t size)
{
    struct replay *replay = context;
    uint64_t numbers[2];
    if (file_name_parse(name, JOURNAL_FILE_KIND, numbers, G_N_ELEMENTS(numbers))) {
        *BUFFER_PUSH(&replay->layout->files, struct journal_file) =
            (struct journal_file){.generation = numbers[0], .salt = numbers[1], .size = size};
    } else if (!file_name_check_version(name, replay->error)) {
        replay->refused = true;
    }
}

static int compare_generations(const void *a, const void *b)
{
    return order_u64(((const struct journal_file *)a)->generation,
                     ((const struct journal_file *)b)->generation);
}

static void read_batch_headers(struct replay *replay, const struct loaded_file *loaded)
{
    struct slice bytes = buffer_slice(&loaded->bytes);
    for (size_t offset = 0; offset < bytes.len; offset += DISK_BLOCK_BYTES) {
        size_t len = MIN(bytes.len - offset, ENVELOPE_HEADER_BYTES + BATCH_HEADER_BYTES);
        struct slice payload;
        struct batch_header header;
        if (!envelope_open(slice_of(bytes.data + offset, len), loaded->file.salt, &payload) ||
            !batch_header_decode(payload, &header))
            continue;
        struct batch_header *last = &replay->layout->last;
        last->oldest_needed = MAX(last->oldest_needed, header.oldest_needed);
        for (size_t i = 0; i < replay->file_count; i++) {
            struct loaded_file *named = &replay->files[i];
            if (named->file.generation == header.synced.generation)
                named->synced_end = MAX(named->synced_end, header.synced.offset);
        }
    }
}

/* Newest first, since later batches say which files matter and how far each was synced. Returns the
 * index of the oldest needed file through `first`. */
static bool load_needed_files(struct replay *replay, size_t *first)
{
    for (*first = replay->file_count; *first > 0; --*first) {
        struct loaded_file *loaded = &replay->files[*first - 1];
        if (loaded->file.generation < replay->layout->last.oldest_needed)
            break;
        struct file_path path = journal_file_path(&loaded->file);
        struct disk *disk = replay->disk;
        struct bad_blocks bad = {0};
        if (!disk->sync(disk, path.text, replay->error) ||
            !bad_blocks_read_around(disk, path.text, 0, loaded->file.size, &loaded->bytes, &bad,
                                    replay->error))
            return false;
        /* That is a failing device, not damage, and starting would discard the file for good. */
        if (bad.bytes > DISK_BLOCK_BYTES && bad.bytes == loaded->file.size)
            return error_wrap(replay->error, "no block is readable; repair the disk, or remove the "
                                             "file to start without its messages");
        *replay->damages += bad.bytes > 0;
        /* No later file says how far the newest was synced, and a bad block is no torn tail. */
        if (bad.bytes > 0 && *first == replay->file_count)
            loaded->synced_end = MAX(loaded->synced_end, loaded->file.size);
        read_batch_headers(replay, loaded);
    }
    return true;
}

static void report_damage(struct replay *replay, const struct loaded_file *loaded, size_t first,
                          size_t end)
{
    ++*replay->damages;
    log_error("%s is damaged: skipping the records in bytes %zu to %zu",
              journal_file_path(&loaded->file).text, first, end);
}

/* Where the next intact envelope starts, or else the end of what was synced. */
static size_t skip_damage(const struct loaded_file *loaded, size_t offset)
{
    struct slice bytes = buffer_slice(&loaded->bytes);
    struct slice payload;
    for (; offset < MIN(bytes.len, loaded->synced_end); offset++) {
        if (envelope_open(slice_from(bytes, offset), loaded->file.salt, &payload))
            return offset;
    }
    return loaded->synced_end;
}

static void replay_file(struct replay *replay, const struct loaded_file *loaded)
{
    struct slice bytes = buffer_slice(&loaded->bytes);
    size_t offset = 0;
    for (;;) {
        struct slice payload;
        size_t start = offset;
        if (offset < bytes.len &&
            envelope_open(slice_from(bytes, offset), loaded->file.salt, &payload)) {
            offset += ENVELOPE_HEADER_BYTES + payload.len;
            if (!record_decode(payload, replay->visit, replay->context))
                report_damage(replay, loaded, start, offset);
        } else if (offset < loaded->synced_end) {
            offset = skip_damage(loaded, offset);
            report_damage(replay, loaded, start, offset);
        } else {
            break;
        }
    }
    if (offset > 0)
        replay->layout->last.synced = (struct journal_position){loaded->file.generation, offset};
}

static void report_missing(struct replay *replay, uint64_t first, uint64_t last)
{
    ++*replay->damages;
    log_error("journal files %" PRIx64 " to %" PRIx64 " are missing", first, last);
}

static void replay_files(struct replay *replay, size_t first)
{
    uint64_t expected = replay->layout->last.oldest_needed;
    for (size_t i = first; i < replay->file_count; i++) {
        struct loaded_file *loaded = &replay->files[i];
        if (loaded->file.generation > expected)
            report_missing(replay, expected, loaded->file.generation - 1);
        expected = loaded->file.generation + 1;
        replay_file(replay, loaded);
        buffer_free(&loaded->bytes);
    }
    if (replay->marked.offset > 0 && replay->marked.generation >= expected) {
        report_missing(replay, expected, replay->marked.generation);
        replay->layout->last.synced = replay->marked;
    }
}

/* Counting on from one near the top would wrap, and new files would pass for obsolete. */
static bool check_generations(const struct replay *replay)
{
    uint64_t highest = MAX(replay->marked.generation, replay->layout->last.oldest_needed);
    if (replay->file_count > 0)
        highest = MAX(highest, replay->files[replay->file_count - 1].file.generation);
    return highest <= INT64_MAX ||
           error_set(replay->error, "the journal names a file with the impossible number %" PRIx64,
                     highest);
}

bool journal_replay(struct disk *disk, record_visitor *visit, void *context,
                    struct journal_layout *layout, size_t *damages, struct error *error)
{
    *layout = (struct journal_layout){0};
    *damages = 0;
    struct replay replay = {.disk = disk,
                            .visit = visit,
                            .context = context,
                            .layout = layout,
                            .marked = sync_mark_read(disk),
                            .damages = damages,
                            .error = error};
    if (!disk->list(disk, JOURNAL_DIRECTORY, note_file, &replay, error) || replay.refused)
        return false;
    replay.file_count = BUFFER_COUNT(&layout->files, struct journal_file);
    if (replay.file_count > 0)
        qsort(buffer_at(&layout->files, 0), replay.file_count, sizeof(struct journal_file),
              compare_generations);
    replay.files = g_new0(struct loaded_file, replay.file_count);
    for (size_t i = 0; i < replay.file_count; i++) {
        struct loaded_file *loaded = &replay.files[i];
        loaded->file = *BUFFER_ITEM(&layout->files, struct journal_file, i);
        if (loaded->file.generation == replay.marked.generation)
            loaded->synced_end = replay.marked.offset;
    }

    size_t first;
    bool loaded = load_needed_files(&replay, &first) && check_generations(&replay);
    if (loaded)
        replay_files(&replay, first);
    for (size_t i = 0; i < replay.file_count; i++)
        buffer_free(&replay.files[i].bytes);
    g_free(replay.files);
    return loaded;
}
