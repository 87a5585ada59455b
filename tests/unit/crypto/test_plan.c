/* Plans, run on the logarithms of their values: exact integers, for which a product is a sum. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "rsa/batch/engine.h"
#include "rsa/batch/tree.h"
#include "tests/unit/crypto/key_maker.h"

static unsigned count_steps(const struct plan *plan, enum step_kind kind)
{
    unsigned count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        count += plan->steps[i].kind == kind;
    }
    return count;
}

/* Steps are linear in the logarithms, so following each leaf's root alone proves the whole plan. */
static void assert_leaf_comes_back(const struct plan *plan, const uint32_t *exponents,
                                   unsigned leaf)
{
    mpz_t registers[UINT8_MAX + 1];
    for (unsigned i = 0; i < plan->registers; i++) {
        mpz_init_set_ui(registers[i], i == leaf ? exponents[i] : 0);
    }
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        assert_true(step->result < plan->registers);
        mpz_ptr result = registers[step->result];
        if (step->kind == STEP_MULTIPLY || step->kind == STEP_SQUARE) {
            mpz_add(result, registers[step->a],
                    registers[step->kind == STEP_SQUARE ? step->a : step->b]);
            continue;
        }
        mpz_mul_si(result, registers[step->a],
                   step->kind == STEP_INVERT || plan->root_is_inverse ? -1 : 1);
        for (unsigned i = 0; step->kind == STEP_ROOT && i < plan->size; i++) {
            assert_int_equal(mpz_tdiv_q_ui(result, result, exponents[i]), 0);
        }
    }
    for (unsigned i = 0; i < plan->size; i++) {
        assert_int_equal(mpz_cmp_ui(registers[plan->outputs[i]], i == leaf), 0);
    }
    for (unsigned i = 0; i < plan->registers; i++) {
        mpz_clear(registers[i]);
    }
}

static void draw_coprime_exponents(uint32_t *exponents, unsigned size, gmp_randstate_t random)
{
    mpz_t product;
    mpz_init_set_ui(product, 2);
    for (unsigned i = 0; i < size; i++) {
        do {
            exponents[i] = gmp_urandomb_ui(random, 2 + gmp_urandomm_ui(random, 31));
        } while (exponents[i] < 3 || mpz_gcd_ui(NULL, product, exponents[i]) != 1);
        mpz_mul_ui(product, product, exponents[i]);
    }
    mpz_clear(product);
}

static void any_coprime_exponents(void **state)
{
    (void)state;
    gmp_randstate_t random;
    gmp_randinit_default(random);
    for (int round = 0; round < (getenv("TEST_EMULATED") != NULL ? 30 : 300); round++) {
        unsigned size = 2 + round % 15;
        enum tree_method method = round % 2 == 0 ? TREE_INVERSION_FREE : TREE_DELAYED_DIVISION;
        uint32_t exponents[BATCH_MAX_SIZE];
        draw_coprime_exponents(exponents, size, random);
        struct plan plan;
        assert_true(plan_init(&plan, method, exponents, size));
        assert_int_equal(count_steps(&plan, STEP_ROOT), 1);
        assert_int_equal(count_steps(&plan, STEP_INVERT), method == TREE_DELAYED_DIVISION);
        for (unsigned leaf = 0; leaf < size; leaf++) {
            assert_leaf_comes_back(&plan, exponents, leaf);
        }
        plan_clear(&plan);
    }
    gmp_randclear(random);
}

/* The bounds are the counts of the same trees with binary simultaneous exponentiation. */
static void plans_are_no_longer_than_the_textbook_ones(void **state)
{
    (void)state;
    static const struct {
        const uint64_t *exponents;
        unsigned size;
        unsigned multiplications[2];
    } bounds[] = {
        {small_exponents, 4, {73, 81}},        {small_exponents, 8, {297, 333}},
        {small_exponents, 16, {1002, 1145}},   {default_exponents, 8, {1245, 1396}},
        {default_exponents, 16, {3404, 3925}},
    };
    for (size_t i = 0; i < sizeof bounds / sizeof bounds[0]; i++) {
        uint32_t exponents[BATCH_MAX_SIZE];
        for (unsigned j = 0; j < bounds[i].size; j++) {
            exponents[j] = bounds[i].exponents[j];
        }
        for (enum tree_method method = TREE_INVERSION_FREE; method <= TREE_DELAYED_DIVISION;
             method++) {
            struct plan plan;
            assert_true(plan_init(&plan, method, exponents, bounds[i].size));
            unsigned count = count_steps(&plan, STEP_MULTIPLY) + count_steps(&plan, STEP_SQUARE);
            print_message("%u from %u, method %d: %u\n", bounds[i].size, exponents[0], method,
                          count);
            assert_in_range(count, 1, bounds[i].multiplications[method]);
            plan_clear(&plan);
        }
    }
}

static void the_cache_is_bounded_and_spares_plans_in_use(void **state)
{
    (void)state;
    const char *error;
    struct batch_engine *engine = batch_engine_new("gmp", "inversion-free", &error);
    const uint32_t exponents[] = {3, 5};
    const struct plan *held = engine_take_plan(engine, exponents, 2);
    assert_ptr_equal(engine_take_plan(engine, exponents, 2), held);
    engine_return_plan(engine, held);

    for (uint32_t odd = 7; odd < 1000; odd += 2) {
        const uint32_t others[] = {odd, odd + 2};
        engine_return_plan(engine, engine_take_plan(engine, others, 2));
    }
    const struct plan *remade = engine_take_plan(engine, exponents, 2);
    assert_ptr_not_equal(remade, held);
    assert_leaf_comes_back(held, exponents, 0);
    engine_return_plan(engine, remade);
    engine_return_plan(engine, held);
    batch_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_coprime_exponents),
        cmocka_unit_test(plans_are_no_longer_than_the_textbook_ones),
        cmocka_unit_test(the_cache_is_bounded_and_spares_plans_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
