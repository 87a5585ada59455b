/* When the default policy defers a request. The clock is virtual, so the results never vary. */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/param.h>

#include <cmocka.h>

#include "cli/sim/sim.h"
#include "sched_rig.h"

static const uint64_t BATCH_DELAY = SCHEDULER_DEFAULT_BATCH_DELAY;
static const uint64_t ROUND_TRIP = 40 * MICROSECOND;
static const double ONE_CORE_RATE = (double)SECOND / (double)ROUND;

static struct sim_setup make_setup(const struct machine *machine, double rate)
{
    struct sim_setup setup = {
        .config = sched_config_default(),
        .load = {.machine = machine, .rate = rate, .batch_delay = BATCH_DELAY},
        .round_trip = ROUND_TRIP,
        .requests = 5000,
        .seed = 1,
    };
    setup.config.workers = 16;
    return setup;
}

static struct sim_result run_simulation(const struct sim_setup *setup)
{
    struct sim_result result;
    assert_true(sim_run(setup, &result));
    return result;
}

/* With Poisson arrivals, a pass has the first request and all that arrive within its delay. */
static void test_pass_size_does_not_depend_on_worker_count(void **)
{
    struct machine machine = rig_machine(8, 2);
    for (unsigned worker_count = 1; worker_count <= 64; worker_count *= 4) {
        for (int multiple = 1; multiple <= 8; multiple *= 2) {
            struct sim_setup setup = make_setup(&machine, 500.0 * multiple);
            setup.config.workers = worker_count;
            double expected = 1 + setup.load.rate * (double)BATCH_DELAY / (double)SECOND;
            assert_float_equal(run_simulation(&setup).per_pass, expected, 0.1 * expected);
        }
    }
}

static void test_wait_never_exceeds_batch_delay_or_max_wait(void **)
{
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = make_setup(&machine, 1000);
    assert_int_equal(run_simulation(&setup).stats.wait_max, BATCH_DELAY);
    setup.load.batch_delay = 6 * MILLISECOND;
    assert_int_equal(run_simulation(&setup).stats.wait_max, 6 * MILLISECOND);
    setup.config.max_wait = 3 * MILLISECOND;
    assert_int_equal(run_simulation(&setup).stats.wait_max, 3 * MILLISECOND);
    setup.load.give_up = 4 * MILLISECOND;
    assert_int_equal(run_simulation(&setup).stats.wait_max, 2 * MILLISECOND);
    setup.load.batch_delay = 0;
    assert_int_equal(run_simulation(&setup).stats.wait_max, 0);
}

static void test_sparse_traffic_is_never_deferred(void **)
{
    for (unsigned members = 1; members <= 8; members += 7) {
        struct machine machine = rig_machine(members, 2);
        struct sim_setup setup = make_setup(&machine, 100);
        assert_int_equal(run_simulation(&setup).stats.wait_max, 0);
    }
}

static void test_single_blocking_caller_is_never_deferred(void **)
{
    for (unsigned members = 1; members <= 8; members += 7) {
        struct machine machine = rig_machine(members, 2);
        for (uint64_t think_time = ROUND / 16; think_time <= 8 * ROUND; think_time *= 2) {
            struct sim_setup setup = make_setup(&machine, 0);
            setup.load.concurrency = 1;
            setup.round_trip = think_time;
            assert_int_equal(run_simulation(&setup).p99, ROUND + think_time);
        }
    }
}

static void test_blocking_callers_share_a_pass_without_waiting(void **)
{
    struct machine machine = rig_machine(8, 2);
    for (unsigned caller_count = 2; caller_count <= 100; caller_count += caller_count / 2) {
        struct sim_setup setup = make_setup(&machine, 0);
        setup.load.concurrency = caller_count;
        struct sim_result result = run_simulation(&setup);
        assert_in_range(result.p90, 0, machine.pass_time[8][2] + ROUND_TRIP);
        assert_true(result.per_pass > 0.5 * MIN(caller_count, 16));
    }
}

/* As with three primes on four lanes: only the fourth request lowers the cost of each. */
static void test_unlikely_pass_is_not_waited_for(void **)
{
    struct machine machine = rig_machine(1, 4);
    machine.workload.shape = (struct lane_shape){.lanes = 4, .parts = 3, .width = 4};
    for (unsigned batches = 1; batches <= 4; batches++) {
        machine.pass_time[1][batches] = MIN(batches, 3) * ROUND;
    }
    struct sim_setup setup = make_setup(&machine, 400);
    assert_int_equal(run_simulation(&setup).p50, ROUND + ROUND_TRIP);
    setup.load.rate = 5000;
    assert_true(run_simulation(&setup).per_pass > 3.6);
}

static void test_single_member_traffic_waits_only_for_lanes(void **)
{
    struct machine family = rig_machine(8, 2);
    struct machine ordinary = rig_machine(1, 2);
    struct sim_setup setup = make_setup(&ordinary, ONE_CORE_RATE);
    uint64_t expected = run_simulation(&setup).mean;
    setup.load.machine = &family;
    setup.load.pattern = PATTERN_ONE_EXPONENT;
    assert_in_range(run_simulation(&setup).mean, 0.98 * expected, 1.02 * expected);
}

/* Runs every pass that is due until `time`. */
static void advance_clock(struct rig *rig, uint64_t time)
{
    while (scheduler_poll(rig->scheduler, rig->now) <= time) {
        rig->now = MAX(rig->now, scheduler_due(rig->scheduler));
        rig_next(rig);
    }
    rig->now = time;
}

/* Submits 2000 requests at ONE_CORE_RATE, to the keys in turn. Returns the mean pass size. */
static double submit_poisson_traffic(struct rig *rig, size_t key_count, unsigned member_count)
{
    struct arrivals arrivals = {.members = member_count, .per_second = ONE_CORE_RATE};
    for (size_t i = 0; i < key_count; i++) {
        rig_new_family(rig, member_count);
    }
    for (size_t i = 0; i < 2000; i++) {
        advance_clock(rig, rig->now + arrivals_gap(&arrivals));
        rig->caller = i % 16;
        rig_submit(rig, i % key_count, arrivals_member(&arrivals));
    }
    const struct sched_stats *stats = scheduler_stats(rig->scheduler);
    return (double)stats->served / (double)(stats->plain_passes + stats->tree_passes);
}

static void test_quiet_ordinary_keys_fill_lanes_together(void **state)
{
    assert_true(submit_poisson_traffic(*state, 40, 1) > 1.9);
}

static void test_quiet_families_fill_lanes_together(void **state)
{
    assert_true(submit_poisson_traffic(*state, 40, 8) > 1.9);
}

static void test_shortest_batch_delay_in_a_group_applies(void **state)
{
    struct rig *rig = *state;
    submit_poisson_traffic(rig, 1, 8);
    advance_clock(rig, rig->now + BATCH_DELAY);

    rig_submit(rig, 0, 0);
    assert_int_equal(scheduler_poll(rig->scheduler, rig->now), rig->now + BATCH_DELAY);
    rig->batch_delay = BATCH_DELAY / 2;
    struct sched_request *urgent = rig_submit(rig, 0, 1);
    assert_int_equal(scheduler_poll(rig->scheduler, rig->now), rig->now + BATCH_DELAY / 2);
    assert_true(scheduler_cancel(rig->scheduler, urgent));
    assert_int_equal(scheduler_poll(rig->scheduler, rig->now), rig->now + BATCH_DELAY);
    rig->batch_delay = 0;
    rig_submit(rig, 0, 1);
    assert_int_equal(rig_next(rig), 2);
}

/* Returns whether any of 200 sequential requests is deferred. */
static bool defers_sequential_requests(struct rig *rig, bool has_unread_arrival)
{
    size_t key = rig_new_family(rig, 1);
    for (int i = 0; i < 200; i++) {
        rig_submit(rig, key, 0);
        if (!scheduler_next(rig->scheduler, rig->now, &rig->pass)) {
            return true;
        }
        rig->now += ROUND;
        rig->pass.has_unread_arrival = has_unread_arrival;
        scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now);
    }
    return false;
}

/* While an event loop computes, concurrent requests reach the scheduler one after another. */
static void test_unread_arrivals_count_as_concurrent(void **state)
{
    assert_false(defers_sequential_requests(*state, false));
    assert_true(defers_sequential_requests(*state, true));
}

/* A saturated web server sends half a pass at regular intervals, and they never overlap. */
static void test_periodic_bursts_fill_passes(void **state)
{
    struct rig *rig = *state;
    size_t family = rig_new_family(rig, 8);
    const struct sched_stats *stats = scheduler_stats(rig->scheduler);
    uint64_t warm_up_pass_count = 0;
    for (unsigned burst = 0; burst < 600; burst++) {
        /* Without a delay at first, the scheduler learns that the callers seem blocked. */
        rig->batch_delay = burst < 100 ? 0 : 10 * MILLISECOND;
        warm_up_pass_count = burst == 400 ? stats->tree_passes : warm_up_pass_count;
        for (unsigned member = 0; member < 8; member++) {
            rig_submit(rig, family, member);
        }
        if (scheduler_next(rig->scheduler, rig->now, &rig->pass)) {
            scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now + ROUND);
        }
        rig->now += 4 * ROUND;
        assert_true(scheduler_due(rig->scheduler) > rig->now);
    }
    assert_in_range(stats->tree_passes - warm_up_pass_count, 99, 101);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pass_size_does_not_depend_on_worker_count),
        cmocka_unit_test(test_wait_never_exceeds_batch_delay_or_max_wait),
        cmocka_unit_test(test_sparse_traffic_is_never_deferred),
        cmocka_unit_test(test_single_blocking_caller_is_never_deferred),
        cmocka_unit_test(test_blocking_callers_share_a_pass_without_waiting),
        cmocka_unit_test(test_unlikely_pass_is_not_waited_for),
        cmocka_unit_test(test_single_member_traffic_waits_only_for_lanes),
        RIG_TEST(test_quiet_ordinary_keys_fill_lanes_together),
        RIG_TEST(test_quiet_families_fill_lanes_together),
        RIG_TEST(test_shortest_batch_delay_in_a_group_applies),
        RIG_TEST(test_periodic_bursts_fill_passes),
        RIG_TEST(test_unread_arrivals_count_as_concurrent),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
