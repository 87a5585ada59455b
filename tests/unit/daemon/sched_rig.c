#include "sched_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

struct machine rig_machine(unsigned members, unsigned width)
{
    struct machine machine = {0};
    machine.workload = (struct workload){
        .size = members,
        .batchable = members,
        .shape = {.lane_class = width, .lanes = 2 * width, .parts = 2, .width = width},
        .bits = 2048,
    };
    for (unsigned size = 1; size <= BATCH_MAX_SIZE; size++) {
        uint64_t time = ROUND + ROUND * (size * size - 1) / 189;
        machine.workload.round_estimate[size] = time;
        for (unsigned batches = 1; batches <= width; batches++) {
            machine.pass_time[size][batches] = time;
        }
    }
    return machine;
}

int rig_setup(void **state)
{
    struct rig *rig = calloc(1, sizeof *rig);
    if (rig == NULL) {
        return -1;
    }
    rig->config = sched_config_default();
    rig->scheduler = scheduler_new(&rig->config);
    rig->now = SECOND;
    rig->batch_delay = SCHEDULER_DEFAULT_BATCH_DELAY;
    *state = rig;
    return rig->scheduler != NULL ? 0 : -1;
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < RIG_REQUESTS; i++) {
        scheduler_cancel(rig->scheduler, &rig->requests[i]);
    }
    for (size_t i = 0; i < rig->family_count; i++) {
        if (rig->families[i] != NULL) {
            sched_queue_release(rig->families[i]);
        }
    }
    assert_int_equal(scheduler_stats(rig->scheduler)->queued, 0);
    assert_true(scheduler_due(rig->scheduler) == SCHEDULER_NEVER);
    scheduler_free(rig->scheduler);
    free(rig);
    return 0;
}

void rig_use(struct rig *rig, enum policy policy, unsigned batch)
{
    rig->config.policy = policy;
    rig->config.batch = batch;
    scheduler_configure(rig->scheduler, &rig->config);
}

size_t rig_add_spec(struct rig *rig, const struct workload *spec)
{
    assert_true(rig->family_count < RIG_FAMILIES);
    rig->families[rig->family_count] = scheduler_add_queue(rig->scheduler, spec);
    assert_non_null(rig->families[rig->family_count]);
    return rig->family_count++;
}

size_t rig_new_family(struct rig *rig, unsigned members)
{
    struct machine machine = rig_machine(members, 2);
    return rig_add_spec(rig, &machine.workload);
}

struct sched_request *rig_submit(struct rig *rig, size_t family, unsigned member)
{
    assert_true(rig->request_count < RIG_REQUESTS);
    struct sched_request *request = &rig->requests[rig->request_count++];
    *request = (struct sched_request){
        .queue = rig->families[family],
        .caller = &rig->callers[rig->user][rig->caller],
        .member = member,
        .deadline = rig->deadline,
        .batch_delay = rig->batch_delay,
    };
    request->caller->user = &rig->users[rig->user];
    return scheduler_submit(rig->scheduler, request, rig->now) ? request : NULL;
}

static void check_pass(const struct sched_pass *pass, uint64_t now)
{
    uint64_t used[BATCH_MAX_WIDTH] = {0};
    assert_in_range(pass->batches, 1, BATCH_MAX_WIDTH);
    assert_in_range(__builtin_popcountll(pass->members), 0, BATCH_MAX_SIZE);

    for (size_t i = 0; i < pass->count; i++) {
        const struct sched_request *request = pass->requests[i];
        uint64_t bit = pass->members != 0 ? UINT64_C(1) << request->member : 1;
        assert_true(request->deadline == 0 || request->deadline > now);
        assert_true(request->batch < pass->batches);
        assert_int_equal(used[request->batch] & bit, 0);
        used[request->batch] |= bit;
        if (pass->members != 0) {
            assert_ptr_equal(request->queue, pass->requests[0]->queue);
            assert_true(pass->members & bit);
        }
    }
    for (unsigned batch = 0; batch < pass->batches; batch++) {
        assert_int_not_equal(used[batch], 0);
    }
}

size_t rig_next(struct rig *rig)
{
    if (!scheduler_next(rig->scheduler, rig->now, &rig->pass)) {
        assert_true(scheduler_due(rig->scheduler) > rig->now);
        return 0;
    }
    check_pass(&rig->pass, rig->now);
    scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now);
    return rig->pass.count;
}
