/*
 * What each shape of pass costs on this machine.
 *
 * A shared machine can run at half speed for seconds on end. If that were booked to whichever
 * shape was in use, the best shape would look dear. So a cost is a product: the machine's pace,
 * which is followed closely, and the shape's own weight, which is learnt slowly. Each number of
 * batches has a weight of its own, since a pass that is nearly empty may take a quicker way.
 */
#ifndef SCHED_COSTS_H
#define SCHED_COSTS_H

#include "workload.h"

struct pace {
    float factor; /* starts at 1 */
    uint64_t passes;
};

struct costs {
    struct pace *pace; /* shared by all that run on the same lanes */
    unsigned smallest;
    float weights[][BATCH_MAX_WIDTH]; /* by tree size - smallest, and batches - 1 */
};

unsigned pass_rounds(const struct lane_shape *shape, unsigned batches);

/* For tree sizes from smallest to largest; size 1 is plain lanes. Release it with free(). */
[[nodiscard]] struct costs *costs_new(const struct workload *workload, unsigned smallest,
                                      unsigned largest, struct pace *pace);

/* Now and then it overstates costs unevenly: see PROBE_EVERY. */
float costs_get(const struct costs *costs, unsigned size, unsigned batches);

void costs_record(struct costs *costs, unsigned size, unsigned batches, uint64_t cost);

#endif
