/* reserve.h: disk space that is set aside in empty files, for the journal of a full disk.
 *
 * Segments go only once the journal has recorded that their messages are settled, so without this a
 * full disk would stay full. Every function blocks; only the journal's thread calls them. */
#pragma once

#include "broker/store/disk.h"

enum {
    RESERVE_PIECES = 8
};

struct reserve {
    struct disk *disk;
    uint64_t piece_bytes;
    size_t pieces; /* at most; an earlier run may have left fewer */
};

struct reserve reserve_make(struct disk *disk, uint64_t bytes);

/* Sets aside as much as there is room for. True if that is all of it. */
bool reserve_fill(struct reserve *reserve);

/* Frees one piece; false if none is left. Half of them are for urgent needs only. */
bool reserve_give_up(struct reserve *reserve, bool is_urgent);
