/* segment.h: one file of a spool's messages, in order, each in an envelope with its sequence
 * number. It says nothing of which are settled: the journal does. Every function blocks, so only
 * workers and recovery call them. */
#pragma once

#include "broker/store/bad_blocks.h"
#include "broker/store/file_name.h"
#include "broker/store/record.h"
#include "lib/base/data_names.h"

#define SEGMENT_KIND_DURABLE "seg"
#define SEGMENT_KIND_SCRATCH "tmp" /* not needed after a restart */

struct segment_file {
    struct spool_key key;
    uint64_t first_seq;
    uint64_t salt;
    uint64_t size;
    bool durable;
};

struct segment_entry {
    uint64_t seq;
    struct message *message;
};

/* No message before `offset` has a sequence number of `seq` or more. */
struct segment_mark {
    uint64_t seq, offset;
};

struct file_path segment_path(const struct segment_file *file);

/* False if the name is not a segment's. */
bool segment_parse_name(const char *name, uint64_t size, struct segment_file *file);

/* Appends a buffer of struct segment_entry, without syncing, and updates the size. */
bool segment_append(struct disk *disk, struct segment_file *file, const struct buffer *entries,
                    struct error *error);

/* Reads about chunk_bytes from the mark, and moves the mark past them. Adds the messages from
 * wanted_seq on to entries. Damage is skipped, and a missing file reads as an empty one. The file
 * is exhausted when mark->offset reaches its size. An unreadable block is an error, unless `bad` is
 * given to count it as damage. */
bool segment_read(struct disk *disk, const struct segment_file *file, struct segment_mark *mark,
                  uint64_t wanted_seq, size_t chunk_bytes, struct buffer *entries,
                  struct bad_blocks *bad, struct error *error);

/* Atomically replaces the file by one with only the messages in `keep`, and updates the size. */
bool segment_compact(struct disk *disk, struct segment_file *file, const struct range_set *keep,
                     struct error *error);

/* Drops the references in a buffer of struct segment_entry, and frees it. */
void segment_entries_free(struct buffer *entries);
