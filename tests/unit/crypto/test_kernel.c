/* Each kernel's operations against GMP, at every size, on the operands that strain its bounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/secret.h"
#include "kernel/lanes.h"
#include "kernel/registry.h"
#include "kernel/trial.h"

enum {
    MAX_CHUNKS = 5
};

struct bench {
    struct kernel kernel;
    struct lanes lanes;
    cell *memory;
    cell *constants[KERNEL_MAX_LANES];
    cell *words;
    cell *a;
    cell *b;
    mpz_t moduli[KERNEL_MAX_LANES];
    mpz_t x[KERNEL_MAX_LANES];
    mpz_t y[KERNEL_MAX_LANES];
    mpz_t radix_inverse[KERNEL_MAX_LANES];
    unsigned bits;
};

static gmp_randstate_t random_state;

static void lay_out(struct bench *bench, struct cell_layout *layout)
{
    lanes_init(&bench->lanes, &bench->kernel, layout);
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        bench->constants[lane] = cells_take(layout, lanes_modulus_cells(&bench->kernel));
    }
    bench->words = cells_take(layout, MAX_CHUNKS * bench->lanes.word_cells);
    bench->a = cells_take(layout, bench->lanes.vector_cells);
    bench->b = cells_take(layout, bench->lanes.vector_cells);
}

/* Uniform, long runs of ones and zeros, all ones, or the pattern that maximises balanced limbs. */
static void draw(mpz_t number, unsigned bits)
{
    unsigned kind = gmp_urandomm_ui(random_state, 8);
    if (kind < 2) {
        mpz_urandomb(number, random_state, bits);
    } else if (kind < 5) {
        mpz_rrandomb(number, random_state, bits);
    } else {
        mpz_set_ui(number, 0);
        for (unsigned bit = 0; bit < bits; bit++) {
            bool is_sign = bit % 47 == 46;
            if (kind == 5 || (kind == 6 && !is_sign) ||
                (kind == 7 && is_sign == (bit / 47 / 11 % 2 == 0))) {
                mpz_setbit(number, bit);
            }
        }
    }
}

/*
 * Some lanes have a far shorter modulus than the rest, as an unbalanced key's do. The lanes take
 * turns at `distinct` moduli.
 */
static void choose_moduli(struct bench *bench, unsigned distinct, unsigned in_use)
{
    const cell *constants[KERNEL_MAX_LANES];
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        if (lane < distinct) {
            unsigned bits = gmp_urandomm_ui(random_state, 4) == 0 ? bench->bits / 2 : bench->bits;
            draw(bench->moduli[lane], bits);
            mpz_setbit(bench->moduli[lane], bits - 1);
            mpz_setbit(bench->moduli[lane], 0);
            lanes_prepare_var(&bench->kernel, bench->constants[lane], bench->moduli[lane]);
        }
        mpz_set(bench->moduli[lane], bench->moduli[lane % distinct]);
        constants[lane] = bench->constants[lane % distinct];
        mpz_ui_pow_ui(bench->radix_inverse[lane], 2, bench->kernel.radix_bits);
        mpz_invert(bench->radix_inverse[lane], bench->radix_inverse[lane], bench->moduli[lane]);
    }
    lanes_set_moduli(&bench->lanes, &bench->kernel, constants, in_use);
}

static void put_numbers(struct bench *bench, mpz_t *numbers, size_t words)
{
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        cell plain[MAX_CHUNKS * KERNEL_MAX_WORDS];
        words_from_mpz_var(plain, words, numbers[lane]);
        lanes_put(&bench->lanes, bench->words, lane, plain, words);
    }
}

static void draw_residues(struct bench *bench, mpz_t *numbers, cell *vector)
{
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        unsigned kind = gmp_urandomm_ui(random_state, 16);
        if (kind < 3) {
            mpz_set_si(numbers[lane], (long)kind - 1);
        } else {
            draw(numbers[lane], mpz_sizeinbase(bench->moduli[lane], 2) - kind % 2);
        }
        mpz_mod(numbers[lane], numbers[lane], bench->moduli[lane]);
    }
    put_numbers(bench, numbers, bench->kernel.words);
    lanes_load_raw(&bench->lanes, vector, bench->words);
}

/* Reduces bench->x, and asserts that the vector is that. */
static void assert_vector_is_x(struct bench *bench, const cell *vector)
{
    lanes_store_raw(&bench->lanes, bench->words, vector);
    for (unsigned lane = 0; lane < bench->lanes.in_use; lane++) {
        cell expected[KERNEL_MAX_WORDS];
        cell found[KERNEL_MAX_WORDS];
        mpz_mod(bench->x[lane], bench->x[lane], bench->moduli[lane]);
        words_from_mpz_var(expected, bench->kernel.words, bench->x[lane]);
        lanes_get(&bench->lanes, found, bench->words, lane, bench->kernel.words);
        assert_memory_equal(found, expected, bench->kernel.words * sizeof(cell));
    }
}

/* The second product starts from the first, which is not fully reduced. */
static void check_products(struct bench *bench)
{
    draw_residues(bench, bench->x, bench->a);
    draw_residues(bench, bench->y, bench->b);
    bool square_first = gmp_urandomb_ui(random_state, 1);
    for (int step = 0; step < 2; step++) {
        bool is_square = square_first == (step == 0);
        if (is_square) {
            lanes_square(&bench->lanes, bench->a, bench->a);
        } else {
            lanes_multiply(&bench->lanes, bench->a, bench->a, bench->b);
        }
        for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
            mpz_mul(bench->x[lane], bench->x[lane], is_square ? bench->x[lane] : bench->y[lane]);
            mpz_mul(bench->x[lane], bench->x[lane], bench->radix_inverse[lane]);
        }
        assert_vector_is_x(bench, bench->a);
    }
}

static void check_long_load(struct bench *bench)
{
    size_t chunks = 1 + gmp_urandomm_ui(random_state, MAX_CHUNKS);
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        draw(bench->x[lane], 64 * chunks * bench->kernel.words);
    }
    put_numbers(bench, bench->x, chunks * bench->kernel.words);
    lanes_load(&bench->lanes, bench->a, bench->words, chunks);
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        mpz_mul_2exp(bench->x[lane], bench->x[lane], bench->kernel.radix_bits);
    }
    assert_vector_is_x(bench, bench->a);
}

/* The exponents are long enough to cross a word. */
static void check_powers(struct bench *bench, bool is_public)
{
    const unsigned bits = 67;
    draw_residues(bench, bench->x, bench->a);
    for (unsigned lane = 0; lane < bench->kernel.lanes; lane++) {
        draw(bench->y[lane], gmp_urandomm_ui(random_state, 4) == 0 ? 1 : bits);
        mpz_mul(bench->x[lane], bench->x[lane], bench->radix_inverse[lane]);
        mpz_powm(bench->x[lane], bench->x[lane], bench->y[lane], bench->moduli[lane]);
        mpz_mul_2exp(bench->x[lane], bench->x[lane], bench->kernel.radix_bits);
    }
    put_numbers(bench, bench->y, 2);
    (is_public ? lanes_power_var : lanes_power)(&bench->lanes, bench->a, bench->a, bench->words,
                                                bits);
    assert_vector_is_x(bench, bench->a);
}

static void check_size(struct bench *bench, int rounds)
{
    struct cell_layout layout = {0};
    lay_out(bench, &layout);
    bench->memory = secret_alloc(layout.used * sizeof(cell));
    layout = (struct cell_layout){.block = bench->memory};
    lay_out(bench, &layout);
    for (int round = 0; round < rounds; round++) {
        choose_moduli(bench, KERNEL_MAX_LANES, bench->kernel.lanes);
        for (int i = 0; i < 8; i++) {
            check_products(bench);
            check_long_load(bench);
        }
        check_powers(bench, round % 2 == 0);
        /* As one key fills them. */
        choose_moduli(bench, 2 - round % 2, bench->kernel.lanes - round % bench->kernel.lanes);
        check_products(bench);
        check_powers(bench, false);
    }
    secret_free(bench->memory);
}

static void agrees_with_gmp(void **state)
{
    enum kernel_kind kind = *(enum kernel_kind *)*state;
    if (!kernel_supported(kind)) {
        skip();
    }
    static const unsigned sizes[] = {256,  683,  695,  1024, 1025, 1366, 1536,
                                     1792, 2048, 2304, 2731, 3072, 4096};
    bool is_slow = kind > KERNEL_IFMA || getenv("TEST_EMULATED") != NULL;
    bool is_floating = (kind >= KERNEL_NEON && kind <= KERNEL_AVX512) || kind == KERNEL_FP_C;
    struct bench bench;
    for (unsigned lane = 0; lane < KERNEL_MAX_LANES; lane++) {
        mpz_inits(bench.moduli[lane], bench.x[lane], bench.y[lane], bench.radix_inverse[lane],
                  NULL);
    }
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        bench.bits = sizes[i];
        bool has_size = kernel_init(&bench.kernel, kind, bench.bits);
        assert_int_equal(has_size, !is_floating || bench.bits <= 2048);
        if (has_size && (!is_slow || bench.bits <= 2048)) {
            const struct kernel wide = bench.kernel;
            check_size(&bench, is_slow ? 1 : 16);
            if (kernel_init_narrow(&bench.kernel, &wide)) {
                check_size(&bench, is_slow ? 1 : 16);
            }
        }
    }
    for (unsigned lane = 0; lane < KERNEL_MAX_LANES; lane++) {
        mpz_clears(bench.moduli[lane], bench.x[lane], bench.y[lane], bench.radix_inverse[lane],
                   NULL);
    }
}

static void square_that_does_nothing(const struct kernel *kernel, cell *result, const cell *a,
                                     const cell *modulus)
{
    (void)modulus;
    memmove(result, a, kernel->limbs * sizeof(cell));
}

static void trial_tells_a_broken_kernel(void **state)
{
    (void)state;
    struct kernel kernel;
    assert_true(kernel_init(&kernel, KERNEL_GMP, 1024));
    assert_true(kernel_trial(&kernel, 1024));
    kernel.square = square_that_does_nothing;
    assert_false(kernel_trial(&kernel, 1024));
}

int main(void)
{
    static enum kernel_kind kinds[KERNEL_KINDS];
    struct CMUnitTest tests[KERNEL_KINDS + 1] = {cmocka_unit_test(trial_tells_a_broken_kernel)};
    for (enum kernel_kind kind = 0; kind < KERNEL_KINDS; kind++) {
        kinds[kind] = kind;
        tests[1 + kind] = (struct CMUnitTest){
            .name = kernel_name(kind),
            .test_func = agrees_with_gmp,
            .initial_state = &kinds[kind],
        };
    }
    gmp_randinit_default(random_state);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    gmp_randclear(random_state);
    return failed;
}
