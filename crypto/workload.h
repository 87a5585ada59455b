/* What a family's requests cost, and which of them may run together. All of it is public. */
#ifndef BASE_WORKLOAD_H
#define BASE_WORKLOAD_H

#include <stddef.h>
#include <stdint.h>

enum {
    BATCH_MAX_SIZE = 16, /* requests in a batch, and distinct members in a pass with a tree */
    BATCH_MAX_WIDTH = 8, /* batches in a pass */
    BATCH_MAX_REQUESTS = BATCH_MAX_SIZE * BATCH_MAX_WIDTH,
    FAMILY_MAX_BATCHABLE = 64, /* so that a set of them is a uint64_t */
};

struct lane_shape {
    const char *kernel;
    unsigned lane_class; /* families of one class may share a pass that has no tree */
    unsigned lanes;
    unsigned parts; /* lanes that a batch takes. A pass runs in rounds of about equal cost */
    unsigned width; /* the batches that fill the lanes exactly: the most in a pass */
};

struct workload {
    size_t size;      /* as in struct family */
    size_t batchable; /* likewise */
    unsigned bits;
    struct lane_shape shape;
    /* A first guess at the nanoseconds of a round, by the size of its tree. Size 1 has none. */
    uint64_t round_estimate[BATCH_MAX_SIZE + 1];
    /* And at the fraction of that which a round saves, by its lanes in use. 0 stands for all. */
    float round_saving[BATCH_MAX_WIDTH];
};

#endif
