#include "broker/store/segment.h"

#include "broker/store/envelope.h"
#include "lib/base/random.h"

#include <errno.h>

struct file_path segment_path(const struct segment_file *file)
{
    const uint64_t numbers[] = {file->key.owner, file->key.lane, file->first_seq, file->salt};
    return file_path_make(SEGMENT_DIRECTORY, numbers, G_N_ELEMENTS(numbers),
                          file->durable ? SEGMENT_KIND_DURABLE : SEGMENT_KIND_SCRATCH);
}

bool segment_parse_name(const char *name, uint64_t size, struct segment_file *file)
{
    uint64_t numbers[4];
    bool durable = file_name_parse(name, SEGMENT_KIND_DURABLE, numbers, G_N_ELEMENTS(numbers));
    if (!durable && !file_name_parse(name, SEGMENT_KIND_SCRATCH, numbers, G_N_ELEMENTS(numbers)))
        return false;
    *file = (struct segment_file){{numbers[0], numbers[1]}, numbers[2], numbers[3], size, durable};
    return true;
}

bool segment_append(struct disk *disk, struct segment_file *file, const struct buffer *entries,
                    struct error *error)
{
    struct buffer bytes = {0};
    for (size_t i = 0; i < BUFFER_COUNT(entries, struct segment_entry); i++) {
        const struct segment_entry *entry = BUFFER_ITEM(entries, struct segment_entry, i);
        size_t envelope = envelope_begin(&bytes);
        buffer_append_u64(&bytes, entry->seq);
        message_encode(&bytes, entry->message);
        envelope_seal(&bytes, envelope, file->salt);
    }
    bool written =
        disk->write(disk, segment_path(file).text, file->size, buffer_slice(&bytes), error);
    if (written)
        file->size += buffer_len(&bytes);
    buffer_free(&bytes);
    return written;
}

/* Takes the next intact envelope from `rest`, passing over damage. Unless `rest` runs to the end of
 * the file, it stops short of an envelope that may continue beyond it. */
static bool next_payload(struct slice *rest, bool ends_file, uint64_t salt, struct slice *payload)
{
    for (; rest->len > 0; *rest = slice_from(*rest, 1)) {
        if (envelope_open(*rest, salt, payload)) {
            *rest = slice_from(*rest, ENVELOPE_HEADER_BYTES + payload->len);
            return true;
        }
        if (!ends_file &&
            (rest->len < ENVELOPE_HEADER_BYTES || envelope_size(*rest, salt) > rest->len))
            break;
    }
    return false;
}

static bool read_bytes_at(struct disk *disk, const char *path, uint64_t offset, size_t len,
                          struct buffer *out, struct bad_blocks *bad, struct error *error)
{
    return bad ? bad_blocks_read_around(disk, path, offset, len, out, bad, error)
               : disk->read(disk, path, offset, len, out, error);
}

/* Reads a chunk, or the whole of the first envelope if that is longer. */
static bool read_chunk(struct disk *disk, const struct segment_file *file, uint64_t offset,
                       size_t chunk_bytes, struct buffer *bytes, bool *ends_file,
                       struct bad_blocks *bad, struct error *error)
{
    struct file_path path = segment_path(file);
    uint64_t available = file->size - offset;
    size_t len = MIN(chunk_bytes, available);
    if (!read_bytes_at(disk, path.text, offset, len, bytes, bad, error) && error->os_code != ENOENT)
        return false;
    size_t first_envelope = envelope_size(buffer_slice(bytes), file->salt);
    if (buffer_len(bytes) == len && first_envelope > len) {
        size_t held = len;
        len = MIN(first_envelope, available);
        if (!read_bytes_at(disk, path.text, offset + held, len - held, bytes, bad, error))
            return false;
    }
    *ends_file = len == available || buffer_len(bytes) < len;
    return true;
}

bool segment_read(struct disk *disk, const struct segment_file *file, struct segment_mark *mark,
                  uint64_t wanted_seq, size_t chunk_bytes, struct buffer *entries,
                  struct bad_blocks *bad, struct error *error)
{
    struct buffer bytes = {0};
    bool ends_file;
    if (!read_chunk(disk, file, mark->offset, chunk_bytes, &bytes, &ends_file, bad, error)) {
        buffer_free(&bytes);
        return false;
    }

    struct slice rest = buffer_slice(&bytes);
    struct slice payload;
    while (next_payload(&rest, ends_file, file->salt, &payload)) {
        struct reader reader = reader_of(payload);
        uint64_t seq = read_u64(&reader);
        if (seq >= SEQ_LIMIT)
            continue;
        struct message *message = seq >= wanted_seq ? message_decode(&reader) : NULL;
        if (message)
            *BUFFER_PUSH(entries, struct segment_entry) = (struct segment_entry){seq, message};
        mark->seq = seq + 1;
    }
    mark->offset = ends_file ? file->size : mark->offset + buffer_len(&bytes) - rest.len;
    buffer_free(&bytes);
    return true;
}

bool segment_compact(struct disk *disk, struct segment_file *file, const struct range_set *keep,
                     struct error *error)
{
    struct file_path path = segment_path(file);
    struct segment_file scratch = *file;
    scratch.durable = false;
    scratch.salt = random_u64(); /* a name that no leftover of a crash can have */
    struct file_path scratch_path = segment_path(&scratch);

    struct buffer bytes = {0};
    struct buffer kept = {0};
    bool done = disk->read(disk, path.text, 0, file->size, &bytes, error);
    struct slice payload;
    for (struct slice rest = buffer_slice(&bytes);
         next_payload(&rest, true, file->salt, &payload);) {
        struct reader reader = reader_of(payload);
        if (range_set_overlaps(keep, range_of_one(read_u64(&reader))))
            buffer_append(&kept, slice_of(payload.data - ENVELOPE_HEADER_BYTES,
                                          ENVELOPE_HEADER_BYTES + payload.len));
    }
    done = done && disk->write(disk, scratch_path.text, 0, buffer_slice(&kept), error) &&
           (!file->durable || disk->sync(disk, scratch_path.text, error)) &&
           disk->rename(disk, scratch_path.text, path.text, error);
    if (done)
        file->size = buffer_len(&kept);
    else
        disk->remove(disk, scratch_path.text, &(struct error){0});
    buffer_free(&bytes);
    buffer_free(&kept);
    return done;
}

void segment_entries_free(struct buffer *entries)
{
    for (size_t i = 0; i < BUFFER_COUNT(entries, struct segment_entry); i++)
        message_unref(BUFFER_ITEM(entries, struct segment_entry, i)->message);
    buffer_free(entries);
}
