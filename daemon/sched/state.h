/*
 * The scheduler's insides.
 *
 * Each exponent has a FIFO. The FIFOs that may share a tree are a group, and an exponent that runs
 * alone is a group by itself. The groups that may share plain lanes have one sched_lanes. Whatever
 * is idle is in no heap, and so costs no time.
 */
#ifndef SCHED_STATE_H
#define SCHED_STATE_H

#include <sys/param.h>

#include "sched/costs.h"
#include "sched/demand.h"
#include "sched/heap.h"
#include "sched/scheduler.h"
#include "sched/tuning.h"

enum {
    CALLER_WINDOW = 1 << 16, /* the weight that one caller may have in the FIFOs */
};

/*
 * The unit of fairness within a user: a group with trees, or all the groups without trees that
 * share lanes.
 */
struct sched_flow {
    uint64_t admitted_cost; /* of its requests in the FIFOs */
};

struct sched_fifo {
    struct heap_node node; /* first. In the heap of its lanes, keyed on the turn of its head */
    struct link list;
    size_t depth;
    struct sched_group *group;
};

struct sched_lanes {
    struct sched_lanes *next;
    struct lane_shape shape;
    struct heap fifos;
    size_t depth;
    struct sched_flow flow; /* of the requests that can only run on plain lanes */
    struct demand demand;   /* of all requests for these lanes */
    struct pace pace;
    struct costs *costs;
};

/* What only a group of several exponents needs. */
struct sched_trees {
    struct costs *costs;
    struct sched_flow flow;
    struct demand demand;
    unsigned last_member;          /* of the last arrival */
    float member_change_ratio;     /* of arrivals whose member differs from the last one's */
    uint64_t recent[RECENT_TREES]; /* sets of members that should still have a plan */
    unsigned next_recent;
};

struct sched_group {
    struct heap_node node; /* first. Awake or parked, unless it is empty */
    struct sched_queue *queue;
    struct sched_fifo *fifos;
    struct sched_flow *flow;
    unsigned size;
    unsigned weight;    /* of a request, against CALLER_WINDOW */
    float request_cost; /* in its recent passes */
    uint64_t occupied;  /* the FIFOs that are not empty */
    size_t depth;
    size_t missing;            /* when parked: the arrivals that wake it */
    uint64_t urgent_at;        /* holding it back for longer would risk a deadline */
    struct sched_trees *trees; /* NULL when size is 1 */
};

struct sched_queue {
    struct sched_lanes *lanes;
    unsigned bits;
    size_t length;            /* with the requests in backlogs */
    struct sched_fifo *fifos; /* by member */
    struct sched_group *groups;
    size_t references; /* its owner's, and one for each pass that is running */
};

struct scheduler {
    struct sched_config config;
    struct sched_stats stats;
    struct sched_lanes *all_lanes;
    struct heap awake;    /* groups for the policy to look at, keyed on their earliest turn */
    struct heap parked;   /* groups that it holds back, keyed on when to look again */
    size_t backlogged;    /* requests in their callers' backlogs */
    size_t users;         /* that have a request queued */
    size_t flows;         /* that have a request in the FIFOs */
    uint64_t turn;        /* that the passes have come to */
    uint64_t latest_turn; /* that any request has been given */
    double recent_cost;   /* fading sums over passes */
    double recent_requests;
    bool draining;
};

/* NULL if the list is empty. */
static inline struct sched_request *first_request(const struct link *list)
{
    return link_alone(list) ? NULL : (struct sched_request *)list->next;
}

static inline uint64_t member_bit(unsigned member)
{
    return UINT64_C(1) << member;
}

static inline unsigned count_members(uint64_t members)
{
    return (unsigned)__builtin_popcountll(members);
}

static inline unsigned first_member(uint64_t members)
{
    return (unsigned)__builtin_ctzll(members);
}

/* ---- fifos.c ---- */

/* Whether it would go ahead of its user's other requests. */
bool fifos_is_express(const struct scheduler *scheduler, const struct sched_request *request);
void fifos_add(struct scheduler *scheduler, struct sched_request *request);
/* Follow it with group_wake(), once for any number of requests of a group. */
void fifos_remove(struct scheduler *scheduler, struct sched_request *request);

struct sched_fifo *request_fifo(const struct sched_request *request);
/* Of a group that is not empty: the index of the FIFO whose head has the earliest turn, and that
 * head. */
unsigned group_oldest(const struct sched_group *group);
const struct sched_request *group_head(const struct sched_group *group);
/* Gives a group its place among the awake, or none if it is empty. */
void group_wake(struct scheduler *scheduler, struct sched_group *group);
/* Once urgent_at has come, checks that it is not owed to a request that has left. */
void group_review_urgency(struct sched_group *group, uint64_t now);

/* ---- queue.c ---- */

void all_lanes_free(struct sched_lanes *all_lanes);

/* ---- overload.c ---- */

bool overload_refuses(const struct scheduler *scheduler, const struct sched_request *request);

#endif
