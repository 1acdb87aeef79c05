/* confirms.h: one publisher's numbered publishes, each waiting for all the queues that it reached.
 * Results come out in order, and in runs, so that one frame confirms many. */
#pragma once

#include "broker/queue/handle.h"

struct confirms;

/* Defers on_result whenever confirms_take() has something. */
struct confirms *confirms_new(struct loop *loop, struct task *on_result);

/* Gives it up. It frees itself once the queues have answered. */
void confirms_release(struct confirms *confirms);

/* Starts the next tag, counting from 1. It is accepted unless something counted says otherwise. */
void confirms_begin(struct confirms *confirms);

/* What to hand to a queue for the newest tag, and where to count that queue's first answer. */
struct confirmer *confirms_confirmer(struct confirms *confirms);
uint64_t confirms_newest_tag(const struct confirms *confirms);
void confirms_count(struct confirms *confirms, enum publish_outcome outcome);

/* How many tags confirms_take() has yet to give. */
size_t confirms_outstanding(const struct confirms *confirms);

struct confirm_run {
    uint64_t last_tag, count;
    bool accepted;
};

bool confirms_take(struct confirms *confirms, struct confirm_run *run);
