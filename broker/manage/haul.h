/* haul.h: messages that have been got from a queue, and writing them as JSON a piece at a time. */
#pragma once

#include "lib/client/message.h"

/* Zeroed, it is empty, and writes payloads as text where they are UTF-8. */
struct haul {
    bool always_base64;
    size_t bytes; /* of all that has been added */

    /* The rest is haul.c's. */
    struct buffer messages;
    size_t written, offset;
    bool is_checked, is_binary;
};

void haul_free(struct haul *haul);

/* Copies a basic.get_ok, with at most that much of its body. */
void haul_add(struct haul *haul, const struct client_message *message, size_t max_payload_bytes);

/* Appends a little more of the array, and returns true at its end. */
bool haul_write_some(struct haul *haul, struct buffer *out);
