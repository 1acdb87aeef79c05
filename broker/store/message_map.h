/* message_map.h: the messages of one spool that are in memory, by sequence number.
 * Pages of neighbouring numbers make access in order cheap, and gaps free. It counts no
 * references. */
#pragma once

#include "broker/message/message.h"
#include "broker/store/range_set.h"

/* Zeroed, it is empty. */
struct message_map {
    GTree *pages;
    struct message_page *recent;
};

/* The map must be empty. */
void message_map_free(struct message_map *map);

/* There must be no message at seq yet. */
void message_map_put(struct message_map *map, uint64_t seq, struct message *message);

/* Both return NULL if there is none. */
struct message *message_map_get(struct message_map *map, uint64_t seq);
struct message *message_map_remove(struct message_map *map, uint64_t seq);

/* Visits every page. */
uint64_t message_map_count(const struct message_map *map);

/* Asks the CPU to fetch the message at seq, if it is near the one last looked up. */
void message_map_prefetch(const struct message_map *map, uint64_t seq);

/* Returns the first message inside `within`, and moves `within` past it. */
struct message *message_map_next(struct message_map *map, struct range *within, uint64_t *seq);
