#include "broker/store/message_map.h"

#include "lib/base/order.h"

enum {
    PAGE_SLOTS = 64,
    CACHE_LINE_BYTES = 64,
    PREFETCHED_BYTES = 384
};

struct message_page {
    uint64_t number;
    uint64_t occupied;                 /* a bit per slot */
    struct message *slots[PAGE_SLOTS]; /* set only where the bit is */
};

static uint64_t slot_bit(uint64_t seq)
{
    return (uint64_t)1 << (seq % PAGE_SLOTS);
}

/* The page that holds seq, or else the next one. */
static struct message_page *page_from(struct message_map *map, uint64_t seq)
{
    uint64_t number = seq / PAGE_SLOTS;
    if (G_LIKELY(map->recent && map->recent->number == number))
        return map->recent;
    GTreeNode *node = map->pages ? g_tree_lower_bound(map->pages, &number) : NULL;
    return map->recent = node ? g_tree_node_value(node) : NULL;
}

static struct message_page *page_of(struct message_map *map, uint64_t seq)
{
    struct message_page *page = page_from(map, seq);
    return page && page->number == seq / PAGE_SLOTS ? page : NULL;
}

void message_map_free(struct message_map *map)
{
    if (map->pages)
        g_tree_destroy(map->pages);
    *map = (struct message_map){0};
}

void message_map_put(struct message_map *map, uint64_t seq, struct message *message)
{
    struct message_page *page = page_of(map, seq);
    if (!page) {
        if (!map->pages)
            map->pages = g_tree_new_full(order_u64_keys, NULL, NULL, g_free);
        page = map->recent = g_new(struct message_page, 1);
        page->number = seq / PAGE_SLOTS;
        page->occupied = 0;
        g_tree_insert(map->pages, &page->number, page);
    }
    page->occupied |= slot_bit(seq);
    page->slots[seq % PAGE_SLOTS] = message;
}

struct message *message_map_get(struct message_map *map, uint64_t seq)
{
    const struct message_page *page = page_of(map, seq);
    return page && page->occupied & slot_bit(seq) ? page->slots[seq % PAGE_SLOTS] : NULL;
}

uint64_t message_map_count(const struct message_map *map)
{
    uint64_t count = 0;
    for (GTreeNode *node = map->pages ? g_tree_node_first(map->pages) : NULL; node;
         node = g_tree_node_next(node)) {
        const struct message_page *page = g_tree_node_value(node);
        count += (uint64_t)__builtin_popcountll(page->occupied);
    }
    return count;
}

void message_map_prefetch(const struct message_map *map, uint64_t seq)
{
    const struct message_page *page = map->recent;
    if (!page || page->number != seq / PAGE_SLOTS || !(page->occupied & slot_bit(seq)))
        return;
    for (size_t offset = 0; offset < PREFETCHED_BYTES; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)page->slots[seq % PAGE_SLOTS] + offset);
}

struct message *message_map_remove(struct message_map *map, uint64_t seq)
{
    struct message *message = message_map_get(map, seq);
    if (!message)
        return NULL;
    struct message_page *page = map->recent;
    page->occupied &= ~slot_bit(seq);
    if (!page->occupied) {
        map->recent = NULL;
        g_tree_remove(map->pages, &page->number);
    }
    return message;
}

struct message *message_map_next(struct message_map *map, struct range *within, uint64_t *seq)
{
    const struct message_page *page;
    while (within->first < within->end && (page = page_from(map, within->first))) {
        uint64_t from = MAX(within->first, page->number * PAGE_SLOTS);
        uint64_t candidates = page->occupied >> (from % PAGE_SLOTS);
        if (!candidates) {
            within->first = (page->number + 1) * PAGE_SLOTS;
            continue;
        }
        *seq = from + (uint64_t)__builtin_ctzll(candidates);
        within->first = *seq + 1;
        return *seq < within->end ? page->slots[*seq % PAGE_SLOTS] : NULL;
    }
    return NULL;
}
