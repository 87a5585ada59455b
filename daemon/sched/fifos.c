/*
 * The FIFOs, and fairness.
 *
 * Between users it is start-time fair queueing (Goyal, Vin and Cheng). A request's turn is the cost
 * of all that its user has asked for before, but no earlier than the turn that is being served. So
 * a user who asks for little goes to the front, and one who is alone is served in order.
 *
 * Between a user's connections it is a window. A caller may have only a few passes' worth of
 * requests in the FIFOs. The rest wait in its own backlog, and join the tail as its earlier ones
 * leave. So a flood delays other callers by that window, and not by its whole length.
 *
 * Between a user's flows it is an express lane. The requests of a flow that has little work queued,
 * being cheap or few, skip the window and take their turns from a second clock. That runs faster
 * than the first, so they cannot take all of the user's share, and the first is charged for them
 * too, so the user gains nothing on other users.
 */
#include "sched/state.h"

struct sched_fifo *request_fifo(const struct sched_request *request)
{
    return &request->queue->fifos[request->member];
}

unsigned group_oldest(const struct sched_group *group)
{
    unsigned oldest = first_member(group->occupied);
    for (uint64_t rest = group->occupied; rest != 0; rest &= rest - 1) {
        unsigned member = first_member(rest);
        if (group->fifos[member].node.key < group->fifos[oldest].node.key) {
            oldest = member;
        }
    }
    return oldest;
}

const struct sched_request *group_head(const struct sched_group *group)
{
    return first_request(&group->fifos[group_oldest(group)].list);
}

void group_wake(struct scheduler *scheduler, struct sched_group *group)
{
    if (group->occupied == 0) {
        heap_remove(&group->node);
    } else {
        heap_put(&scheduler->awake, &group->node, group_head(group)->turn);
    }
}

static void note_deadline(struct sched_group *group, const struct sched_request *request)
{
    if (request->deadline != 0) {
        /* Half of its time is left for the pass and the way back. */
        group->urgent_at = MIN(group->urgent_at, request->arrival / 2 + request->deadline / 2);
    }
}

void group_review_urgency(struct sched_group *group, uint64_t now)
{
    /* A group with more than any pass can take has nothing to wait for. */
    if (group->urgent_at > now || group->depth > BATCH_MAX_REQUESTS) {
        return;
    }
    group->urgent_at = SCHEDULER_NEVER;
    for (uint64_t rest = group->occupied; rest != 0; rest &= rest - 1) {
        const struct link *list = &group->fifos[first_member(rest)].list;
        for (const struct link *link = list->next; link != list; link = link->next) {
            note_deadline(group, (const struct sched_request *)link);
        }
    }
}

static void fifo_head_changed(struct sched_fifo *fifo)
{
    struct sched_group *group = fifo->group;
    uint64_t bit = member_bit((unsigned)(fifo - group->fifos));
    if (first_request(&fifo->list) == NULL) {
        group->occupied &= ~bit;
        heap_remove(&fifo->node);
    } else {
        group->occupied |= bit;
        heap_put(&group->queue->lanes->fifos, &fifo->node, first_request(&fifo->list)->turn);
    }
}

/* A parked group sleeps through the arrivals that cannot change the policy's mind. */
static bool arrival_wakes(const struct scheduler *scheduler, struct sched_group *group)
{
    if (group->node.heap != &scheduler->parked) {
        return group->node.heap == NULL;
    }
    return --group->missing == 0 || group->urgent_at < group->node.key;
}

static struct sched_request **hint_for(const struct sched_request *request)
{
    return &request->caller->user->newest[request->member % SCHED_USER_HINTS];
}

/* Before the first request whose turn is later. */
static struct link *place_in(struct sched_fifo *fifo, const struct sched_request *request)
{
    if (link_alone(&fifo->list) ||
        ((struct sched_request *)fifo->list.previous)->turn <= request->turn) {
        return &fifo->list;
    }
    const struct sched_request *hint = *hint_for(request);
    bool helps = hint != NULL && hint->list == &fifo->list && hint->turn <= request->turn;
    struct link *place = helps ? hint->link.next : fifo->list.next;
    while (((struct sched_request *)place)->turn <= request->turn) {
        place = place->next;
    }
    return place;
}

static uint64_t cost_of(const struct sched_request *request)
{
    return 1 + (uint64_t)request_fifo(request)->group->request_cost;
}

/* With the request, its flow has at most half of an even part of its user's work. */
bool fifos_is_express(const struct scheduler *scheduler, const struct sched_request *request)
{
    uint64_t of_flow = request_fifo(request)->group->flow->admitted_cost;
    size_t flows = scheduler->flows + (of_flow == 0);
    return 2 * flows * (of_flow + cost_of(request)) <= request->caller->user->admitted_cost;
}

/* Returns whether it has overtaken all of its group. */
static bool give_turn(struct scheduler *scheduler, struct sched_request *request, bool express)
{
    const struct sched_group *group = request_fifo(request)->group;
    struct sched_user *user = request->caller->user;
    if (scheduler->users > 1) {
        /* It does not pay for requests that were cancelled or came too late. */
        uint64_t owed = MAX(user->served_until, scheduler->turn) + user->admitted_cost;
        user->next_turn = MIN(user->next_turn, owed);
    }
    request->turn = MAX(user->next_turn, scheduler->turn);
    request->cost = cost_of(request);
    user->next_turn = request->turn + request->cost;
    user->admitted_cost += request->cost;
    if (express) {
        request->turn = MIN(request->turn, MAX(user->next_express_turn, scheduler->turn));
        user->next_express_turn = request->turn + EXPRESS_PARTS * request->cost;
    }

    bool overtakes = request->turn < scheduler->latest_turn && group->depth > 0 &&
                     request->turn <= group_head(group)->turn;
    request->held_since =
        overtakes ? MIN(group_head(group)->held_since, request->arrival) : request->arrival;
    scheduler->latest_turn = MAX(scheduler->latest_turn, request->turn);
    return overtakes;
}

static void admit(struct scheduler *scheduler, struct sched_request *request)
{
    struct sched_fifo *fifo = request_fifo(request);
    struct sched_group *group = fifo->group;

    bool express = fifos_is_express(scheduler, request);
    bool overtakes = give_turn(scheduler, request, express);
    request->weight = express ? 0 : group->weight;
    request->caller->admitted_weight += request->weight;
    scheduler->flows += group->flow->admitted_cost == 0;
    group->flow->admitted_cost += request->cost;
    link_insert_before(place_in(fifo, request), &request->link);
    request->list = &fifo->list;
    *hint_for(request) = request;
    fifo->depth++;
    if (first_request(&fifo->list) == request) {
        fifo_head_changed(fifo);
    }
    request->queue->lanes->depth++;
    if (group->depth++ == 0) {
        group->urgent_at = SCHEDULER_NEVER;
    }
    note_deadline(group, request);
    if (overtakes || arrival_wakes(scheduler, group)) {
        group_wake(scheduler, group);
    }
}

static void leave_fifo(struct scheduler *scheduler, struct sched_request *request)
{
    struct sched_fifo *fifo = request_fifo(request);
    bool was_head = first_request(&fifo->list) == request;

    link_remove(&request->link);
    request->caller->user->admitted_cost -= request->cost;
    if (*hint_for(request) == request) {
        *hint_for(request) = NULL;
    }
    request->caller->admitted_weight -= request->weight;
    fifo->group->flow->admitted_cost -= request->cost;
    scheduler->flows -= fifo->group->flow->admitted_cost == 0;
    request->queue->lanes->depth--;
    fifo->group->depth--;
    fifo->depth--;
    if (was_head) {
        fifo_head_changed(fifo);
    }
}

void fifos_add(struct scheduler *scheduler, struct sched_request *request)
{
    struct sched_caller *caller = request->caller;
    if (caller->queued++ == 0) {
        link_init(&caller->backlog);
        caller->user->callers++;
    }
    scheduler->users += caller->user->queued++ == 0;
    scheduler->stats.queued++;
    request->queue->length++;
    if (caller->admitted_weight < CALLER_WINDOW || fifos_is_express(scheduler, request)) {
        admit(scheduler, request);
    } else {
        request->list = &caller->backlog;
        list_append(&caller->backlog, &request->link);
        scheduler->backlogged++;
    }
}

void fifos_remove(struct scheduler *scheduler, struct sched_request *request)
{
    struct sched_caller *caller = request->caller;
    caller->user->callers -= --caller->queued == 0;
    scheduler->users -= --caller->user->queued == 0;
    scheduler->stats.queued--;
    request->queue->length--;
    demand_drop_request(&request->queue->lanes->demand);
    if (request_fifo(request)->group->trees != NULL) {
        demand_drop_request(&request_fifo(request)->group->trees->demand);
    }
    if (request->list == &caller->backlog) {
        link_remove(&request->link);
        scheduler->backlogged--;
    } else {
        leave_fifo(scheduler, request);
    }
    request->list = NULL;
    while (!link_alone(&caller->backlog) && caller->admitted_weight < CALLER_WINDOW) {
        scheduler->backlogged--;
        admit(scheduler, (struct sched_request *)list_pop(&caller->backlog));
    }
}
