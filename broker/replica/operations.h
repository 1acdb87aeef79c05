/* operations.h: the body of a batch from a leader to a mirror: records, and lanes that have ended.
 */
#pragma once

#include "broker/store/group.h"

enum batch_flag {
    BATCH_WANTS_SYNC = 1,
    BATCH_DOUBTS = 2, /* before it, the mirror marks itself damaged: a lane is to be filled again */
    BATCH_MAKES_WHOLE = 4, /* after it, the mirror has all that the leader has */
    BATCH_ABANDONED = 8,   /* the auto-delete queue has lost its last consumer */
};

/* Zeroed, it is empty. */
struct operations {
    struct buffer bytes;
    struct record last;  /* if it is a settlement, the next may merge with it */
    size_t expected_len; /* as much as last time, since growing to it would copy */
};

void operations_add_record(struct operations *operations, uint64_t lane,
                           const struct record *record);
void operations_add_lane_end(struct operations *operations, uint64_t lane);
void operations_clear(struct operations *operations);

/* False if they are malformed, cannot follow what the group holds, or reach seq_end. */
bool operations_apply(struct slice bytes, struct spool_group *group, uint64_t seq_end,
                      struct task *on_room);
