/* envelope.h: the checksummed wrapping of everything in journal and segment files.
 *
 *     u32 length | u32 check of the length | u64 checksum of the payload | payload
 *
 * Both checks depend on the file's random salt, so neither stale bytes in a reused file nor a
 * message body can pass for an envelope. The first check makes it cheap to search for the next
 * intact envelope after damage. */
#pragma once

#include "lib/base/buffer.h"

enum {
    ENVELOPE_HEADER_BYTES = 16
};

/* Begin, append a payload that is not empty, then seal with the offset that begin gave. */
static inline size_t envelope_begin(struct buffer *out)
{
    size_t offset = buffer_len(out);
    buffer_extend(out, ENVELOPE_HEADER_BYTES);
    return offset;
}

void envelope_seal(struct buffer *out, size_t offset, uint64_t salt);

/* The size, header included, that an envelope at the start of input claims; 0 if there is none. */
size_t envelope_size(struct slice input, uint64_t salt);

/* True if a whole, intact envelope is at the start of input. */
bool envelope_open(struct slice input, uint64_t salt, struct slice *payload);
