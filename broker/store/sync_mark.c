#include "broker/store/sync_mark.h"

#include "broker/store/envelope.h"

#define SALT 0x6c6173742d73796e
enum {
    MARK_BYTES = ENVELOPE_HEADER_BYTES + 2 * sizeof(uint64_t)
};

struct journal_position sync_mark_read(struct disk *disk)
{
    struct journal_position position = {0};
    struct buffer bytes = {0};
    struct slice payload;
    if (disk->read(disk, SYNC_MARK_FILE, 0, MARK_BYTES, &bytes, &(struct error){0}) &&
        envelope_open(buffer_slice(&bytes), SALT, &payload)) {
        struct reader reader = reader_of(payload);
        position.generation = read_u64(&reader);
        position.offset = read_u64(&reader);
    }
    buffer_free(&bytes);
    return position;
}

static void write_mark(struct job *job)
{
    const struct sync_marker *marker = CONTAINER_OF(job, struct sync_marker, job);
    struct disk *disk = marker->disk;
    struct buffer bytes = {0};
    struct error ignored;
    size_t envelope = envelope_begin(&bytes);
    buffer_append_u64(&bytes, marker->written.position.generation);
    buffer_append_u64(&bytes, marker->written.position.offset);
    envelope_seal(&bytes, envelope, SALT);
    if (disk->write(disk, SYNC_MARK_FILE, 0, buffer_slice(&bytes), &ignored) &&
        marker->written.is_durable && disk->sync(disk, SYNC_MARK_FILE, &ignored))
        disk->sync(disk, ".", &ignored);
    buffer_free(&bytes);
}

static void write_if_due(struct sync_marker *marker)
{
    const struct sync_mark *wanted = &marker->wanted;
    const struct sync_mark *written = &marker->written;
    if (marker->is_busy || (wanted->position.generation == written->position.generation &&
                            wanted->position.offset == written->position.offset &&
                            wanted->is_durable <= written->is_durable))
        return;
    marker->written = *wanted;
    marker->is_busy = true;
    worker_submit(marker->worker, &marker->job);
}

static void finish_writing(struct job *job)
{
    struct sync_marker *marker = CONTAINER_OF(job, struct sync_marker, job);
    marker->is_busy = false;
    write_if_due(marker);
}

void sync_marker_start(struct sync_marker *marker, struct disk *disk, struct worker *worker,
                       struct journal_position synced)
{
    *marker = (struct sync_marker){.job = {write_mark, finish_writing},
                                   .disk = disk,
                                   .worker = worker,
                                   .written = {synced, true}};
    write_mark(&marker->job);
}

void sync_marker_move(struct sync_marker *marker, struct journal_position synced, bool is_durable)
{
    marker->wanted = (struct sync_mark){synced, is_durable};
    write_if_due(marker);
}
