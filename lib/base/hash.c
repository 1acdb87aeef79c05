#include "lib/base/hash.h"

#include "lib/base/random.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint8_t secret[XXH3_SECRET_DEFAULT_SIZE];

__attribute__((constructor)) static void choose_secret(void)
{
    random_fill(secret, sizeof(secret));
}

uint64_t hash_keyed(struct slice bytes, uint64_t previous)
{
    uint64_t pair[] = {XXH3_64bits_withSecret(bytes.data, bytes.len, secret, sizeof(secret)),
                       previous};
    return previous ? XXH3_64bits_withSecret(pair, sizeof(pair), secret, sizeof(secret)) : pair[0];
}

static guint hash_slice_key(gconstpointer key)
{
    return (guint)hash_keyed(*(const struct slice *)key, 0);
}

static gboolean slice_keys_equal(gconstpointer a, gconstpointer b)
{
    return slice_equal(*(const struct slice *)a, *(const struct slice *)b);
}

GHashTable *slice_table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(hash_slice_key, slice_keys_equal, NULL, free_value);
}
