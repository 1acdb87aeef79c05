/* unacked.h: deliveries that a client, or another node, has yet to settle, by their tags. */
#pragma once

#include "broker/queue/handle.h"

struct unacked_entry {
    uint64_t tag;
    void *holder; /* the caller's; NULL in the hole that a removed entry leaves */
    struct receipt receipt;
    uint64_t delivered_ms;
};

/* Zeroed, it is empty. */
struct unacked {
    struct buffer entries; /* ascending; the first is never a hole */
    size_t holes;
};

static inline size_t unacked_count(const struct unacked *unacked)
{
    return BUFFER_COUNT(&unacked->entries, struct unacked_entry) - unacked->holes;
}

/* Its tag must be the highest so far. */
static inline void unacked_add(struct unacked *unacked, const struct unacked_entry *entry)
{
    *BUFFER_PUSH(&unacked->entries, struct unacked_entry) = *entry;
}

/* Puts entries back under their old tags: add each, and then sort. */
void unacked_sort(struct unacked *unacked);

typedef uint64_t unacked_deadline(const struct unacked_entry *entry);

/* Each borrows an entry until the next change, or returns NULL. */
struct unacked_entry *unacked_first(const struct unacked *unacked);
struct unacked_entry *unacked_find(const struct unacked *unacked, uint64_t tag);
const struct unacked_entry *unacked_most_urgent(const struct unacked *unacked,
                                                unacked_deadline *deadline_of);

/* Returns a copy of the entry. An empty list holds no memory. */
struct unacked_entry unacked_remove(struct unacked *unacked, struct unacked_entry *entry);
