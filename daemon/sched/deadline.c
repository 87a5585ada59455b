/*
 * Qi et al.: the batch size follows from the arrival rate and the tolerable wait, and a partial
 * batch runs when the oldest request has waited that long. Batch times are measured, not modelled.
 */
#include "sched/batch_size.h"
#include "sched/policy.h"

static unsigned choose_size(const struct sched_config *config, const struct sched_group *group)
{
    unsigned largest = MIN(group_largest(group, config), batch_size_for_bits(group->queue->bits));
    if (largest <= 1) {
        return 1;
    }

    /* The papers' server does one batch at a time. Ours has one in each worker's every lane. */
    unsigned width = group->queue->lanes->shape.width;
    double batch_time[BATCH_MAX_SIZE + 1] = {0};
    for (unsigned size = 1; size <= largest; size++) {
        batch_time[size] = group_cost(group, size, width) / (double)(width * config->workers);
    }
    unsigned size =
        batch_size_stable(group->trees->demand.rate, (double)config->max_wait, largest, batch_time);
    return size != 0 ? size : batch_size_fastest(largest, batch_time);
}

struct decision decide_deadline(struct scheduler *scheduler, const struct sched_group *group,
                                uint64_t now, uint64_t latest)
{
    unsigned size = choose_size(&scheduler->config, group);
    unsigned present = count_members(group->occupied);

    if (size == 1) {
        return run_pass(shape_plain(group));
    }
    if (present >= size) {
        return run_pass(shape_full_tree(group, size));
    }
    uint64_t deadline = MIN(group_head(group)->held_since + scheduler->config.max_wait, latest);
    return now < deadline ? hold_back(deadline, size - present)
                          : run_pass(shape_cheapest(group, size));
}
