/* The passes that could be made of a group's requests. Each serves the oldest, so none starves. */
#ifndef SCHED_SHAPES_H
#define SCHED_SHAPES_H

#include "sched/state.h"

struct shape {
    uint64_t members; /* 0: plain lanes, filled up from all that share them */
    unsigned batches;
    unsigned requests;
    float cost;
};

static inline float shape_cost_of_each(const struct shape *shape)
{
    return shape->cost / (float)shape->requests;
}

/* Size 1 is plain lanes. */
float group_cost(const struct sched_group *group, unsigned size, unsigned batches);

/* The largest tree that the group and the settings allow. */
unsigned group_largest(const struct sched_group *group, const struct sched_config *config);

bool group_has_plan(const struct sched_group *group, uint64_t members);

/* Plain lanes, as full as they can be. */
struct shape shape_plain(const struct sched_group *group);

/* A tree with at least one full batch. The group has `size` or more FIFOs occupied. */
struct shape shape_full_tree(const struct sched_group *group, unsigned size);

/* The least cost for each request, with a tree of at most `largest` members or with none. */
struct shape shape_cheapest(const struct sched_group *group, unsigned largest);

#endif
