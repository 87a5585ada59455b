/* The loop of Fig. 2, turned inside out: a free worker asks for a pass, and reports on it. */
#include "common/units.h"
#include "sched/policy.h"

static policy_function *const POLICIES[] = {
    [POLICY_ADAPTIVE] = decide_adaptive,
    [POLICY_FIXED] = decide_fixed,
    [POLICY_DEADLINE] = decide_deadline,
};

/* Drops expired requests from the head of a FIFO. Returns whether any request is left. */
static bool drop_expired(struct scheduler *scheduler, struct sched_fifo *fifo, uint64_t now,
                         struct sched_pass *pass)
{
    struct sched_request *head = first_request(&fifo->list);
    for (; head != NULL && head->deadline != 0 && head->deadline <= now;
         head = first_request(&fifo->list)) {
        fifos_remove(scheduler, head);
        list_append(&pass->expired, &head->link);
        scheduler->stats.expired++;
    }
    return head != NULL;
}

/* Returns whether it dropped any. If not, a pass of this group cannot turn out empty. */
static bool drop_expired_heads(struct scheduler *scheduler, struct sched_group *group, uint64_t now,
                               struct sched_pass *pass)
{
    const struct link *before = pass->expired.previous;
    for (uint64_t rest = group->occupied; rest != 0; rest &= rest - 1) {
        drop_expired(scheduler, &group->fifos[first_member(rest)], now, pass);
    }
    return pass->expired.previous != before;
}

static void count_wait(struct sched_stats *stats, uint64_t wait)
{
    uint64_t microseconds = wait / MICROSECOND;
    int bucket = microseconds == 0 ? 0 : 64 - __builtin_clzll(microseconds);
    stats->waits[MIN(bucket, SCHED_WAIT_BUCKETS - 1)]++;
    stats->wait_max = MAX(stats->wait_max, wait);
}

/* Moves the FIFO's oldest live request, if it has one, into the pass's last batch. */
static bool take(struct scheduler *scheduler, struct sched_fifo *fifo, uint64_t now,
                 struct sched_pass *pass)
{
    if (!drop_expired(scheduler, fifo, now, pass)) {
        return false;
    }
    struct sched_request *request = first_request(&fifo->list);
    fifos_remove(scheduler, request);
    struct sched_user *user = request->caller->user;
    user->served_until = MAX(user->served_until, scheduler->turn) + request->cost;
    request->batch = pass->batches;
    pass->requests[pass->count++] = request;
    count_wait(&scheduler->stats, now - request->arrival);
    return true;
}

static void fill_plain(struct scheduler *scheduler, unsigned batches, uint64_t now,
                       struct sched_pass *pass)
{
    struct sched_lanes *lanes = pass->group->queue->lanes;
    struct sched_fifo *fifo = &pass->group->fifos[group_oldest(pass->group)];

    while (fifo != NULL && pass->batches < batches) {
        if (take(scheduler, fifo, now, pass)) {
            pass->batches++;
        }
        group_wake(scheduler, fifo->group);
        fifo = (struct sched_fifo *)lanes->fifos.top;
    }
    scheduler->stats.batches[1] += pass->batches;
    scheduler->stats.plain_passes++;
}

static void fill_tree(struct scheduler *scheduler, unsigned batches, uint64_t now,
                      struct sched_pass *pass)
{
    struct sched_group *group = pass->group;

    while (pass->batches < batches) {
        size_t before = pass->count;
        for (uint64_t rest = pass->members & group->occupied; rest != 0; rest &= rest - 1) {
            take(scheduler, &group->fifos[first_member(rest)], now, pass);
        }
        if (pass->count == before) {
            break;
        }
        scheduler->stats.batches[pass->count - before]++;
        pass->batches++;
    }
    group_wake(scheduler, group);
    scheduler->stats.tree_passes++;

    pass->new_plan = !group_has_plan(group, pass->members);
    if (pass->new_plan) {
        group->trees->recent[group->trees->next_recent++ % RECENT_TREES] = pass->members;
    }
}

/* Users pay for their requests what such requests have cost lately, batched or not. */
static void note_requests(struct sched_pass *pass, float cost)
{
    float each = cost / (float)pass->count;
    pass->group_request_count = 0;
    for (size_t i = 0; i < pass->count; i++) {
        struct sched_group *group = request_fifo(pass->requests[i])->group;
        group->request_cost += (each - group->request_cost) / COST_MEMORY;
        pass->group_request_count += group == pass->group;
    }
    demand_start_requests(&pass->group->queue->lanes->demand, pass->count);
    if (pass->group->trees != NULL) {
        demand_start_requests(&pass->group->trees->demand, pass->group_request_count);
    }
}

static void start_pass(struct scheduler *scheduler, struct sched_group *group,
                       const struct shape *shape, uint64_t now, struct sched_pass *pass)
{
    pass->group = group;
    pass->members = shape->members;
    pass->batches = 0;
    pass->new_plan = false;
    pass->has_unread_arrival = false;
    scheduler->turn = MAX(scheduler->turn, group_head(group)->turn);
    if (shape->members == 0) {
        fill_plain(scheduler, shape->batches, now, pass);
    } else {
        fill_tree(scheduler, shape->batches, now, pass);
    }
    group->queue->references++;
    note_requests(pass, shape->cost);
    if (scheduler->stats.queued == 0) {
        /* Nobody is waiting, so nobody is owed anything. */
        scheduler->turn = scheduler->latest_turn;
    }

    const struct lane_shape *layout = &group->queue->lanes->shape;
    struct sched_stats *stats = &scheduler->stats;
    stats->running += pass->count;
    stats->served += pass->count;
    stats->lanes_used += (uint64_t)pass->batches * layout->parts;
    stats->lanes_offered += (uint64_t)pass_rounds(layout, pass->batches) * layout->lanes;
}

/* While a caller has a backlog, the requests that a wait is for may be stuck in it. */
static bool must_not_idle(const struct scheduler *scheduler)
{
    return scheduler->draining || scheduler->backlogged > 0;
}

static struct sched_group *next_group(const struct scheduler *scheduler)
{
    if (scheduler->awake.top == NULL && must_not_idle(scheduler)) {
        return (struct sched_group *)scheduler->parked.top;
    }
    return (struct sched_group *)scheduler->awake.top;
}

static void wake_due_groups(struct scheduler *scheduler, uint64_t now)
{
    while (scheduler->parked.top != NULL && scheduler->parked.top->key <= now) {
        group_wake(scheduler, (struct sched_group *)scheduler->parked.top);
    }
}

/* Returns the pass that the policy selects. If that has no batches, the group is now parked. */
static struct shape apply_policy(struct scheduler *scheduler, struct sched_group *group,
                                 uint64_t now)
{
    group_review_urgency(group, now);
    bool forced = group->node.heap == &scheduler->parked || scheduler->draining;
    uint64_t latest = forced ? now : group->urgent_at;
    struct decision decision = POLICIES[scheduler->config.policy](scheduler, group, now, latest);
    if (decision.shape.batches == 0) {
        group->missing = decision.missing;
        heap_put(&scheduler->parked, &group->node, decision.until);
    }
    return decision.shape;
}

bool scheduler_next(struct scheduler *scheduler, uint64_t now, struct sched_pass *pass)
{
    pass->count = 0;
    link_init(&pass->expired);
    wake_due_groups(scheduler, now);

    for (struct sched_group *group; (group = next_group(scheduler)) != NULL;) {
        if (drop_expired_heads(scheduler, group, now, pass)) {
            group_wake(scheduler, group);
            continue;
        }
        struct shape shape = apply_policy(scheduler, group, now);
        if (shape.batches > 0) {
            start_pass(scheduler, group, &shape, now, pass);
            return true;
        }
    }
    return false;
}

uint64_t scheduler_poll(struct scheduler *scheduler, uint64_t now)
{
    wake_due_groups(scheduler, now);
    while (scheduler->awake.top != NULL &&
           apply_policy(scheduler, (struct sched_group *)scheduler->awake.top, now).batches == 0) {
    }
    return scheduler_due(scheduler);
}

uint64_t scheduler_due(const struct scheduler *scheduler)
{
    if (scheduler->awake.top != NULL) {
        return 0;
    }
    if (scheduler->parked.top == NULL) {
        return SCHEDULER_NEVER;
    }
    return must_not_idle(scheduler) ? 0 : scheduler->parked.top->key;
}

struct sched_lone scheduler_lone(const struct scheduler *scheduler)
{
    if (scheduler->stats.queued != 1 || scheduler->stats.running != 0) {
        return (struct sched_lone){.cost = SCHEDULER_NEVER};
    }
    const struct heap *heap = scheduler->awake.top != NULL ? &scheduler->awake : &scheduler->parked;
    const struct sched_group *group = (const struct sched_group *)heap->top;
    float cost = group_cost(group, 1, 1);
    bool rare = group->queue->lanes->demand.rate * cost < RARE_OVERLAP;
    return (struct sched_lone){(uint64_t)cost, rare};
}

static void learn_cost(struct scheduler *scheduler, const struct sched_pass *pass, uint64_t cost)
{
    const struct sched_group *group = pass->group;

    scheduler->recent_cost += (double)cost - scheduler->recent_cost / COST_MEMORY;
    scheduler->recent_requests += (double)pass->count - scheduler->recent_requests / COST_MEMORY;
    if (pass->members == 0) {
        costs_record(group->queue->lanes->costs, 1, pass->batches, cost);
    } else if (!pass->new_plan) {
        costs_record(group->trees->costs, count_members(pass->members), pass->batches, cost);
    }
}

void scheduler_done(struct scheduler *scheduler, const struct sched_pass *pass, uint64_t cost,
                    uint64_t now)
{
    scheduler->stats.running -= pass->count;
    scheduler->stats.busy += cost;
    if (cost != 0) {
        learn_cost(scheduler, pass, cost);
    }
    demand_complete_requests(&pass->group->queue->lanes->demand, pass->count,
                             pass->has_unread_arrival, now);
    if (pass->group->trees != NULL) {
        demand_complete_requests(&pass->group->trees->demand, pass->group_request_count,
                                 pass->has_unread_arrival, now);
    }
    sched_queue_release(pass->group->queue);
}
