/* histogram.h: counts values in buckets less than 1% wide, to find percentiles in fixed memory. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 7,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS
};

/* Zeroed, it is empty. */
struct histogram {
    uint64_t max;
    uint64_t counts[HISTOGRAM_BUCKETS];
};

/* A bucket is named by the value's leading bits and by how far they were shifted. */
static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    unsigned top_bit = 63 - (unsigned)__builtin_clzll(value | 1U << HISTOGRAM_PRECISION_BITS);
    unsigned shift = top_bit - HISTOGRAM_PRECISION_BITS;
    histogram->counts[((uint64_t)shift << HISTOGRAM_PRECISION_BITS) + (value >> shift)]++;
    if (value > histogram->max)
        histogram->max = value;
}

/* A value that at least this share of the values do not exceed, rounded up; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);
