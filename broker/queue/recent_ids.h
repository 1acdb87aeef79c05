/* recent_ids.h: the last N message ids that a queue accepted, for dropping publishes that are sent
 * again. Ids of stored messages are kept in a spool of their own, so they survive a restart. */
#pragma once

#include "broker/queue/lane.h"

struct recent_ids;

struct recent_ids *recent_ids_new(const struct lane_owner *queue, size_t window);

/* Also deletes what it has stored, if asked to. */
void recent_ids_free(struct recent_ids *ids, bool delete_stored);

/* Takes a recovered spool, and starts reading it. Nothing may be published until that is done. */
void recent_ids_adopt(struct recent_ids *ids, struct spool *recovered);
bool recent_ids_is_loading(const struct recent_ids *ids);

bool recent_ids_contains(const struct recent_ids *ids, struct slice id);

/* Forgets the oldest id if the window is full. */
void recent_ids_add(struct recent_ids *ids, struct slice id, bool stored);
