/* verify.c: reads now what a running store would read only when a consumer came to it. */
#include "broker/store/internal.h"

#define CHUNK_BYTES MIB

/* Moves *expected past each message that it finds. */
static bool verify_segment(struct spool *spool, struct segment segment, uint64_t *expected,
                           struct error *error)
{
    bool is_readable = true;
    for (struct segment_mark mark = {0}; is_readable && mark.offset < segment.file.size;) {
        struct buffer entries = {0};
        is_readable = segment_read(spool->store->options.disk, &segment.file, &mark, *expected,
                                   CHUNK_BYTES, &entries, &(struct bad_blocks){0}, error);
        for (size_t i = 0; i < BUFFER_COUNT(&entries, struct segment_entry); i++) {
            uint64_t seq = BUFFER_ITEM(&entries, struct segment_entry, i)->seq;
            if (seq >= segment.end_seq)
                break;
            if (seq > *expected)
                spool_drop_lost(spool, (struct range){*expected, seq});
            *expected = seq + 1;
        }
        segment_entries_free(&entries);
    }
    return is_readable;
}

bool store_verify_segments(struct store *store, struct error *error)
{
    GHashTableIter spools;
    struct spool *spool;
    g_hash_table_iter_init(&spools, store->spools);
    while (g_hash_table_iter_next(&spools, NULL, (gpointer *)&spool)) {
        uint64_t expected = 0;
        for (size_t i = 0; i < segment_count(spool); i++) {
            if (!verify_segment(spool, *segment_at(spool, i), &expected, error))
                return false;
        }
        spool_drop_lost(spool, (struct range){expected, spool->spooled_end});
    }
    return true;
}
