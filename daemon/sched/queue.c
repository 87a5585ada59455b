/* Adds and removes queues, with their groups and lanes. */
#include <stdlib.h>

#include "sched/state.h"

/* These are few, and outlast their queues so that a reload keeps what they measured. */
static struct sched_lanes *find_lanes(struct scheduler *scheduler, const struct workload *workload)
{
    for (struct sched_lanes *lanes = scheduler->all_lanes; lanes != NULL; lanes = lanes->next) {
        if (lanes->shape.lane_class == workload->shape.lane_class &&
            lanes->shape.parts == workload->shape.parts &&
            lanes->shape.width == workload->shape.width) {
            return lanes;
        }
    }

    struct sched_lanes *lanes = malloc(sizeof *lanes);
    if (lanes == NULL) {
        return NULL;
    }
    *lanes = (struct sched_lanes){
        .next = scheduler->all_lanes, .shape = workload->shape, .pace = {.factor = 1}};
    demand_init(&lanes->demand);
    lanes->costs = costs_new(workload, 1, 1, &lanes->pace);
    if (lanes->costs == NULL) {
        free(lanes);
        return NULL;
    }
    scheduler->all_lanes = lanes;
    return lanes;
}

void all_lanes_free(struct sched_lanes *all_lanes)
{
    while (all_lanes != NULL) {
        struct sched_lanes *next = all_lanes->next;
        free(all_lanes->costs);
        free(all_lanes);
        all_lanes = next;
    }
}

static void group_init(struct sched_group *group, struct sched_queue *queue, size_t first,
                       unsigned size)
{
    unsigned full_pass = MIN(size, BATCH_MAX_SIZE) * queue->lanes->shape.width;
    group->queue = queue;
    group->fifos = &queue->fifos[first];
    group->flow = &queue->lanes->flow;
    group->size = size;
    group->request_cost = costs_get(queue->lanes->costs, 1, 1);
    group->weight = CALLER_WINDOW / (WINDOW_PASSES * full_pass);
    for (unsigned member = 0; member < size; member++) {
        group->fifos[member].group = group;
        link_init(&group->fifos[member].list);
    }
}

static bool add_trees(struct sched_group *group, const struct workload *workload)
{
    group->trees = calloc(1, sizeof *group->trees);
    if (group->trees == NULL) {
        return false;
    }
    group->flow = &group->trees->flow;
    demand_init(&group->trees->demand);
    group->trees->member_change_ratio = 1;
    group->trees->costs =
        costs_new(workload, 2, MIN(group->size, BATCH_MAX_SIZE), &group->queue->lanes->pace);
    return group->trees->costs != NULL;
}

static bool add_groups(struct sched_queue *queue, const struct workload *workload)
{
    unsigned together = (unsigned)MAX(workload->batchable, 1);
    queue->fifos = calloc(workload->size, sizeof *queue->fifos);
    queue->groups = calloc(1 + workload->size - together, sizeof *queue->groups);
    if (queue->fifos == NULL || queue->groups == NULL) {
        return false;
    }
    group_init(&queue->groups[0], queue, 0, together);
    for (size_t member = together; member < workload->size; member++) {
        group_init(&queue->groups[1 + member - together], queue, member, 1);
    }
    return together == 1 || add_trees(&queue->groups[0], workload);
}

struct sched_queue *scheduler_add_queue(struct scheduler *scheduler,
                                        const struct workload *workload)
{
    struct sched_queue *queue = malloc(sizeof *queue);
    if (queue == NULL) {
        return NULL;
    }
    *queue = (struct sched_queue){
        .lanes = find_lanes(scheduler, workload),
        .bits = workload->bits,
        .references = 1,
    };
    if (queue->lanes == NULL || !add_groups(queue, workload)) {
        sched_queue_release(queue);
        return NULL;
    }
    return queue;
}

void sched_queue_release(struct sched_queue *queue)
{
    if (--queue->references > 0) {
        return;
    }
    if (queue->groups != NULL && queue->groups[0].trees != NULL) {
        free(queue->groups[0].trees->costs);
        free(queue->groups[0].trees);
    }
    free(queue->groups);
    free(queue->fifos);
    free(queue);
}

size_t sched_queue_length(const struct sched_queue *queue)
{
    return queue->length;
}
