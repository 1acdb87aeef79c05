/* random.h: unpredictable bytes from the kernel, for salts and generated names. */
#pragma once

#include "lib/base/macros.h"

#include <stdint.h>
#include <sys/random.h>

/* len is at most 256, which the kernel always serves whole. */
static inline void random_fill(void *bytes, size_t len)
{
    ssize_t filled = getrandom(bytes, len, 0);
    WR_ASSERT(filled == (ssize_t)len);
}

static inline uint64_t random_u64(void)
{
    uint64_t value;
    random_fill(&value, sizeof(value));
    return value;
}
