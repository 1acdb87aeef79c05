/* checksum.c: apart from hash.c, whose short keys are best served by an inlined XXH3. */
#include "lib/base/hash.h"

#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* the widest vectors that this processor has */
#else
#include <xxhash.h>
#endif

uint64_t hash_checksum(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.len);
}
