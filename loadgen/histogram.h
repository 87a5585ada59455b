/* Latencies in fixed memory. A percentile is within 0.2% of the true one. */
#ifndef LOADGEN_HISTOGRAM_H
#define LOADGEN_HISTOGRAM_H

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 8,
    HISTOGRAM_BUCKETS = (65 - HISTOGRAM_PRECISION_BITS) << HISTOGRAM_PRECISION_BITS,
};

struct histogram {
    uint64_t count;
    uint64_t max;
    double sum;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* The least value that this fraction of all values do not exceed. 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double fraction);

#endif
