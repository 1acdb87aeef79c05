/* journal_format.h: what the journal's writer and its replay agree on.
 *
 * The journal is a series of files, numbered by generation. A file is a run of batches, each
 * written and synced as one, and only after the batch before it has been synced. A batch is a BATCH
 * record, other records, and a PADDING record that fills its last block. */
#pragma once

#include "broker/store/disk.h"
#include "broker/store/file_name.h"
#include "broker/store/record.h"
#include "lib/base/data_names.h"

#define JOURNAL_FILE_KIND "log"

struct journal_file {
    uint64_t generation;
    uint64_t salt; /* new each time the file is reused */
    uint64_t size;
    uint64_t stale_bytes; /* past its last batch, if it was written since the start */
};

struct journal_position {
    uint64_t generation, offset;
};

struct batch_header {
    struct journal_position synced; /* anything unreadable before it is damage, not a torn write */
    uint64_t oldest_needed;         /* earlier generations are obsolete */
};

enum {
    BATCH_HEADER_BYTES = 1 + 3 * sizeof(uint64_t)
};

/* What replay found, and the writer continues from. */
struct journal_layout {
    struct buffer files; /* of struct journal_file, oldest first, obsolete ones included */
    struct batch_header last;
};

static inline struct file_path journal_file_path(const struct journal_file *file)
{
    const uint64_t numbers[] = {file->generation, file->salt};
    return file_path_make(JOURNAL_DIRECTORY, numbers, G_N_ELEMENTS(numbers), JOURNAL_FILE_KIND);
}

static inline void batch_header_encode(struct buffer *out, const struct batch_header *header)
{
    buffer_append_u8(out, RECORD_BATCH);
    buffer_append_u64(out, header->synced.generation);
    buffer_append_u64(out, header->synced.offset);
    buffer_append_u64(out, header->oldest_needed);
}

static inline bool batch_header_decode(struct slice payload, struct batch_header *header)
{
    struct reader reader = reader_of(payload);
    bool is_batch = read_u8(&reader) == RECORD_BATCH;
    header->synced.generation = read_u64(&reader);
    header->synced.offset = read_u64(&reader);
    header->oldest_needed = read_u64(&reader);
    return is_batch && reader_finished(&reader);
}
