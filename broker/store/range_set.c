#include "broker/store/range_set.h"

#include "lib/base/order.h"

/* The tree is ordered by `end`; ranges never touch, so edits in place keep that order. A set that
 * has become empty keeps one empty range, which spares a busy queue two allocations a turn. */

static int compare_ends(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return order_u64(((const struct range *)a)->end, ((const struct range *)b)->end);
}

/* The first range with a member at or above position. */
static struct range *range_reaching(const struct range_set *set, uint64_t position)
{
    if (!set->highest || set->count == 0 || position >= set->highest->end)
        return NULL;
    if (position < set->lowest->end)
        return set->lowest;
    return g_tree_node_key(g_tree_upper_bound(set->ranges, &(struct range){.end = position}));
}

static void insert(struct range_set *set, struct range range)
{
    if (!set->ranges)
        set->ranges = g_tree_new_full(compare_ends, NULL, g_free, NULL);
    struct range *copy = g_memdup2(&range, sizeof(range));
    g_tree_insert(set->ranges, copy, NULL);
    if (!set->lowest || range.end < set->lowest->end)
        set->lowest = copy;
    if (!set->highest || range.end > set->highest->end)
        set->highest = copy;
}

static void erase(struct range_set *set, struct range *range)
{
    if (set->lowest == set->highest) {
        range->first = range->end;
        return;
    }
    g_tree_remove(set->ranges, range);
    set->lowest = g_tree_node_key(g_tree_node_first(set->ranges));
    set->highest = g_tree_node_key(g_tree_node_last(set->ranges));
}

void range_set_free(struct range_set *set)
{
    if (set->ranges)
        g_tree_destroy(set->ranges);
    *set = (struct range_set){0};
}

uint64_t range_set_remove_anywhere(struct range_set *set, struct range range)
{
    uint64_t removed = 0;
    struct range *held;
    while (range.first < range.end && (held = range_reaching(set, range.first)) &&
           held->first < range.end) {
        struct range before = {held->first, range.first};
        struct range cut = {MAX(held->first, range.first), MIN(held->end, range.end)};
        if (cut.end < held->end) {
            held->first = cut.end;
            if (before.first < before.end)
                insert(set, before);
        } else if (before.first < before.end) {
            held->end = cut.first;
        } else {
            erase(set, held);
        }
        set->count -= cut.end - cut.first;
        removed += cut.end - cut.first;
        range.first = cut.end;
    }
    return removed;
}

static void add_disjoint(struct range_set *set, struct range range)
{
    struct range *below = range.first ? range_reaching(set, range.first - 1) : NULL;
    struct range *above = range_reaching(set, range.end);
    bool joins_below = below && below->end == range.first;

    if (set->count == 0 && set->lowest) {
        *set->lowest = range;
    } else if (above && above->first == range.end) {
        uint64_t first = joins_below ? below->first : range.first;
        if (joins_below)
            erase(set, below);
        above->first = first;
    } else if (joins_below) {
        below->end = range.end;
    } else {
        insert(set, range);
    }
}

uint64_t range_set_add_anywhere(struct range_set *set, struct range range)
{
    uint64_t present = range_set_remove(set, range);
    add_disjoint(set, range);
    set->count += range.end - range.first;
    return range.end - range.first - present;
}

bool range_set_next(const struct range_set *set, struct range *within, struct range *run)
{
    const struct range *held = range_reaching(set, within->first);
    if (!held)
        return false;
    *run = (struct range){MAX(held->first, within->first), MIN(held->end, within->end)};
    within->first = run->end;
    return run->first < run->end;
}

bool range_set_next_not_in(const struct range_set *set, const struct range_set *other,
                           struct range *within, struct range *run)
{
    while (range_set_next(set, within, run)) {
        struct range rest = *run;
        struct range shared;
        if (!range_set_next(other, &rest, &shared))
            return true;
        within->first = shared.end;
        run->end = shared.first;
        if (run->first < run->end)
            return true;
    }
    return false;
}

void range_set_encode(struct buffer *out, const struct range_set *set)
{
    for (struct range rest = RANGE_ALL, run; range_set_next(set, &rest, &run);) {
        buffer_append_u64(out, run.first);
        buffer_append_u64(out, run.end);
    }
}

uint64_t range_set_count(const struct range_set *set, struct range within)
{
    uint64_t count = 0;
    for (struct range run; range_set_next(set, &within, &run);)
        count += run.end - run.first;
    return count;
}

bool range_set_overlaps(const struct range_set *set, struct range range)
{
    struct range run;
    return range_set_next(set, &range, &run);
}
