#include "sched/costs.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/allocation.h"
#include "sched/tuning.h"

unsigned pass_rounds(const struct lane_shape *shape, unsigned batches)
{
    return (batches * shape->parts + shape->lanes - 1) / shape->lanes;
}

struct costs *costs_new(const struct workload *workload, unsigned smallest, unsigned largest,
                        struct pace *pace)
{
    size_t rows = largest - smallest + 1;
    struct costs *costs = allocate_struct(sizeof *costs, rows, sizeof costs->weights[0]);
    if (costs == NULL) {
        return NULL;
    }
    costs->pace = pace;
    costs->smallest = smallest;
    for (unsigned size = smallest; size <= largest; size++) {
        for (unsigned batches = 1; batches <= workload->shape.width; batches++) {
            const struct lane_shape *shape = &workload->shape;
            float rounds = (float)pass_rounds(shape, batches) -
                           workload->round_saving[batches * shape->parts % shape->lanes];
            costs->weights[size - smallest][batches - 1] =
                (float)MAX(workload->round_estimate[size], 1) * rounds;
        }
    }
    return costs;
}

/* From 0 to 1, and unrelated for neighbouring arguments. */
static float scatter(uint64_t passes, unsigned size)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (passes * BATCH_MAX_SIZE + size) * golden;
    mixed = (mixed ^ mixed >> 32) * golden;
    return (float)(mixed >> 48) / 65536;
}

float costs_get(const struct costs *costs, unsigned size, unsigned batches)
{
    const struct pace *pace = costs->pace;
    float cost = costs->weights[size - costs->smallest][batches - 1] * pace->factor;
    if (pace->passes % PROBE_EVERY == PROBE_EVERY - 1) {
        cost *= 1 + PROBE_HANDICAP * scatter(pace->passes, size);
    }
    return cost;
}

void costs_record(struct costs *costs, unsigned size, unsigned batches, uint64_t cost)
{
    struct pace *pace = costs->pace;
    float *weight = &costs->weights[size - costs->smallest][batches - 1];
    float error = logf((float)cost / (*weight * pace->factor));
    error = MAX(-ERROR_LIMIT, MIN(error, ERROR_LIMIT));
    pace->factor *= expf(PACE_GAIN * error);
    pace->passes++;
    *weight *= expf(WEIGHT_GAIN * error);
}
