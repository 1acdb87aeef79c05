/* marks.h: how far a queue has got through each node's numbered publishes, so that it can tell
 * which of those that are sent again after a failover it has already. They travel with the records,
 * live only in memory, and may lag but never lead: a lost mark costs a flagged repeat. Pure. */
#pragma once

#include "lib/base/buffer.h"

struct mark {
    uint64_t origin, boot;
    uint64_t seen, last_refused;
};

/* A set of marks is a buffer of struct mark. */

/* Borrows the origin's mark until the set next changes, starting it again for a new boot. */
struct mark *marks_open(struct buffer *marks, uint64_t origin, uint64_t boot);

void marks_encode(struct buffer *out, const struct buffer *marks);
void marks_replace(struct buffer *marks, struct slice encoded);

/* Keeps only what both sets vouch for. */
void marks_intersect(struct buffer *marks, struct slice encoded);
