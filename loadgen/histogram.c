#include "loadgen/histogram.h"

#include <math.h>

enum {
    PER_OCTAVE = 1 << HISTOGRAM_PRECISION_BITS
};

/* Like a floating-point number: a value keeps its top bits, and counts those that it drops. */
static unsigned bucket_of(uint64_t value)
{
    unsigned top_bit = 63 - (unsigned)__builtin_clzll(value | PER_OCTAVE);
    unsigned dropped = top_bit - HISTOGRAM_PRECISION_BITS;
    return dropped * PER_OCTAVE + (unsigned)(value >> dropped);
}

static uint64_t middle_of(unsigned bucket)
{
    unsigned dropped = bucket < PER_OCTAVE ? 0 : bucket / PER_OCTAVE - 1;
    uint64_t kept = bucket - dropped * PER_OCTAVE;
    return (kept << dropped) + ((UINT64_C(1) << dropped) >> 1);
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram->buckets[bucket_of(value)]++;
    histogram->count++;
    histogram->sum += (double)value;
    if (value > histogram->max) {
        histogram->max = value;
    }
}

uint64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
    uint64_t rank = (uint64_t)ceil(fraction * (double)histogram->count);
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen >= rank) {
            return middle_of(bucket) < histogram->max ? middle_of(bucket) : histogram->max;
        }
    }
    return histogram->max;
}
