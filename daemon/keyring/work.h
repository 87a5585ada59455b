/* Counts of the requests that were computed. */
#ifndef KEYRING_WORK_H
#define KEYRING_WORK_H

#include <stdatomic.h>

#include "workload.h"

enum work_kind {
    WORK_SIGNS,
    WORK_DECRYPTS,
    WORK_PREMASTERS,
    WORK_WAIT,     /* nanoseconds */
    WORK_BASELINE, /* nanoseconds that OpenSSL would have spent */
    WORK_BATCHES,  /* of one request, then of two, and so on */
    WORK_KINDS = WORK_BATCHES + BATCH_MAX_SIZE,
};

struct work {
    uint64_t of[WORK_KINDS];
};

/* Any thread may add to it or read it. */
struct shared_work {
    _Atomic uint64_t of[WORK_KINDS];
};

static inline void work_publish(struct shared_work *total, const struct work *part)
{
    for (size_t kind = 0; kind < WORK_KINDS; kind++) {
        if (part->of[kind] != 0) {
            total->of[kind] += part->of[kind];
        }
    }
}

static inline void work_gather(struct work *total, const struct shared_work *part)
{
    for (size_t kind = 0; kind < WORK_KINDS; kind++) {
        total->of[kind] += part->of[kind];
    }
}

#endif
