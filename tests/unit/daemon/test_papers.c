/* The figures that the papers print. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "cli/sim/arrivals.h"
#include "cli/sim/papers.h"
#include "sched/batch_size.h"
#include "sched_rig.h"

static const struct papers_server QI_SERVER = {
    .bits = 1024,
    .min_exponent = 3,
    .largest = 13,
    .rsa_time = 0.032,
};

static void the_formula_gives_the_expected_requests(void **state)
{
    (void)state;
    assert_float_equal(papers_requests_for_batch(4, 4), 8.33, 0.005);
    assert_float_equal(papers_requests_for_batch(4, 6), 5.70, 0.005);
}

static double requests_until_fixed_runs(struct rig *rig, unsigned members)
{
    static const int TRIALS = 4000;
    struct arrivals arrivals = {.pattern = PATTERN_RANDOM, .members = members, .random = {1, 2, 3}};
    size_t family = rig_new_family(rig, members);

    for (int trial = 0; trial < TRIALS; trial++) {
        do {
            rig_submit(rig, family, arrivals_member(&arrivals));
        } while (rig_next(rig) == 0);
        while (rig->request_count > 0) {
            scheduler_cancel(rig->scheduler, &rig->requests[--rig->request_count]);
        }
    }
    return (double)arrivals.count / TRIALS;
}

static void the_scheduler_needs_as_many(void **state)
{
    struct rig *rig = *state;
    rig_use(rig, POLICY_FIXED, 4);
    double of_four = requests_until_fixed_runs(rig, 4);
    double of_six = requests_until_fixed_runs(rig, 6);
    assert_float_equal(of_four, 8.33, 0.2);
    assert_float_equal(of_six, 5.70, 0.1);
}

/* Table 1 of Qi et al., for waits of 1, 2 and 8 seconds. Its dashes, for plain RSA, are 1 here. */
static void the_formula_gives_38_cells_of_table_1(void **state)
{
    (void)state;
    static const double WAITS[] = {1, 2, 8};
    static const struct {
        double rate;
        unsigned sizes[3];
    } TABLE[] = {
        {0.6, {1, 1, 2}},   {1, {1, 1, 3}},     {2, {1, 2, 6}},     {3, {1, 2, 10}},
        {4, {2, 3, 13}},    {5, {2, 4, 13}},    {10, {4, 8, 13}},   {20, {8, 13, 13}},
        {30, {12, 12, 12}}, {40, {11, 11, 11}}, {50, {10, 10, 10}}, {60, {8, 8, 8}},
        {80, {6, 7, 6}},    {90, {5, 5, 5}},    {100, {5, 5, 5}},
    };

    int agreeing = 0;
    for (size_t row = 0; row < sizeof TABLE / sizeof TABLE[0]; row++) {
        for (size_t column = 0; column < 3; column++) {
            double rate = TABLE[row].rate;
            bool agrees =
                papers_batch_size(&QI_SERVER, rate, WAITS[column]) == TABLE[row].sizes[column];
            /* In these cells the table departs from the paper's own formula. */
            bool departs = rate == 40 || rate == 100 || (rate == 80 && column == 1);
            assert_int_equal(agrees, !departs);
            agreeing += agrees;
        }
    }
    assert_int_equal(agreeing, 38);
}

static void plain_rsa_is_stable_below_31_25_a_second(void **state)
{
    (void)state;
    assert_float_equal(papers_response_time(&QI_SERVER, 31.25 / 2, 1), 0.048, 1e-6);
    assert_true(isfinite(papers_response_time(&QI_SERVER, 31.2, 1)));
    assert_true(isinf(papers_response_time(&QI_SERVER, 31.3, 1)));
}

static void the_key_size_caps_the_batch(void **state)
{
    (void)state;
    assert_int_equal(batch_size_for_bits(1024), 10);
    assert_int_equal(batch_size_for_bits(2048), 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_formula_gives_the_expected_requests),
        RIG_TEST(the_scheduler_needs_as_many),
        cmocka_unit_test(the_formula_gives_38_cells_of_table_1),
        cmocka_unit_test(plain_rsa_is_stable_below_31_25_a_second),
        cmocka_unit_test(the_key_size_caps_the_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
