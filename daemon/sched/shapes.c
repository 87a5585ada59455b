#include "sched/shapes.h"

static unsigned group_width(const struct sched_group *group)
{
    return group->queue->lanes->shape.width;
}

float group_cost(const struct sched_group *group, unsigned size, unsigned batches)
{
    return costs_get(size == 1 ? group->queue->lanes->costs : group->trees->costs, size, batches);
}

unsigned group_largest(const struct sched_group *group, const struct sched_config *config)
{
    return MIN(group->size, config->batch != 0 ? config->batch : BATCH_MAX_SIZE);
}

bool group_has_plan(const struct sched_group *group, uint64_t members)
{
    for (size_t i = 0; i < RECENT_TREES; i++) {
        if (group->trees->recent[i] == members) {
            return true;
        }
    }
    return false;
}

/* The family is cut into blocks of neighbours, which recur however the requests arrive. */
static uint64_t block_around(const struct sched_group *group, unsigned member, unsigned size)
{
    unsigned first = MIN(member - member % size, group->size - size);
    return (member_bit(size) - 1) << first;
}

/* Whether one FIFO would fill more than the other of `depth` batches, or as many but is older. */
static bool ranks_before(const struct sched_fifo *one, const struct sched_fifo *other, size_t depth)
{
    size_t one_fills = MIN(one->depth, depth);
    size_t other_fills = MIN(other->depth, depth);
    return one_fills != other_fills ? one_fills > other_fills : one->node.key < other->node.key;
}

/* Lists the occupied FIFOs: the oldest, and then the others by rank. Returns how many. */
static unsigned rank_members(const struct sched_group *group, size_t depth, unsigned *ranked)
{
    unsigned count = 1;
    ranked[0] = group_oldest(group);
    for (uint64_t rest = group->occupied & ~member_bit(ranked[0]); rest != 0; rest &= rest - 1) {
        unsigned member = first_member(rest);
        unsigned place = count++;
        while (place > 1 &&
               ranks_before(&group->fifos[member], &group->fifos[ranked[place - 1]], depth)) {
            ranked[place] = ranked[place - 1];
            place--;
        }
        ranked[place] = member;
    }
    return count;
}

static struct shape plain_of(const struct sched_group *group, unsigned batches)
{
    return (struct shape){0, batches, batches, group_cost(group, 1, batches)};
}

struct shape shape_plain(const struct sched_group *group)
{
    return plain_of(group, (unsigned)MIN(group->queue->lanes->depth, group_width(group)));
}

/* The b oldest heads, unless a set that recurs is also there and has the very oldest. */
static uint64_t pick_members(const struct sched_group *group, unsigned size)
{
    unsigned oldest = group_oldest(group);
    uint64_t block = block_around(group, oldest, size);
    if ((block & ~group->occupied) == 0) {
        return block;
    }
    for (size_t i = 0; i < RECENT_TREES; i++) {
        uint64_t recent = group->trees->recent[i];
        if ((recent & member_bit(oldest)) != 0 && (recent & ~group->occupied) == 0 &&
            count_members(recent) == size) {
            return recent;
        }
    }

    unsigned ranked[FAMILY_MAX_BATCHABLE];
    unsigned count = rank_members(group, 1, ranked);
    uint64_t members = 0;
    for (unsigned i = 0; i < MIN(size, count); i++) {
        members |= member_bit(ranked[i]);
    }
    return members;
}

struct shape shape_full_tree(const struct sched_group *group, unsigned size)
{
    struct shape shape = {.members = pick_members(group, size)};
    for (uint64_t rest = shape.members; rest != 0; rest &= rest - 1) {
        unsigned fills = (unsigned)MIN(group->fifos[first_member(rest)].depth, group_width(group));
        shape.batches = MAX(shape.batches, fills);
        shape.requests += fills;
    }
    shape.cost = group_cost(group, size, shape.batches);
    return shape;
}

struct search {
    const struct sched_group *group;
    uint64_t deeper_than[BATCH_MAX_WIDTH]; /* [i]: the members with a request for batch i */
    struct shape best;
};

/* The few requests that a pass leaves behind make a dear one of their own. */
static float weighed_cost(const struct sched_group *group, const struct shape *shape)
{
    return shape_cost_of_each(shape) * (shape->requests >= group->depth ? CLEARLY_CHEAPER : 1);
}

static bool is_cheaper(const struct search *search, const struct shape *shape)
{
    return weighed_cost(search->group, shape) < weighed_cost(search->group, &search->best);
}

static void try_tree(struct search *search, uint64_t members, unsigned size, bool recurs)
{
    const struct sched_group *group = search->group;
    struct shape shape = {.members = members};

    while (shape.batches < group_width(group) &&
           (members & search->deeper_than[shape.batches]) != 0) {
        shape.requests += count_members(members & search->deeper_than[shape.batches]);
        shape.batches++;
        shape.cost = group_cost(group, size, shape.batches);
        if (!is_cheaper(search, &shape)) {
            continue;
        }
        if (!recurs && !group_has_plan(group, members)) {
            shape.cost += PLAN_CHARGE * group_cost(group, 1, 1);
        }
        if (is_cheaper(search, &shape)) {
            search->best = shape;
        }
    }
}

static void try_trees(struct search *search, unsigned largest)
{
    const struct sched_group *group = search->group;
    unsigned ranked[FAMILY_MAX_BATCHABLE];
    unsigned count = rank_members(group, group_width(group), ranked);

    for (unsigned i = 0; i < count; i++) {
        size_t fills = MIN(group->fifos[ranked[i]].depth, group_width(group));
        for (size_t batch = 0; batch < fills; batch++) {
            search->deeper_than[batch] |= member_bit(ranked[i]);
        }
    }

    /* Padded trees: the whole family, its halves, its thirds and so on. */
    unsigned tried = 0;
    for (unsigned parts = 1; parts < group->size; parts++) {
        unsigned size = MIN((group->size + parts - 1) / parts, largest);
        if (size != tried) {
            try_tree(search, block_around(group, ranked[0], size), size, true);
        }
        tried = size;
    }

    /* Trees of just the members that have the most requests. */
    uint64_t members = member_bit(ranked[0]);
    for (unsigned size = 2; size <= MIN(count, largest); size++) {
        members |= member_bit(ranked[size - 1]);
        try_tree(search, members, size, false);
    }
}

struct shape shape_cheapest(const struct sched_group *group, unsigned largest)
{
    struct search search = {.group = group, .best = shape_plain(group)};
    for (unsigned batches = search.best.batches - 1; batches > 0; batches--) {
        struct shape fewer = plain_of(group, batches);
        if (shape_cost_of_each(&fewer) < CLEARLY_CHEAPER * shape_cost_of_each(&search.best)) {
            search.best = fewer;
        }
    }
    if (largest > 1 && count_members(group->occupied) > 1) {
        try_trees(&search, largest);
    }
    return search.best;
}
