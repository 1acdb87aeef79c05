/* entropy.c: the linker sends the broker's calls here, so that salts, ids, the order of hash tables
 * and the length of time slices are the same in every run. */
#include "world.h"

#include <time.h>

static uint64_t state;

void entropy_reset(guint32 seed)
{
    state = seed;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
ssize_t __wrap_getrandom(void *bytes, size_t len, unsigned flags);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

ssize_t __wrap_getrandom(void *bytes, size_t len, unsigned flags G_GNUC_UNUSED)
{
    for (size_t i = 0; i < len; i++) {
        state++;
        ((uint8_t *)bytes)[i] = (uint8_t)hash_checksum(slice_of(&state, sizeof(state)));
    }
    return (ssize_t)len;
}

int __wrap_clock_gettime(clockid_t clock G_GNUC_UNUSED, struct timespec *now)
{
    *now = (struct timespec){.tv_sec = 1};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */
