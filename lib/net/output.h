/* output.h: what a stream has yet to send: copied bytes, with borrowed runs spliced between. */
#pragma once

#include "lib/base/buffer.h"

#include <sys/uio.h>

typedef void output_release(void *owner);

/* Zeroed, it is empty. Append copied bytes straight to `bytes`. */
struct output {
    struct buffer bytes;
    struct buffer loans;
    uint64_t bytes_sent; /* of `bytes`, ever */
    size_t loaned_len;
};

static inline size_t output_len(const struct output *output)
{
    return buffer_len(&output->bytes) + output->loaned_len;
}

/* Appends bytes without copying them. Calls release(owner) once they are sent or dropped. */
void output_borrow(struct output *output, struct slice bytes, output_release *release, void *owner);

/* Describes the front of the output in at most `capacity` parts, and returns how many. */
size_t output_gather(const struct output *output, struct iovec *parts, size_t capacity);

/* Drops len bytes from the front. */
void output_consume(struct output *output, size_t len);

void output_free(struct output *output);
