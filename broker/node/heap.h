/* heap.h: keeps freed memory while the node is busy, and gives it back when it is not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, it is ready for use. */
struct heap {
    unsigned turns;       /* of the loop, at the last tick */
    unsigned quiet_ticks; /* in a row */
    bool was_busy;        /* since memory was last given back */
    uint64_t last_release_ms;
};

/* Call once, before starting threads. */
void heap_configure(void);

/* `turns` counts the loop's turns, which tells whether anything but ticks is happening. */
void heap_tick(struct heap *heap, uint64_t now_ms, unsigned turns, bool memory_is_tight);
