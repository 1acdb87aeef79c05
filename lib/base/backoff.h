/* backoff.h: how long to wait before trying again. */
#pragma once

#include <stdint.h>

/* The first wait, doubled for each earlier failure in a row, up to the longest. */
static inline uint64_t backoff_ms(uint64_t first_ms, uint64_t longest_ms, unsigned earlier_failures)
{
    uint64_t wait_ms = first_ms;
    for (unsigned i = 0; i < earlier_failures && wait_ms < longest_ms; i++)
        wait_ms *= 2;
    return wait_ms < longest_ms ? wait_ms : longest_ms;
}
