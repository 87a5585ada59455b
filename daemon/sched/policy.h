/* A policy looks at one group, and either shapes a pass of it or holds it back. */
#ifndef SCHED_POLICY_H
#define SCHED_POLICY_H

#include "sched/shapes.h"

struct decision {
    struct shape shape; /* no batches: hold the group back... */
    uint64_t until;     /* ...until this time, which is after now... */
    size_t missing;     /* ...or until this many more requests have come, at least 1 */
};

/* The group is not empty. From `latest` on, the policy must run a pass. */
typedef struct decision policy_function(struct scheduler *scheduler,
                                        const struct sched_group *group, uint64_t now,
                                        uint64_t latest);

policy_function decide_adaptive;
policy_function decide_fixed;
policy_function decide_deadline;

static inline struct decision run_pass(struct shape shape)
{
    return (struct decision){.shape = shape};
}

static inline struct decision hold_back(uint64_t until, size_t missing)
{
    return (struct decision){.until = until, .missing = missing};
}

#endif
