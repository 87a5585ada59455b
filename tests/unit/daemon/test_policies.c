/* The policies under load, in the simulator. Its clock is virtual, so the results never vary. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

#include <cmocka.h>

#include "cli/sim/papers.h"
#include "cli/sim/sim.h"
#include "sched/costs.h"
#include "sched_rig.h"

#define ROUND_TRIP (40 * MICROSECOND)

static struct sim_setup setup_for(const struct machine *machine, enum policy policy, double rate)
{
    struct sim_setup setup = {
        .config = sched_config_default(),
        .load = {.machine = machine, .rate = rate, .batch_delay = SCHEDULER_DEFAULT_BATCH_DELAY},
        .round_trip = ROUND_TRIP,
        .requests = 10000,
        .seed = 1,
    };
    setup.config.policy = policy;
    return setup;
}

static struct sim_result simulate(const struct sim_setup *setup)
{
    struct sim_result result;
    assert_true(sim_run(setup, &result));
    if (setup->beside.machine == NULL) {
        assert_int_equal(result.stats.served + result.stats.shed + result.stats.expired,
                         setup->requests);
    }
    return result;
}

static struct sim_result open_loop(const struct machine *machine, enum policy policy, double rate)
{
    struct sim_setup setup = setup_for(machine, policy, rate);
    return simulate(&setup);
}

static struct sim_result closed_loop(const struct machine *machine, unsigned callers)
{
    struct sim_setup setup = setup_for(machine, POLICY_ADAPTIVE, 0);
    setup.load.concurrency = callers;
    return simulate(&setup);
}

static double capacity(const struct machine *machine, unsigned size)
{
    unsigned width = machine->workload.shape.width;
    return (double)SECOND * size * width / (double)machine->pass_time[size][width];
}

static void a_lone_caller_never_waits(void **state)
{
    (void)state;
    for (unsigned members = 1; members <= 8; members += 7) {
        struct machine machine = rig_machine(members, 2);
        assert_int_equal(closed_loop(&machine, 1).max, ROUND + ROUND_TRIP);
    }
}

static void callers_that_wait_share_one_pass(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 4);
    for (unsigned callers = 2; callers <= 256; callers += callers / 2) {
        struct sim_result result = closed_loop(&machine, callers);
        unsigned together = callers < 32 ? callers : 32;
        assert_true(result.per_pass > 0.95 * together);
        assert_true(result.utilisation > 0.9);
        assert_int_equal(result.stats.shed, 0);
    }
}

/* How often a lone caller is held back, when it comes a while after a crowd of 1024. */
static int waits_after_a_crowd(struct rig *rig, uint64_t pause)
{
    size_t family = rig_new_family(rig, 8);
    for (unsigned i = 0; i < 1024; i++) {
        rig_submit(rig, family, i % 8);
    }
    while (rig_next(rig) > 0) {
        rig->now += ROUND;
    }
    rig->now += pause;

    int waits = 0;
    for (unsigned i = 0; i < 100; i++) {
        rig_submit(rig, family, i % 8);
        for (; !scheduler_next(rig->scheduler, rig->now, &rig->pass); waits++) {
            rig->now = scheduler_due(rig->scheduler);
        }
        rig->now += ROUND;
        scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now);
        rig->now += ROUND_TRIP;
    }
    return waits;
}

static void test_single_caller_is_briefly_deferred_after_a_burst(void **state)
{
    assert_in_range(waits_after_a_crowd(*state, 0), 0, 3);
    assert_int_equal(waits_after_a_crowd(*state, 10 * SECOND), 0);
}

/* Plays a worker whose passes take a ROUND. `done_at` is SCHEDULER_NEVER while it is idle. */
static void work_until(struct rig *rig, uint64_t *done_at, uint64_t time)
{
    for (;;) {
        bool busy = *done_at != SCHEDULER_NEVER;
        uint64_t next = busy ? *done_at : MAX(rig->now, scheduler_due(rig->scheduler));
        rig->now = MIN(next, time);
        if (next >= time) {
            return;
        }
        if (busy) {
            scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now);
        }
        busy = scheduler_next(rig->scheduler, rig->now, &rig->pass);
        *done_at = busy ? rig->now + ROUND : SCHEDULER_NEVER;
    }
}

/* A web server sends in waves. The pauses between them do not mean that its callers are few. */
static void waves_of_requests_fill_their_passes(void **state)
{
    struct rig *rig = *state;
    size_t family = rig_new_family(rig, 8);
    uint64_t done_at = SCHEDULER_NEVER;
    for (unsigned i = 0; i < 7000; i++) {
        work_until(rig, &done_at, rig->now + (i % 35 == 0 ? 2 * MILLISECOND : 100 * MICROSECOND));
        rig_submit(rig, family, i % 8);
    }
    work_until(rig, &done_at, rig->now + SECOND);

    /* Three passes a wave will do, and not waiting would take eight. */
    const struct sched_stats *stats = scheduler_stats(rig->scheduler);
    assert_in_range(stats->tree_passes + stats->plain_passes, 435, 650);
}

/* Leaves the scheduler expecting a high rate from so many callers. */
static void serve_a_crowd(struct rig *rig, size_t family, unsigned members, unsigned callers)
{
    for (int turn = 0; turn < 50; turn++) {
        for (unsigned i = 0; i < callers; i++) {
            rig_submit(rig, family, i % members);
        }
        while (scheduler_stats(rig->scheduler)->queued > 0) {
            rig->now = MAX(rig->now, scheduler_due(rig->scheduler));
            rig_next(rig);
        }
        rig->now += ROUND;
    }
}

static void the_last_caller_to_ask_ends_the_wait(void **state)
{
    struct rig *rig = *state;
    size_t family = rig_new_family(rig, 8);
    serve_a_crowd(rig, family, 8, 8);

    for (unsigned i = 0; i < 8; i++) {
        rig_submit(rig, family, i);
        assert_int_equal(rig_next(rig), i < 7 ? 0 : 8);
    }
}

static void lanes_that_several_keys_fill_wait_no_longer(void **state)
{
    struct rig *rig = *state;
    struct machine machine = rig_machine(1, 4);
    size_t keys[] = {rig_add_spec(rig, &machine.workload), rig_add_spec(rig, &machine.workload)};
    serve_a_crowd(rig, keys[0], 1, 8);

    rig_submit(rig, keys[1], 0);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(rig_next(rig), 0);
        rig_submit(rig, keys[i == 0 ? 0 : 1], 0);
    }
    assert_int_equal(rig_next(rig), 4);
}

static void light_load_is_served_at_once(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    assert_int_equal(open_loop(&machine, POLICY_ADAPTIVE, 100).p90, ROUND + ROUND_TRIP);
    assert_int_equal(open_loop(&machine, POLICY_DEADLINE, 100).p90, ROUND + ROUND_TRIP);
    assert_true(open_loop(&machine, POLICY_FIXED, 100).p50 > 2 * MILLISECOND);
}

static const double ONE_CORE_RATE = (double)SECOND / (double)ROUND;

static void test_random_members_fill_passes(void **)
{
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 3 * ONE_CORE_RATE);
    assert_true(simulate(&setup).utilisation < 0.35);
    setup.load.pattern = PATTERN_RANDOM;
    assert_true(simulate(&setup).utilisation < 0.55);
    setup.config.max_wait = 0;
    assert_true(simulate(&setup).utilisation > 0.9);
}

static void a_busy_family_does_not_make_a_quiet_one_wait(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 0);
    setup.config.workers = 2;
    setup.load.concurrency = 3;
    setup.requests = 3000;
    uint64_t alone = simulate(&setup).p50;

    setup.beside = (struct sim_load){
        .machine = &machine, .batch_delay = setup.load.batch_delay, .rate = 4 * ONE_CORE_RATE};
    assert_in_range(simulate(&setup).p50, 0, 1.1 * (double)alone);

    /* When no worker is ever free, they wait for a pass or two, and not for the queue. */
    setup.beside = (struct sim_load){
        .machine = &machine, .batch_delay = setup.load.batch_delay, .concurrency = 1000};
    assert_in_range(simulate(&setup).p90, 0, alone + 2 * machine.pass_time[8][2]);
}

#define CHEAP (ROUND / 20)

/* As an elliptic key: eight to a pass, one after the other. */
static struct machine cheap_machine(void)
{
    struct machine machine = {
        .workload = {.size = 1,
                     .batchable = 1,
                     .shape = {.lane_class = 100, .lanes = 1, .parts = 1, .width = 8},
                     .round_estimate[1] = CHEAP},
    };
    for (unsigned batches = 1; batches <= 8; batches++) {
        machine.pass_time[1][batches] = batches * CHEAP;
    }
    return machine;
}

static void cheap_requests_pass_a_queue_of_dear_ones(void **state)
{
    (void)state;
    struct machine cheap = cheap_machine();
    for (unsigned members = 1; members <= 8; members += 7) {
        struct machine dear = rig_machine(members, 2);
        struct sim_setup setup = setup_for(&cheap, POLICY_ADAPTIVE, ONE_CORE_RATE);
        setup.requests = 3000;
        setup.beside = (struct sim_load){.machine = &dear,
                                         .batch_delay = setup.load.batch_delay,
                                         .rate = 2 * capacity(&dear, members)};
        struct sim_result result = simulate(&setup);
        assert_in_range(result.p99, 0, dear.pass_time[members][2] + 8 * CHEAP + ROUND_TRIP);
        assert_true(result.per_second > 0.5 * ONE_CORE_RATE);
        assert_true(result.beside_per_second > 0.9 * capacity(&dear, members));
    }
}

static void cheap_requests_do_not_starve_dear_ones(void **state)
{
    (void)state;
    struct machine cheap = cheap_machine();
    struct machine dear = rig_machine(1, 2);
    for (unsigned callers = 16; callers <= 4096; callers *= 4) {
        struct sim_setup setup = setup_for(&dear, POLICY_ADAPTIVE, 0);
        setup.load.concurrency = 64;
        setup.requests = 2000;
        setup.beside = (struct sim_load){
            .machine = &cheap, .batch_delay = setup.load.batch_delay, .concurrency = callers};
        struct sim_result result = simulate(&setup);
        double dear_share = result.per_second / capacity(&dear, 1);
        double cheap_share = result.beside_per_second / capacity(&cheap, 1);
        assert_true(dear_share > 0.25 && cheap_share > 0.25);
        assert_true(dear_share + cheap_share > 0.95);
    }
}

static void requests_that_gain_nothing_by_company_never_wait(void **state)
{
    (void)state;
    struct machine cheap = cheap_machine();
    struct sim_setup setup = setup_for(&cheap, POLICY_ADAPTIVE, 0.8 * capacity(&cheap, 1));
    uint64_t mean = simulate(&setup).mean;
    setup.config.max_wait = 0;
    assert_int_equal(simulate(&setup).mean, mean);
}

/* It sends 100 at a time and waits for them all, so the last pass of each is never full. */
static void the_tail_of_a_burst_does_not_sit_out_the_wait(void **state)
{
    struct rig *rig = *state;
    size_t family = rig_new_family(rig, 8);
    uint64_t start = rig->now;
    for (int burst = 0; burst < 80; burst++) {
        for (unsigned i = 0; i < 100; i++) {
            rig_submit(rig, family, i % 8);
        }
        while (scheduler_stats(rig->scheduler)->queued > 0) {
            rig->now = MAX(rig->now, scheduler_due(rig->scheduler));
            rig->now += rig_next(rig) > 0 ? ROUND : 0;
        }
    }
    assert_in_range((rig->now - start) / 80, 7 * ROUND, 8 * ROUND);
}

static void latency_stays_within_max_wait_and_two_passes(void **state)
{
    (void)state;
    static const double LOADS[] = {0.01, 0.03, 0.1, 0.3, 0.6, 0.8};
    for (unsigned members = 1; members <= 8; members += 7) {
        struct machine machine = rig_machine(members, 2);
        for (size_t i = 0; i < sizeof LOADS / sizeof LOADS[0]; i++) {
            double rate = LOADS[i] * capacity(&machine, members);
            struct sim_result result = open_loop(&machine, POLICY_ADAPTIVE, rate);
            assert_in_range(result.p99, 0, 10 * MILLISECOND + 2 * machine.pass_time[members][2]);
            assert_int_equal(result.stats.shed, 0);
        }
    }
}

static void no_traffic_starves_under_any_policy(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    for (enum policy policy = POLICY_ADAPTIVE; policy <= POLICY_DEADLINE; policy++) {
        for (enum pattern pattern = PATTERN_STEADY; pattern <= PATTERN_SKEWED; pattern++) {
            struct sim_setup setup = setup_for(&machine, policy, 2000);
            setup.load.pattern = pattern;
            struct sim_result result = simulate(&setup);
            assert_int_equal(result.stats.served, setup.requests);
            assert_in_range(result.max, 0, 25 * MILLISECOND);
        }
    }
}

static void one_exponent_waits_only_for_its_lanes(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 3000);
    setup.load.pattern = PATTERN_ONE_EXPONENT;
    struct sim_result result = simulate(&setup);
    assert_int_equal(result.stats.tree_passes, 0);
    assert_true(result.per_pass > 1.9);
    assert_in_range(result.p50, 0, 3.5 * ROUND);
}

static void skewed_traffic_rides_on_padded_trees(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 5000);
    setup.load.pattern = PATTERN_SKEWED;
    struct sim_result result = simulate(&setup);
    assert_true(setup.load.rate > capacity(&machine, 1));
    assert_in_range(result.p99, 0, 15 * MILLISECOND);
}

static void bursts_fill_passes_and_are_not_shed(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 0.8 * capacity(&machine, 8));
    setup.load.pattern = PATTERN_BURSTY;
    struct sim_result result = simulate(&setup);
    assert_int_equal(result.stats.shed, 0);
    assert_true(result.per_pass > 15);
}

static void goodput_stays_flat_past_capacity(void **state)
{
    (void)state;
    struct machine machine = rig_machine(4, 2);
    for (unsigned times = 2; times <= 4; times += 2) {
        for (uint64_t give_up = 0; give_up <= 50 * MILLISECOND; give_up += 50 * MILLISECOND) {
            double rate = times * capacity(&machine, 4);
            struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, rate);
            setup.requests = (size_t)rate;
            setup.load.give_up = give_up;
            struct sim_result result = simulate(&setup);
            assert_true(result.stats.shed > 0);
            assert_true(result.per_second > 0.9 * capacity(&machine, 4));
            assert_in_range(result.max, 0, 1200 * MILLISECOND);
        }
    }
}

/* No caller is heavier than another. Unless some are refused, every answer comes just too late. */
static void goodput_stays_flat_with_many_impatient_callers(void **state)
{
    (void)state;
    struct machine machine = rig_machine(1, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 0);
    setup.load.concurrency = 1000;
    /* Off the beat of the passes, or answers would come on the very deadline. */
    setup.round_trip = 50 * MILLISECOND + ROUND / 3;
    setup.load.give_up = 50 * MILLISECOND + ROUND / 7;
    setup.requests = 50000;
    assert_true(simulate(&setup).per_second > 0.9 * capacity(&machine, 1));
}

/* Trying a close second now and then must cost next to nothing. */
static void saturated_passes_are_full(void **state)
{
    (void)state;
    for (unsigned members = 1; members <= 8; members *= 2) {
        for (unsigned width = 1; width <= 4; width *= 2) {
            struct machine machine = rig_machine(members, width);
            assert_true(closed_loop(&machine, 256).per_second > 0.99 * capacity(&machine, members));
        }
    }
}

/* The estimates favour a tree of 14, but those over 8 take half as long again as estimated. */
static void measured_costs_overrule_the_estimates(void **state)
{
    (void)state;
    struct machine machine = rig_machine(16, 2);
    for (unsigned size = 9; size <= BATCH_MAX_SIZE; size++) {
        machine.pass_time[size][1] += machine.pass_time[size][1] / 2;
        machine.pass_time[size][2] += machine.pass_time[size][2] / 2;
    }
    for (enum policy policy = POLICY_ADAPTIVE; policy <= POLICY_DEADLINE; policy += 2) {
        struct sim_setup setup = setup_for(&machine, policy, 1.2 * capacity(&machine, 8));
        setup.requests = 250000;
        assert_true(simulate(&setup).per_second > 0.9 * capacity(&machine, 8));
    }
}

static void costs_shrug_off_outliers_and_slow_spells(void **state)
{
    (void)state;
    struct machine machine = rig_machine(1, 2);
    struct pace pace = {.factor = 1};
    struct costs *costs = costs_new(&machine.workload, 1, 1, &pace);
    assert_non_null(costs);

    costs_record(costs, 1, 2, 50 * ROUND);
    assert_in_range(costs_get(costs, 1, 2), ROUND, 1.2 * ROUND);

    for (int i = 0; i < 32; i++) {
        costs_record(costs, 1, 2, 2 * ROUND);
    }
    assert_in_range(costs_get(costs, 1, 2), 1.99 * ROUND, 2.01 * ROUND);
    assert_in_range(costs_get(costs, 1, 1), 1.7 * ROUND, 2 * ROUND);
    free(costs);
}

static void costs_are_learnt_by_the_number_of_batches(void **state)
{
    (void)state;
    struct machine machine = rig_machine(1, 4);
    struct pace pace = {.factor = 1};
    struct costs *costs = costs_new(&machine.workload, 1, 1, &pace);
    assert_non_null(costs);

    for (int i = 0; i < 64; i++) {
        costs_record(costs, 1, 1, ROUND / 2);
        costs_record(costs, 1, 4, ROUND);
    }
    assert_in_range(costs_get(costs, 1, 1), 0.47 * ROUND, 0.53 * ROUND);
    assert_in_range(costs_get(costs, 1, 4), 0.95 * ROUND, 1.05 * ROUND);
    free(costs);
}

static void deadline_sizes_batches_by_rate_and_wait(void **state)
{
    (void)state;
    struct machine machine = rig_machine(16, 1);
    assert_float_equal(open_loop(&machine, POLICY_DEADLINE, 1000).per_batch, 4, 0.5);
    assert_float_equal(open_loop(&machine, POLICY_DEADLINE, 2000).per_batch, 8, 0.5);

    /* No size is stable. 14 has the most throughput. */
    assert_float_equal(open_loop(&machine, POLICY_DEADLINE, 100000).per_batch, 14, 0.6);
}

static void workers_add_capacity(void **state)
{
    (void)state;
    struct machine machine = rig_machine(8, 2);
    struct sim_setup setup = setup_for(&machine, POLICY_ADAPTIVE, 0);
    setup.load.concurrency = 256;
    setup.config.workers = 4;
    assert_true(simulate(&setup).per_second > 3.9 * capacity(&machine, 8));
}

static void the_simulator_agrees_with_queueing_theory(void **state)
{
    (void)state;
    struct machine machine = rig_machine(1, 1);
    struct papers_server server = {.rsa_time = (double)ROUND};
    double expected = papers_response_time(&server, 1000 / (double)SECOND, 1) + ROUND_TRIP;
    assert_in_range(open_loop(&machine, POLICY_FIXED, 1000).mean, 0.97 * expected, 1.03 * expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_caller_never_waits),
        cmocka_unit_test(callers_that_wait_share_one_pass),
        RIG_TEST(test_single_caller_is_briefly_deferred_after_a_burst),
        RIG_TEST(waves_of_requests_fill_their_passes),
        RIG_TEST(the_last_caller_to_ask_ends_the_wait),
        RIG_TEST(lanes_that_several_keys_fill_wait_no_longer),
        cmocka_unit_test(light_load_is_served_at_once),
        cmocka_unit_test(test_random_members_fill_passes),
        cmocka_unit_test(a_busy_family_does_not_make_a_quiet_one_wait),
        cmocka_unit_test(cheap_requests_pass_a_queue_of_dear_ones),
        cmocka_unit_test(cheap_requests_do_not_starve_dear_ones),
        cmocka_unit_test(requests_that_gain_nothing_by_company_never_wait),
        RIG_TEST(the_tail_of_a_burst_does_not_sit_out_the_wait),
        cmocka_unit_test(latency_stays_within_max_wait_and_two_passes),
        cmocka_unit_test(no_traffic_starves_under_any_policy),
        cmocka_unit_test(one_exponent_waits_only_for_its_lanes),
        cmocka_unit_test(skewed_traffic_rides_on_padded_trees),
        cmocka_unit_test(bursts_fill_passes_and_are_not_shed),
        cmocka_unit_test(goodput_stays_flat_past_capacity),
        cmocka_unit_test(goodput_stays_flat_with_many_impatient_callers),
        cmocka_unit_test(saturated_passes_are_full),
        cmocka_unit_test(measured_costs_overrule_the_estimates),
        cmocka_unit_test(costs_shrug_off_outliers_and_slow_spells),
        cmocka_unit_test(costs_are_learnt_by_the_number_of_batches),
        cmocka_unit_test(deadline_sizes_batches_by_rate_and_wait),
        cmocka_unit_test(workers_add_capacity),
        cmocka_unit_test(the_simulator_agrees_with_queueing_theory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
