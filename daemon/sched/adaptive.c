/*
 * Minimizes CPU time within the requests' batch delays. It runs the cheapest pass that the queued
 * requests allow, unless the arrivals predicted within those delays would make a cheaper one. The
 * number of idle workers has no influence.
 */
#include "sched/policy.h"

/* The period over which a group's queued requests may be deferred. */
struct delay_window {
    uint64_t start; /* the earliest arrival */
    uint64_t end;   /* the earliest end of a batch delay */
};

static struct delay_window get_delay_window(const struct sched_group *group, uint64_t max_wait)
{
    struct delay_window window = {SCHEDULER_NEVER, SCHEDULER_NEVER};
    for (uint64_t rest = group->occupied; rest != 0; rest &= rest - 1) {
        const struct link *list = &group->fifos[first_member(rest)].list;
        for (const struct link *link = list->next; link != list; link = link->next) {
            const struct sched_request *request = (const struct sched_request *)link;
            window.start = MIN(window.start, request->arrival);
            window.end = MIN(window.end, request->arrival + MIN(request->batch_delay, max_wait));
        }
    }
    return window;
}

/* Traffic that favours some exponents never fills a pass, so it must not be deferred for one. */
static bool has_deep_fifo(const struct sched_group *group)
{
    size_t max_depth = (size_t)MAX_DEFERRED_PASSES * group->queue->lanes->shape.width;
    for (uint64_t rest = group->occupied; rest != 0; rest &= rest - 1) {
        if (group->fifos[first_member(rest)].depth > max_depth) {
            return true;
        }
    }
    return false;
}

/*
 * Returns the fewest further arrivals that allow a pass that is clearly cheaper per request than
 * `current`, or 0 if there is no such pass. Arrivals are assumed to spread evenly over the members.
 */
static size_t count_missing_requests(const struct sched_group *group, unsigned max_tree_size,
                                     const struct shape *current)
{
    const struct sched_lanes *lanes = group->queue->lanes;
    if (lanes->shape.lanes == 1 && max_tree_size == 1) {
        return 0; /* the requests of such a pass run one after another */
    }
    float max_cost = CLEARLY_CHEAPER * shape_cost_of_each(current);
    size_t depth = max_tree_size == 1 ? lanes->depth : group->depth;
    size_t capacity = (size_t)max_tree_size * lanes->shape.width;
    for (size_t count = MAX(depth, current->requests) + 1; count <= capacity; count++) {
        unsigned tree_size = (unsigned)MIN(count, max_tree_size);
        float cost = group_cost(group, tree_size, (unsigned)howmany(count, max_tree_size));
        if (count <= lanes->shape.width) {
            cost = MIN(cost, group_cost(group, 1, (unsigned)count));
        }
        if (cost < max_cost * (float)count) {
            return count - depth;
        }
    }
    return 0;
}

struct decision decide_adaptive(struct scheduler *scheduler, const struct sched_group *group,
                                uint64_t now, uint64_t latest)
{
    unsigned max_tree_size = group_largest(group, &scheduler->config);
    struct shape current = shape_cheapest(group, max_tree_size);
    if (has_deep_fifo(group)) {
        return run_pass(current);
    }
    struct delay_window window = get_delay_window(group, scheduler->config.max_wait);
    uint64_t until = MIN(latest, window.end);
    if (now >= until) {
        return run_pass(current);
    }

    /* A busy family fills trees by itself. Any other key relies on all that share its lanes. */
    uint64_t duration = until - window.start;
    const struct sched_trees *trees = group->trees;
    bool is_busy_family = trees != NULL && demand_is_dense(&trees->demand, duration);
    const struct demand *demand = is_busy_family ? &trees->demand : &group->queue->lanes->demand;
    if (!is_busy_family || trees->member_change_ratio < MIN_MEMBER_CHANGE_RATIO) {
        max_tree_size = 1;
    }

    size_t missing_count = count_missing_requests(group, max_tree_size, &current);
    if (missing_count == 0 || !demand_predicts_arrivals(demand, missing_count, duration)) {
        return run_pass(current);
    }
    until = MIN(until, demand_get_idle_deadline(demand));
    /* Any arrival may shorten the window or change the cheapest pass. */
    return now < until ? hold_back(until, 1) : run_pass(current);
}
