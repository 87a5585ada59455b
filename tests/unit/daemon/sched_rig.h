/* Made-up families for the scheduler, and a way to drive it by hand. */
#ifndef TESTS_SCHED_RIG_H
#define TESTS_SCHED_RIG_H

#include "cli/sim/machine.h"
#include "common/units.h"
#include "sched/scheduler.h"

#define ROUND (500 * MICROSECOND)

/* A tree of 8 takes a third longer than plain lanes, and one of 16 more than twice as long. */
struct machine rig_machine(unsigned members, unsigned width);

enum {
    RIG_FAMILIES = 128,
    RIG_USERS = 4,
    RIG_CALLERS = 256, /* of each user */
    RIG_REQUESTS = 8192,
};

struct rig {
    struct sched_config config;
    struct scheduler *scheduler;
    struct sched_queue *families[RIG_FAMILIES]; /* NULL once removed */
    size_t family_count;
    struct sched_user users[RIG_USERS];
    struct sched_caller callers[RIG_USERS][RIG_CALLERS];
    struct sched_request requests[RIG_REQUESTS];
    size_t request_count;
    struct sched_pass pass;
    uint64_t now;

    /* For the requests that follow. */
    unsigned user;
    unsigned caller;
    uint64_t deadline;
    uint64_t batch_delay;
};

/* cmocka fixtures. The rig starts with the default settings and no family. */
int rig_setup(void **state);
int rig_teardown(void **state);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

void rig_use(struct rig *rig, enum policy policy, unsigned batch);
/* These return the family's index. The first has a width of 2. */
size_t rig_new_family(struct rig *rig, unsigned members);
size_t rig_add_spec(struct rig *rig, const struct workload *spec);

/* NULL: it was refused. */
struct sched_request *rig_submit(struct rig *rig, size_t family, unsigned member);

/* Asks for a pass, checks that batch_run() would take it, and ends it. Returns its count. */
size_t rig_next(struct rig *rig);

#endif
