/* Settings, and the way in for requests. */
#include <stdlib.h>

#include "common/units.h"
#include "sched/state.h"

const char *const policy_names[] = {
    [POLICY_ADAPTIVE] = "adaptive", [POLICY_FIXED] = "fixed", [POLICY_DEADLINE] = "deadline", NULL};

struct sched_config sched_config_default(void)
{
    return (struct sched_config){
        .policy = POLICY_ADAPTIVE,
        .workers = 1,
        .timeout = 2 * MILLISECOND,
        .max_wait = DEFAULT_MAX_WAIT,
        .overload_wait = 250 * MILLISECOND,
        .max_queued = 16384,
    };
}

struct scheduler *scheduler_new(const struct sched_config *config)
{
    struct scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (scheduler != NULL) {
        scheduler->config = *config;
    }
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (scheduler != NULL) {
        all_lanes_free(scheduler->all_lanes);
        free(scheduler);
    }
}

void scheduler_configure(struct scheduler *scheduler, const struct sched_config *config)
{
    scheduler->config = *config;
    while (scheduler->parked.top != NULL) {
        group_wake(scheduler, (struct sched_group *)scheduler->parked.top);
    }
}

void scheduler_drain(struct scheduler *scheduler)
{
    scheduler->draining = true;
}

static void count_arrival(const struct sched_request *request, uint64_t max_wait)
{
    uint64_t rate_memory = RATE_MEMORY_IN_WAITS * MAX(max_wait, DEFAULT_MAX_WAIT);
    demand_add_request(&request->queue->lanes->demand, request->arrival, rate_memory);

    struct sched_trees *trees = request_fifo(request)->group->trees;
    if (trees != NULL) {
        demand_add_request(&trees->demand, request->arrival, rate_memory);
        float changed = request->member != trees->last_member ? 1 : 0;
        trees->member_change_ratio += (changed - trees->member_change_ratio) / MEMBER_CHANGE_MEMORY;
        trees->last_member = request->member;
    }
}

bool scheduler_submit(struct scheduler *scheduler, struct sched_request *request, uint64_t now)
{
    request->arrival = now;
    request->list = NULL;
    if (overload_refuses(scheduler, request)) {
        scheduler->stats.shed++;
        return false;
    }
    scheduler->stats.submitted++;
    count_arrival(request, scheduler->config.max_wait);
    fifos_add(scheduler, request);
    return true;
}

bool scheduler_cancel(struct scheduler *scheduler, struct sched_request *request)
{
    if (request->list == NULL) {
        return false;
    }
    fifos_remove(scheduler, request);
    group_wake(scheduler, request_fifo(request)->group);
    scheduler->stats.cancelled++;
    return true;
}

const struct sched_stats *scheduler_stats(const struct scheduler *scheduler)
{
    return &scheduler->stats;
}
