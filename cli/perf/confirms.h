/* confirms.h: which of a channel's publishes the broker has yet to confirm. Pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* Zeroed, nothing has been published. Confirms may come in any order. */
struct confirms {
    uint64_t outstanding;
    uint64_t settled_through; /* every tag up to this one is confirmed */
    struct buffer waiting;    /* a byte per later tag: 1 until it is confirmed */
};

void confirms_expect(struct confirms *confirms, size_t count);

/* Fails for a tag that was never published, or that is confirmed singly a second time. */
bool confirms_settle(struct confirms *confirms, uint64_t tag, bool multiple, struct error *error);

void confirms_free(struct confirms *confirms);
