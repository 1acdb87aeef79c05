#include "broker/queue/unacked.h"

#include "lib/base/order.h"

#include <stdlib.h>

static size_t entry_count(const struct unacked *unacked)
{
    return BUFFER_COUNT(&unacked->entries, struct unacked_entry);
}

static struct unacked_entry *entry_at(const struct unacked *unacked, size_t index)
{
    return BUFFER_ITEM(&unacked->entries, struct unacked_entry, index);
}

static int compare_tags(const void *a, const void *b)
{
    return order_u64(((const struct unacked_entry *)a)->tag,
                     ((const struct unacked_entry *)b)->tag);
}

static void close_holes(struct unacked *unacked)
{
    size_t kept = 0;
    for (size_t i = 0; i < entry_count(unacked); i++) {
        if (entry_at(unacked, i)->holder)
            *entry_at(unacked, kept++) = *entry_at(unacked, i);
    }
    buffer_truncate(&unacked->entries, kept * sizeof(struct unacked_entry));
    unacked->holes = 0;
}

void unacked_sort(struct unacked *unacked)
{
    close_holes(unacked);
    if (entry_count(unacked) > 0)
        qsort(entry_at(unacked, 0), entry_count(unacked), sizeof(struct unacked_entry),
              compare_tags);
}

struct unacked_entry *unacked_first(const struct unacked *unacked)
{
    return entry_count(unacked) > 0 ? entry_at(unacked, 0) : NULL;
}

struct unacked_entry *unacked_find(const struct unacked *unacked, uint64_t tag)
{
    struct unacked_entry *first = unacked_first(unacked);
    if (!first || first->tag == tag)
        return first;
    struct unacked_entry *found = bsearch(&(struct unacked_entry){.tag = tag}, first,
                                          entry_count(unacked), sizeof(*first), compare_tags);
    return found && found->holder ? found : NULL;
}

const struct unacked_entry *unacked_most_urgent(const struct unacked *unacked,
                                                unacked_deadline *deadline_of)
{
    const struct unacked_entry *urgent = unacked_first(unacked);
    for (size_t i = 1; i < entry_count(unacked); i++) {
        const struct unacked_entry *entry = entry_at(unacked, i);
        if (entry->holder && deadline_of(entry) < deadline_of(urgent))
            urgent = entry;
    }
    return urgent;
}

struct unacked_entry unacked_remove(struct unacked *unacked, struct unacked_entry *entry)
{
    struct unacked_entry removed = *entry;
    entry->holder = NULL;
    unacked->holes++;
    while (entry_count(unacked) > 0 && !entry_at(unacked, 0)->holder) {
        BUFFER_SHIFT(&unacked->entries, struct unacked_entry);
        unacked->holes--;
    }
    if (entry_count(unacked) == 0)
        buffer_free(&unacked->entries);
    else if (unacked->holes > entry_count(unacked) / 2)
        close_holes(unacked);
    return removed;
}
