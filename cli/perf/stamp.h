/* stamp.h: what every body starts with, so that its consumer can check order and measure delay. */
#pragma once

#include "lib/base/bytes.h"

enum {
    STAMP_BYTES = 16
};

struct stamp {
    uint64_t sequence; /* counts a publisher's messages */
    uint64_t sent_ns;  /* on the monotonic clock */
};

static inline void stamp_store(uint8_t *body, struct stamp stamp)
{
    store_u64(store_u64(body, stamp.sequence), stamp.sent_ns);
}

static inline struct stamp stamp_load(const uint8_t *body)
{
    return (struct stamp){load_u64(body), load_u64(body + sizeof(uint64_t))};
}
