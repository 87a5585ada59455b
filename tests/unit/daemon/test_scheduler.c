/* The queues and Fig. 2, a request at a time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "sched_rig.h"

static void submit_members(struct rig *rig, size_t family, const char *digits)
{
    for (; *digits != '\0'; digits++) {
        assert_non_null(rig_submit(rig, family, (unsigned)(*digits - '0')));
    }
}

static void fixed_runs_a_batch_as_soon_as_there_is_one(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 4);
    size_t family = rig_new_family(rig, 4);

    submit_members(rig, family, "00012");
    assert_int_equal(rig_next(rig), 0);
    submit_members(rig, family, "3");
    assert_int_equal(rig_next(rig), 5);
    assert_int_equal(rig->pass.members, 0xf);
    assert_int_equal(rig->pass.batches, 2);
    assert_int_equal(sched_queue_length(rig->families[family]), 1);
}

static void fixed_takes_the_oldest_heads(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 3);
    submit_members(rig, rig_new_family(rig, 8), "70241");
    assert_int_equal(rig_next(rig), 3);
    assert_int_equal(rig->pass.members, 1 << 7 | 1 << 0 | 1 << 2);
}

static void fixed_prefers_a_set_that_recurs(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 2);
    size_t family = rig_new_family(rig, 8);

    submit_members(rig, family, "27");
    assert_int_equal(rig_next(rig), 2);
    submit_members(rig, family, "247");
    assert_int_equal(rig_next(rig), 2);
    assert_int_equal(rig->pass.members, 1 << 2 | 1 << 7);
    submit_members(rig, family, "05");
    assert_int_equal(rig_next(rig), 2);
    assert_int_equal(rig->pass.members, 1 << 4 | 1 << 5);
}

/* The figure as printed would wait for ever. */
static void a_trickle_does_not_put_off_the_timeout(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 4);
    size_t family = rig_new_family(rig, 4);
    uint64_t timeout = rig->now + rig->config.timeout;

    for (unsigned i = 0; rig->now < timeout; i++) {
        rig_submit(rig, family, i % 3);
        assert_int_equal(rig_next(rig), 0);
        assert_int_equal(scheduler_due(rig->scheduler), timeout);
        rig->now += rig->config.timeout / 5;
    }
    assert_int_equal(rig_next(rig), 2);
    assert_int_equal(rig->pass.members, 0);
    assert_ptr_equal(rig->pass.requests[0], &rig->requests[0]);
    assert_ptr_equal(rig->pass.requests[1], &rig->requests[1]);

    /* Those that are overdue do not wait again. */
    rig->now += rig->config.timeout;
    assert_int_equal(rig_next(rig), 2);
    assert_int_equal(rig_next(rig), 1);
}

static void a_waiting_family_holds_up_no_other(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 0);
    submit_members(rig, rig_new_family(rig, 4), "0");
    submit_members(rig, rig_new_family(rig, 4), "0123");
    assert_int_equal(rig_next(rig), 4);
    assert_int_equal(rig_next(rig), 0);
}

static void ordinary_keys_share_lanes_oldest_first(void **state)
{
    struct rig *rig = *state;
    struct machine machine = rig_machine(1, 4);
    for (int i = 0; i < 100; i++) {
        rig_add_spec(rig, &machine.workload);
    }
    for (enum policy policy = POLICY_ADAPTIVE; policy <= POLICY_DEADLINE; policy++) {
        rig_use(rig, policy, 0);
        rig->request_count = 0;
        for (size_t i = 0; i < 100; i++) {
            rig_submit(rig, i * 37 % 100, 0);
        }
        for (size_t first = 0; first < 100; first += 4) {
            assert_int_equal(rig_next(rig), 4);
            assert_ptr_equal(rig->pass.requests[0], &rig->requests[first]);
            assert_ptr_equal(rig->pass.requests[3], &rig->requests[first + 3]);
        }
    }
}

static void lane_classes_do_not_mix(void **state)
{
    struct rig *rig = *state;
    struct machine other = rig_machine(1, 2);
    other.workload.shape.lane_class++;
    rig_submit(rig, rig_new_family(rig, 1), 0);
    rig_submit(rig, rig_add_spec(rig, &other.workload), 0);
    assert_int_equal(rig_next(rig), 1);
    assert_int_equal(rig_next(rig), 1);
}

static void members_that_cannot_batch_run_on_plain_lanes(void **state)
{
    struct rig *rig = *state;
    struct machine machine = rig_machine(4, 2);
    machine.workload.batchable = 2;
    submit_members(rig, rig_add_spec(rig, &machine.workload), "230101");

    assert_int_equal(rig_next(rig), 2);
    assert_int_equal(rig->pass.members, 0);
    assert_int_equal(rig_next(rig), 4);
    assert_int_equal(rig->pass.members, 0x3);
}

static void only_a_queued_request_can_be_cancelled(void **state)
{
    struct rig *rig = *state;
    submit_members(rig, rig_new_family(rig, 1), "000");

    assert_true(scheduler_cancel(rig->scheduler, &rig->requests[0]));
    assert_false(scheduler_cancel(rig->scheduler, &rig->requests[0]));
    assert_int_equal(rig_next(rig), 2);
    assert_ptr_equal(rig->pass.requests[0], &rig->requests[1]);
    assert_false(scheduler_cancel(rig->scheduler, &rig->requests[1]));
}

static void a_deadline_cuts_the_wait_short(void **state)
{
    struct rig *rig = *state;
    rig->config.timeout = SECOND;
    rig_use(rig, POLICY_FIXED, 4);
    size_t family = rig_new_family(rig, 4);

    rig_submit(rig, family, 0);
    assert_int_equal(rig_next(rig), 0);
    rig->deadline = rig->now + 10 * MILLISECOND;
    rig_submit(rig, family, 0);
    assert_int_equal(rig_next(rig), 0);
    rig->now = scheduler_due(rig->scheduler);
    assert_true(rig->now + ROUND < rig->deadline);
    assert_int_equal(rig_next(rig), 2);
}

static void a_deadline_leaves_with_its_request(void **state)
{
    struct rig *rig = *state;
    rig->config.timeout = SECOND;
    rig_use(rig, POLICY_FIXED, 2);
    size_t family = rig_new_family(rig, 2);
    uint64_t start = rig->now;

    rig->deadline = start + 10 * MILLISECOND;
    submit_members(rig, family, "001");
    rig->deadline = start + 100 * MILLISECOND;
    submit_members(rig, family, "0");
    assert_int_equal(rig_next(rig), 3);

    rig->now = start + 20 * MILLISECOND;
    assert_int_equal(rig_next(rig), 0);
    assert_int_equal(scheduler_due(rig->scheduler), start + 50 * MILLISECOND);
}

static void expired_requests_are_dropped(void **state)
{
    struct rig *rig = *state;
    rig->deadline = rig->now + MILLISECOND;
    struct sched_request *request = rig_submit(rig, rig_new_family(rig, 4), 1);

    rig->now = rig->deadline;
    assert_int_equal(rig_next(rig), 0);
    assert_ptr_equal(list_pop(&rig->pass.expired), request);
    assert_true(link_alone(&rig->pass.expired));
}

static void draining_and_new_settings_end_the_wait(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 4);
    size_t family = rig_new_family(rig, 4);

    submit_members(rig, family, "01");
    assert_int_equal(rig_next(rig), 0);
    rig_use(rig, POLICY_FIXED, 2);
    assert_int_equal(rig_next(rig), 2);

    submit_members(rig, family, "0");
    assert_int_equal(rig_next(rig), 0);
    scheduler_drain(rig->scheduler);
    assert_int_equal(rig_next(rig), 1);
}

static void a_family_can_go_while_its_pass_runs(void **state)
{
    struct rig *rig = *state;
    size_t family = rig_new_family(rig, 4);
    submit_members(rig, family, "01230123");
    struct sched_request *stays = rig_submit(rig, rig_new_family(rig, 1), 0);
    assert_true(scheduler_next(rig->scheduler, rig->now, &rig->pass));
    assert_int_equal(sched_queue_length(rig->families[family]), 0);
    sched_queue_release(rig->families[family]);
    rig->families[family] = NULL;
    scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now);

    scheduler_drain(rig->scheduler);
    assert_int_equal(rig_next(rig), 1);
    assert_ptr_equal(rig->pass.requests[0], stays);
}

static void a_flood_delays_another_caller_by_a_few_passes(void **state)
{
    struct rig *rig = *state;
    size_t family = rig_new_family(rig, 1);
    for (int i = 0; i < 5000; i++) {
        assert_non_null(rig_submit(rig, family, 0));
    }
    rig->caller = 1;
    struct sched_request *other = rig_submit(rig, family, 0);

    for (int i = 0; i < 9; i++) {
        assert_int_equal(rig_next(rig), 2);
    }
    assert_ptr_equal(rig->pass.requests[0], other);
}

static void a_full_queue_keeps_room_for_light_callers(void **state)
{
    struct rig *rig = *state;
    rig->config.max_queued = 16;
    rig_use(rig, POLICY_FIXED, 0);
    size_t family = rig_new_family(rig, 1);

    for (int i = 0; i < 20; i++) {
        assert_int_equal(rig_submit(rig, family, 0) != NULL, i < 14);
    }
    for (rig->caller = 1; rig->caller < 4; rig->caller++) {
        assert_int_equal(rig_submit(rig, family, 0) != NULL, rig->caller < 2);
    }
    assert_int_equal(scheduler_stats(rig->scheduler)->shed, 8);
}

static void flood(struct rig *rig, size_t family, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        rig->caller = i % RIG_CALLERS;
        rig_submit(rig, family, 0);
    }
}

static void a_modest_user_is_in_the_next_pass(void **state)
{
    struct rig *rig = *state;
    struct machine other_lanes = rig_machine(1, 4);
    size_t families[] = {rig_new_family(rig, 1), rig_new_family(rig, 1),
                         rig_add_spec(rig, &other_lanes.workload)};
    flood(rig, families[0], 4000);
    assert_int_equal(rig_next(rig), 2);
    rig->now += SECOND;
    assert_null(rig_submit(rig, families[0], 0));

    rig->user = 1;
    for (size_t i = 0; i < 30; i++) {
        struct sched_request *request = rig_submit(rig, families[i % 3], 0);
        assert_non_null(request);
        rig_next(rig);
        assert_ptr_equal(rig->pass.requests[0], request);
        for (int passes = 0; passes < 5; passes++) {
            assert_int_equal(rig_next(rig), 2);
        }
    }
}

/* One's requests cost four times the other's, and it has all the connections. */
static void busy_users_get_equal_time(void **state)
{
    struct rig *rig = *state;
    struct machine wide = rig_machine(1, 8);
    size_t families[] = {rig_new_family(rig, 1), rig_add_spec(rig, &wide.workload)};
    rig->config.overload_wait = 0;
    rig_use(rig, POLICY_FIXED, 0);
    flood(rig, families[0], 200);
    rig->user = 1;
    for (int i = 0; i < 200; i++) {
        rig_submit(rig, families[1], 0);
    }
    unsigned passes[2] = {0};
    for (int i = 0; i < 1000; i++) {
        size_t count = rig_next(rig);
        rig->user = rig->pass.requests[0]->queue == rig->families[families[1]];
        passes[rig->user] += i >= 400;
        for (size_t served = 0; served < count; served++) {
            rig->caller = rig->user == 0 ? (rig->request_count % RIG_CALLERS) : 0;
            assert_non_null(rig_submit(rig, families[rig->user], 0));
        }
    }
    assert_in_range(passes[0], 280, 320);
}

static void a_cheap_request_passes_its_own_callers_backlog(void **state)
{
    struct rig *rig = *state;
    struct machine other_lanes = rig_machine(1, 8);
    size_t busy = rig_new_family(rig, 1);
    size_t cheap = rig_add_spec(rig, &other_lanes.workload);
    for (int i = 0; i < 4000; i++) {
        rig_submit(rig, busy, 0);
    }
    assert_int_equal(rig_next(rig), 2);
    rig->now += SECOND;
    assert_null(rig_submit(rig, busy, 0));

    struct sched_request *request = rig_submit(rig, cheap, 0);
    assert_int_equal(rig_next(rig), 1);
    assert_ptr_equal(rig->pass.requests[0], request);
}

/* Both flood one key, and the second also keeps a request for another key in the express lane. */
static void passing_its_own_queue_gains_a_user_nothing(void **state)
{
    struct rig *rig = *state;
    struct machine machine = rig_machine(1, 1);
    size_t busy = rig_add_spec(rig, &machine.workload);
    machine.workload.shape.lane_class++;
    size_t quiet = rig_add_spec(rig, &machine.workload);
    flood(rig, busy, 100);
    rig->user = 1;
    flood(rig, busy, 100);
    rig_submit(rig, quiet, 0);

    unsigned of_user[2] = {0};
    unsigned express = 0;
    for (int i = 0; i < 4000; i++) {
        assert_int_equal(rig_next(rig), 1);
        const struct sched_request *served = rig->pass.requests[0];
        bool is_quiet = served->queue == rig->families[quiet];
        rig->user = (unsigned)(served->caller->user - rig->users);
        rig->caller = i % RIG_CALLERS;
        of_user[rig->user]++;
        express += is_quiet;
        assert_non_null(rig_submit(rig, is_quiet ? quiet : busy, 0));
    }
    assert_in_range(of_user[0], 1940, 2060);
    assert_in_range(express, 900, 1100);
}

static void a_user_does_not_pay_for_what_it_cancelled(void **state)
{
    struct rig *rig = *state;
    rig->config.overload_wait = 0;
    rig_use(rig, POLICY_FIXED, 0);
    size_t family = rig_new_family(rig, 1);
    flood(rig, family, 3000);
    rig->user = 1;
    flood(rig, family, 3000);
    for (size_t i = 3000; i < 6000; i++) {
        assert_true(scheduler_cancel(rig->scheduler, &rig->requests[i]));
    }
    struct sched_request *request = rig_submit(rig, family, 0);
    assert_int_equal(rig_next(rig), 2);
    assert_ptr_equal(rig->pass.requests[1], request);
}

static void users_who_all_want_more_share_the_queue(void **state)
{
    struct rig *rig = *state;
    rig->config.max_queued = 256;
    rig_use(rig, POLICY_FIXED, 0);
    size_t family = rig_new_family(rig, 1);
    flood(rig, family, 256);
    assert_int_equal(rig->users[0].queued, 252);
    for (int i = 0; i < 600; i++) {
        rig_next(rig);
        for (rig->user = 0; rig->user < 2; rig->user++) {
            flood(rig, family, 3);
        }
    }
    assert_in_range(rig->users[1].queued, 110, 130);
}

static void being_overtaken_does_not_lengthen_a_wait(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 2);
    size_t family = rig_new_family(rig, 2);
    submit_members(rig, family, "00010");
    assert_int_equal(rig_next(rig), 3);
    uint64_t timeout = rig->now + rig->config.timeout;

    rig->now += MILLISECOND;
    rig->user = 1;
    submit_members(rig, family, "0");
    assert_int_equal(rig_next(rig), 0);
    assert_int_equal(scheduler_due(rig->scheduler), timeout);
}

static void a_light_caller_is_refused_only_what_would_be_late(void **state)
{
    struct rig *rig = *state;
    size_t busy = rig_new_family(rig, 1);
    size_t idle = rig_new_family(rig, 1);
    for (unsigned i = 0; i < 2000; i++) {
        rig->caller = i % 4;
        assert_non_null(rig_submit(rig, busy, 0));
    }
    assert_int_equal(rig_next(rig), 2);
    rig->now += SECOND;
    assert_null(rig_submit(rig, busy, 0));

    /* Four windows of eight passes are ahead of it. */
    rig->caller = 4;
    rig->deadline = rig->now + 32 * ROUND;
    assert_null(rig_submit(rig, idle, 0));
    rig->deadline = rig->now + 100 * ROUND;
    assert_non_null(rig_submit(rig, idle, 0));
}

static void only_a_request_that_is_alone_has_a_lone_cost(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 0);
    size_t family = rig_new_family(rig, 2);
    assert_true(scheduler_lone(rig->scheduler).cost == SCHEDULER_NEVER);

    submit_members(rig, family, "0");
    assert_int_equal(scheduler_lone(rig->scheduler).cost, ROUND);
    assert_int_equal(rig_next(rig), 0);
    assert_int_equal(scheduler_lone(rig->scheduler).cost, ROUND);

    submit_members(rig, family, "1");
    assert_true(scheduler_lone(rig->scheduler).cost == SCHEDULER_NEVER);
    assert_true(scheduler_next(rig->scheduler, rig->now, &rig->pass));
    submit_members(rig, family, "0");
    assert_true(scheduler_lone(rig->scheduler).cost == SCHEDULER_NEVER);
    scheduler_done(rig->scheduler, &rig->pass, ROUND, rig->now);
}

static void counters_describe_the_passes(void **state)
{
    struct rig *rig = *state;
    const struct sched_stats *stats = scheduler_stats(rig->scheduler);
    rig_use(rig, POLICY_FIXED, 0);
    submit_members(rig, rig_new_family(rig, 3), "01200");
    assert_int_equal(rig_next(rig), 4);
    rig->now += 3 * MILLISECOND;
    assert_int_equal(rig_next(rig), 1);

    assert_int_equal(stats->tree_passes, 1);
    assert_int_equal(stats->plain_passes, 1);
    assert_int_equal(stats->batches[3], 1);
    assert_int_equal(stats->batches[1], 2);
    assert_int_equal(stats->lanes_used, 6);
    assert_int_equal(stats->lanes_offered, 8);
    assert_int_equal(stats->busy, 2 * ROUND);
    assert_int_equal(stats->wait_max, 3 * MILLISECOND);
    assert_int_equal(stats->waits[0], 4);
    assert_int_equal(stats->waits[12], 1);
}

static void count_outcomes(struct rig *rig, unsigned *outcomes)
{
    size_t count = rig_next(rig);
    for (size_t i = 0; i < count; i++) {
        outcomes[rig->pass.requests[i] - rig->requests]++;
    }
    while (!link_alone(&rig->pass.expired)) {
        outcomes[(struct sched_request *)list_pop(&rig->pass.expired) - rig->requests]++;
    }
}

static void every_request_ends_exactly_once(void **state)
{
    static const unsigned SIZES[] = {1, 1, 2, 8, 19, 64};
    static unsigned outcomes[RIG_REQUESTS];
    struct rig *rig = *state;
    unsigned short seed[3] = {1, 2, 3};
    rig->config.max_queued = 1500;
    for (size_t i = 0; i < 6; i++) {
        rig_new_family(rig, SIZES[i]);
    }

    while (rig->request_count < RIG_REQUESTS) {
        long dice = nrand48(seed) % 100;
        bool flooding = rig->request_count / 1024 % 2 == 1;
        rig->now += nrand48(seed) % (100 * MICROSECOND);
        if (dice < (flooding ? 95 : 50) || rig->request_count == 0) {
            size_t family = nrand48(seed) % 6;
            rig->user = nrand48(seed) % 3;
            rig->caller = nrand48(seed) % 2;
            rig->deadline = dice % 4 == 0 ? rig->now + nrand48(seed) % (20 * MILLISECOND) : 0;
            bool refused = rig_submit(rig, family, nrand48(seed) % SIZES[family]) == NULL;
            outcomes[rig->request_count - 1] += refused;
        } else if (dice < 98) {
            count_outcomes(rig, outcomes);
        } else if (dice < 99) {
            size_t index = rig->request_count - 1 - nrand48(seed) % 64 % rig->request_count;
            outcomes[index] += scheduler_cancel(rig->scheduler, &rig->requests[index]);
        } else {
            rig_use(rig, (enum policy)(nrand48(seed) % 3), nrand48(seed) % (BATCH_MAX_SIZE + 1));
        }
    }
    for (uint64_t due; (due = scheduler_due(rig->scheduler)) != SCHEDULER_NEVER;) {
        rig->now = due > rig->now ? due : rig->now;
        count_outcomes(rig, outcomes);
    }

    for (size_t i = 0; i < RIG_REQUESTS; i++) {
        assert_int_equal(outcomes[i], 1);
    }
    const struct sched_stats *stats = scheduler_stats(rig->scheduler);
    assert_true(stats->expired > 0 && stats->cancelled > 0 && stats->tree_passes > 0);
    assert_int_equal(stats->submitted, stats->served + stats->expired + stats->cancelled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(fixed_runs_a_batch_as_soon_as_there_is_one),
        RIG_TEST(fixed_takes_the_oldest_heads),
        RIG_TEST(fixed_prefers_a_set_that_recurs),
        RIG_TEST(a_trickle_does_not_put_off_the_timeout),
        RIG_TEST(a_waiting_family_holds_up_no_other),
        RIG_TEST(ordinary_keys_share_lanes_oldest_first),
        RIG_TEST(lane_classes_do_not_mix),
        RIG_TEST(members_that_cannot_batch_run_on_plain_lanes),
        RIG_TEST(only_a_queued_request_can_be_cancelled),
        RIG_TEST(a_deadline_cuts_the_wait_short),
        RIG_TEST(a_deadline_leaves_with_its_request),
        RIG_TEST(expired_requests_are_dropped),
        RIG_TEST(draining_and_new_settings_end_the_wait),
        RIG_TEST(a_family_can_go_while_its_pass_runs),
        RIG_TEST(a_flood_delays_another_caller_by_a_few_passes),
        RIG_TEST(a_full_queue_keeps_room_for_light_callers),
        RIG_TEST(a_modest_user_is_in_the_next_pass),
        RIG_TEST(busy_users_get_equal_time),
        RIG_TEST(a_cheap_request_passes_its_own_callers_backlog),
        RIG_TEST(passing_its_own_queue_gains_a_user_nothing),
        RIG_TEST(a_user_does_not_pay_for_what_it_cancelled),
        RIG_TEST(users_who_all_want_more_share_the_queue),
        RIG_TEST(being_overtaken_does_not_lengthen_a_wait),
        RIG_TEST(a_light_caller_is_refused_only_what_would_be_late),
        RIG_TEST(only_a_request_that_is_alone_has_a_lone_cost),
        RIG_TEST(counters_describe_the_passes),
        RIG_TEST(every_request_ends_exactly_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
