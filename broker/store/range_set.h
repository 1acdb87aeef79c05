/* range_set.h: a set of sequence numbers, kept as ranges. Its size follows the number of gaps, not
 * of members. Adding at the top and removing at the bottom take constant time. */
#pragma once

#include "lib/base/buffer.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t first, end; /* end is not a member */
};

/* Zeroed, it is empty. */
struct range_set {
    uint64_t count;
    struct range *lowest, *highest;
    GTree *ranges;
};

#define RANGE_ALL ((struct range){0, UINT64_MAX})

static inline struct range range_of_one(uint64_t member)
{
    return (struct range){member, member + 1};
}

void range_set_free(struct range_set *set);

G_NO_INLINE uint64_t range_set_add_anywhere(struct range_set *set, struct range range);
G_NO_INLINE uint64_t range_set_remove_anywhere(struct range_set *set, struct range range);

/* Both accept any overlap with the set, and return how many members changed. */
static inline uint64_t range_set_add(struct range_set *set, struct range range)
{
    if (range.first >= range.end)
        return 0;
    if (!set->highest || set->highest->end != range.first)
        return range_set_add_anywhere(set, range);
    set->highest->end = range.end;
    set->count += range.end - range.first;
    return range.end - range.first;
}

static inline uint64_t range_set_remove(struct range_set *set, struct range range)
{
    struct range *lowest = set->lowest;
    if (!lowest || range.end <= lowest->first)
        return 0;
    if (range.first != lowest->first || range.end >= lowest->end)
        return range_set_remove_anywhere(set, range);
    lowest->first = range.end;
    set->count -= range.end - range.first;
    return range.end - range.first;
}

/* Finds the first run of members inside `within`, and moves `within` past it:
 *     for (struct range rest = RANGE_ALL, run; range_set_next(set, &rest, &run);)
 * The set may change between calls. */
bool range_set_next(const struct range_set *set, struct range *within, struct range *run);

/* The same, for members that `other` lacks. */
bool range_set_next_not_in(const struct range_set *set, const struct range_set *other,
                           struct range *within, struct range *run);

/* Appends the first and the end of each run, as u64. */
void range_set_encode(struct buffer *out, const struct range_set *set);

/* Reads one such run. */
static inline struct range read_range(struct reader *reader)
{
    uint64_t first = read_u64(reader);
    return (struct range){first, read_u64(reader)};
}

uint64_t range_set_count(const struct range_set *set, struct range within);
bool range_set_overlaps(const struct range_set *set, struct range range);

/* The set must not be empty. */
static inline uint64_t range_set_min(const struct range_set *set)
{
    g_assert(set->lowest);
    return set->lowest->first;
}

/* One past the highest member; 0 if it is empty. */
static inline uint64_t range_set_end(const struct range_set *set)
{
    return set->count > 0 ? set->highest->end : 0;
}
