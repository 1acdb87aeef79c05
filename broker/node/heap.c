#include "broker/node/heap.h"

#include "lib/base/macros.h"

#include <malloc.h>

enum {
    QUIET_TURNS = 3,
    QUIET_TICKS = 2,
    RELEASE_INTERVAL_MS = 500
};

void heap_configure(void)
{
    /* By default, a queue that swings between empty and full faults its pages in every time. */
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
}

void heap_tick(struct heap *heap, uint64_t now_ms, unsigned turns, bool memory_is_tight)
{
    bool is_quiet = turns - heap->turns <= QUIET_TURNS;
    heap->turns = turns;
    heap->quiet_ticks = is_quiet ? heap->quiet_ticks + 1 : 0;
    heap->was_busy |= !is_quiet || heap->last_release_ms == 0;

    bool is_due = memory_is_tight || (heap->was_busy && heap->quiet_ticks >= QUIET_TICKS);
    if (!is_due || now_ms - heap->last_release_ms < RELEASE_INTERVAL_MS)
        return;
    malloc_trim(0);
    heap->was_busy = false;
    heap->last_release_ms = now_ms;
}
