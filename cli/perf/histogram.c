#include "cli/perf/histogram.h"

#include <glib.h>

static uint64_t highest_value_in(uint64_t bucket)
{
    uint64_t shift = MAX(bucket >> HISTOGRAM_PRECISION_BITS, 1) - 1;
    uint64_t leading_bits = bucket - (shift << HISTOGRAM_PRECISION_BITS);
    return ((leading_bits + 1) << shift) - 1;
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    uint64_t total = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        total += histogram->counts[bucket];

    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->counts[bucket];
        if (seen > 0 && (double)seen * 100 >= (double)total * percent)
            return MIN(highest_value_in(bucket), histogram->max);
    }
    return 0;
}
