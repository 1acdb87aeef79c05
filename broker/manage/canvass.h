/* canvass.h: puts a call to the other members of the cluster, where deputy.h answers it.
 *
 * A member that has no link, or falls silent, is done without. On a standalone node, and for a call
 * that is itself a member's, nobody is asked and `then` is called at once. */
#pragma once

#include "broker/manage/call.h"

struct answer {
    uint64_t member;
    unsigned status; /* 0 if the member failed */
    struct buffer body;
};

#define FOR_EACH_ANSWER(each, call)                                                                \
    for (const struct answer *(each) = (const void *)buffer_slice(&(call)->answers).data;          \
         (each) && (const void *)(each) <                                                          \
                       (const void *)buffer_at(&(call)->answers, buffer_len(&(call)->answers));    \
         (each)++)

/* Asks as the route's flags say, for call->answers or call->shares. */
void canvass_prepare(struct call *call, void (*then)(struct call *call));

/* For what is not here: passes on the answer of that member, or with REQUEST_EVERYONE of the one
 * that has it. Without one it calls `then`, by which time the call's vhost may be gone. */
void canvass_forward(struct call *call, uint64_t member, void (*then)(struct call *call));

/* Whether that node has answered in full. */
bool canvass_has_heard(const struct call *call, const char *node);
