/* order.h: comparisons for sorting and for trees, with results like strcmp()'s. */
#pragma once

#include <glib.h>
#include <stdint.h>

static inline int order_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* For a GTree whose keys point to uint64_t. */
static inline int order_u64_keys(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    return order_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* For a GTree whose keys are GSIZE_TO_POINTER() of a number. */
static inline int order_direct_keys(gconstpointer a, gconstpointer b)
{
    return order_u64(GPOINTER_TO_SIZE(a), GPOINTER_TO_SIZE(b));
}
